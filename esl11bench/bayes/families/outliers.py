"""Telling a few mistyped targets from a long tail.

A long tail thins out gradually: on a log scale, the k-th largest distance from the median exceeds the next by an
exponential amount over k (Hill 1975). Mistyped values lie beyond a gap that is far wider than that.
"""

from typing import NamedTuple

import numpy as np

from esl11bench.training.scaling import Inputs


class OutlierRules(NamedTuple):
    most_share: float = 0.2  # of the targets on one side of the median: about a tenth of them all
    least_ratio: float = 2.5  # of the distances on either side of a gap, so that a count's steps make none
    n_compared: int = 20  # the next gaps inwards, which show how fast the tail thins
    surprise: float = 7.0  # times their mean. A smooth tail has such a gap in about one table of a hundred
    fewest_alike: int = 4  # far rows that the inputs must single out, to be an effect and not mistakes
    explained_share: float = 0.6  # of such a group's rows that are far, and on the same side


RULES = OutlierRules()


def _last_typical(y: np.ndarray, median: float) -> float:
    """The largest target that lies below every surprising gap."""
    above = -np.sort(-y[y > median])
    gaps = -np.diff(np.log(above - median))
    spacings = np.arange(1, len(gaps) + 1) * gaps
    candidates = np.flatnonzero(gaps[: int(RULES.most_share * len(gaps))] > np.log(RULES.least_ratio))
    for gap in candidates[::-1]:
        if spacings[gap] > RULES.surprise * spacings[gap + 1 :][: RULES.n_compared].mean():
            return float(above[gap + 1])
    return float(y.max())


def without_outliers(inputs: Inputs, y: np.ndarray) -> np.ndarray:
    """Clip the outlying targets, unless the inputs tell which rows have them: then they are an effect to be learned."""
    from sklearn.tree import DecisionTreeClassifier  # slow to load, and serving does not need it

    median = np.quantile(y, 0.5, method="lower")
    low, high = _last_typical(-y, -median), _last_typical(y, median)
    sides = np.sign(y - y.clip(-low, high))
    if not sides.any():
        return y
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=4, min_samples_leaf=RULES.fewest_alike, random_state=0)
    shares = tree.fit(inputs.X, sides).predict_proba(inputs.X)
    is_explained = shares[np.arange(len(y)), np.searchsorted(tree.classes_, sides)] > RULES.explained_share
    return y.clip(y[is_explained].min(initial=-low), y[is_explained].max(initial=high))
