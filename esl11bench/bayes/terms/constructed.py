"""Further columns for the net, which it would find hard to learn: formulas of two numbers, and target means.

They are appended to the table's numbers, so each has a relevance of its own that can switch it off.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from esl11bench.bayes.terms.base import Labels
from esl11bench.columns.codes import MOST_LEVELS_NOT_LOOKED_UP
from esl11bench.construction.arithmetic import Arithmetic, choose_arithmetic
from esl11bench.construction.combinations import RULES as COMBINATIONS
from esl11bench.construction.combinations import Levels, Subset, TargetMeans, choose_subsets, learn_target_means
from esl11bench.construction.pilot import Pilot, fit_pilot
from esl11bench.construction.ranks import LARGEST, Ranks
from esl11bench.pickling import stored


class ConstructionRules(NamedTuple):
    fewest_cases: int = 1000  # with fewer, a search finds little that is real
    most_columns: int = 200
    most_classes: int = 4  # the commonest, whose shares are summarised
    cases_per_level: float = 2.0  # that a large category needs, on average, to have target means
    most_combined: int = 3  # categories
    fewest_values: int = 8  # of a number that enters formulas
    least_formula_z: float = 6.0  # the best of thousands of useless formulas seldom reaches it
    least_subset_z: float = 3.0


RULES = ConstructionRules()


@stored("constructed columns")
@dataclass(frozen=True)
class Constructed:
    """The target means come first. Each column is then mapped to its rank among the training cases."""

    n_columns: int  # of the table
    levels: Levels
    target_means: list[TargetMeans]
    arithmetic: Arithmetic
    ranks: Ranks

    def made_from(self, column: int) -> list[int]:
        """The positions of the constructed columns that depend on that column of the table."""
        sources = [means.subset for means in self.target_means for _ in means.summaries.T]
        sources += [(left, right) for _, left, right in self.arithmetic.formulas.tolist()]
        return [self.n_columns + place for place, columns in enumerate(sources) if column in columns]

    def without_rows(self) -> "Constructed":
        """Levels that only one case has together would give away its target, so they become as if unseen."""
        kept_means = []
        for means in self.target_means:
            is_kept = means.summaries[:, 0] != 1
            kept_means.append(replace(means, keys=means.keys[is_kept[:-1]], summaries=means.summaries[is_kept]))
        return replace(self, target_means=kept_means)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """The table's codes, and then the constructed columns."""
        table = _bounded(codes)
        levels = self.levels(table)
        values = np.hstack([*(means(levels) for means in self.target_means), self.arithmetic(table)])
        return np.hstack([codes, self.ranks(values)])


def _bounded(codes: np.ndarray) -> np.ndarray:
    return codes.astype(float).clip(-LARGEST, LARGEST)


def centred_targets(labels: Labels) -> np.ndarray:
    """Indicators of the commonest classes, or a number's normal scores, which no wild target can sway."""
    y, weights, n_classes = labels
    if n_classes:
        commonest = np.argsort(-np.bincount(y, weights, n_classes), kind="stable")
        targets = (y[:, None] == commonest[: 1 if n_classes == 2 else RULES.most_classes]).astype(float)
    else:
        targets = ndtri(rankdata(y) / (len(y) + 1))[:, None]
    return targets - np.average(targets, axis=0, weights=weights)


def _target_means(
    levels: dict[int, np.ndarray], subset: Subset, centred: np.ndarray, weights: np.ndarray
) -> tuple[TargetMeans, np.ndarray]:
    """Also give the training cases' own: each from the cases before it, which must be in no order.

    The likelihood is then a true product of conditional ones. Given the means of other folds instead, a net that has
    weights for the levels could work out each case's own target.
    """
    means, own = learn_target_means(levels, subset, centred, weights, np.zeros(len(weights), int))
    weighted = pd.DataFrame(np.column_stack([weights, centred * weights[:, None]]))
    earlier = (weighted.groupby([levels[column] for column in subset]).cumsum() - weighted).to_numpy()
    own[:, 1:] = earlier[:, 1:] / (earlier[:, :1] + COMBINATIONS.prior_rows)
    return means, own


def _fit_pilot(table: np.ndarray, means: dict[int, np.ndarray], centred: np.ndarray, weights: np.ndarray) -> Pilot:
    """On the table's columns and the target means of some of them. A column's importance includes its mean's."""
    sources = np.concatenate([np.arange(table.shape[1]), *([column] * own.shape[1] for column, own in means.items())])
    pilot = fit_pilot(np.hstack([table, *means.values()]), centred, weights, np.random.default_rng(0))
    return pilot._replace(importances=np.bincount(sources, pilot.importances))


def construct(
    codes: np.ndarray, is_number: np.ndarray, is_category: np.ndarray, labels: Labels
) -> tuple[Constructed, np.ndarray] | None:
    """The columns that explain what quick boosted trees leave of the targets, if any do.

    Also return the training cases' codes with those columns, in which no case's target means hold its own target.
    """
    n_cases, n_columns = codes.shape
    if n_cases < RULES.fewest_cases or n_columns > RULES.most_columns:
        return None
    table, centred, weights = _bounded(codes), centred_targets(labels), labels.weights / labels.weights.mean()
    n_values = np.array([len(np.unique(column)) for column in table.T])
    enters_formulas = is_number & (n_values >= RULES.fewest_values)
    is_large = is_category & (n_values > MOST_LEVELS_NOT_LOOKED_UP) & (n_values * RULES.cases_per_level <= n_cases)
    if enters_formulas.sum() < 2 and not is_large.any():
        return None
    levels = Levels.learn(table, np.flatnonzero(is_large))
    case_levels = levels(table)
    learned: dict[Subset, tuple[TargetMeans, np.ndarray]] = {
        (column,): _target_means(case_levels, (column,), centred, weights) for column in case_levels
    }
    pilot = _fit_pilot(table, {subset[0]: own for subset, (_, own) in learned.items()}, centred, weights)

    in_pilot = {column: values[pilot.rows] for column, values in case_levels.items()}
    ranking = pilot.ranking(is_large)
    for subset in choose_subsets(in_pilot, ranking, pilot.residuals, centred[pilot.rows], RULES.least_subset_z):
        if len(subset) <= RULES.most_combined and subset not in learned:
            learned[subset] = _target_means(case_levels, subset, centred, weights)
    numbers = pilot.ranking(enters_formulas)
    arithmetic = choose_arithmetic(table[pilot.rows], numbers, pilot.residuals, RULES.least_formula_z)
    values = np.hstack([*(own for _, own in learned.values()), arithmetic(table)])
    if not values.shape[1]:
        return None
    target_means = [means for means, _ in learned.values()]
    constructed = Constructed(n_columns, levels, target_means, arithmetic, Ranks.learn(values))
    return constructed, np.hstack([codes, constructed.ranks(values)])
