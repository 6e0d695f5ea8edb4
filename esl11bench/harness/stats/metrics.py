"""Scores of predictions. Ours are sums of one term for each test row, from which their uncertainty follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

COVERAGE = 0.9  # of the intervals that cells store
_SMALLEST_PROBABILITY = 1e-15


class Predictions(NamedTuple):
    """One value or row for each test row, but for `labels`. Classes are codes from zero."""

    truth: np.ndarray
    predicted: np.ndarray
    balanced: np.ndarray | None = None  # the choices that aim at the balanced error rate
    probabilities: np.ndarray | None = None
    decisions: np.ndarray | None = None  # from `decision_function`
    log_density: np.ndarray | None = None  # of the predictive distribution, at the truth
    crps: np.ndarray | None = None
    lower: np.ndarray | None = None  # the ends of the central interval that should hold `COVERAGE`
    upper: np.ndarray | None = None
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None  # what each code stands for


def pool(parts: Sequence[Predictions]) -> Predictions:
    """The rows of several folds together. An array that any fold lacks is dropped."""
    joined = {}
    for name in Predictions._fields:
        arrays = [getattr(part, name) for part in parts]
        if name != "labels" and all(values is not None for values in arrays):
            joined[name] = np.concatenate(arrays)
    return Predictions(**joined, labels=parts[0].labels)


def take(predictions: Predictions, rows: np.ndarray) -> Predictions:
    per_row = predictions._replace(labels=None)._asdict()
    taken = {name: values[rows] for name, values in per_row.items() if values is not None}
    return Predictions(**taken, labels=predictions.labels)


def balanced_choices(probabilities: np.ndarray, training_shares: np.ndarray) -> np.ndarray:
    """With two classes, this thresholds a class's probability at its share of the training rows."""
    return (probabilities / np.where(training_shares > 0, training_shares, np.inf)).argmax(1)


def _mean_terms(values: np.ndarray, p: Predictions) -> np.ndarray | None:
    """Terms that sum to the mean, weighted if the rows have weights."""
    if p.weights is None:
        return values / len(values)
    total = p.weights.sum()
    return np.where(p.weights > 0, values, 0) * p.weights / total if total > 0 else None


def _row_weights(p: Predictions) -> np.ndarray:
    return np.ones(len(p.truth)) if p.weights is None else p.weights


def _error(p: Predictions) -> np.ndarray | None:
    return _mean_terms(p.predicted != p.truth, p)


def _balanced_error(p: Predictions) -> np.ndarray | None:
    weights = _row_weights(p)
    totals = np.bincount(p.truth, weights)
    if not (n_present := np.count_nonzero(totals)):
        return None
    wrong = (p.predicted if p.balanced is None else p.balanced) != p.truth
    return wrong * weights / np.where(totals > 0, totals, 1)[p.truth] / n_present


def _log_loss(p: Predictions) -> np.ndarray | None:
    if p.probabilities is None:
        return None
    of_truth = p.probabilities[np.arange(len(p.truth)), p.truth]
    return _mean_terms(-np.log(np.maximum(of_truth, _SMALLEST_PROBABILITY)), p)


def _brier(p: Predictions) -> np.ndarray | None:
    """Summed over classes, but halved for two, as is usual."""
    if p.probabilities is None:
        return None
    n_classes = p.probabilities.shape[1]
    squares = np.square(p.probabilities - (p.truth[:, None] == np.arange(n_classes))).sum(1)
    return _mean_terms(squares / 2 if n_classes == 2 else squares, p)


def _share_below(reference: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A tie counts half."""
    order = reference.argsort()
    ordered = reference[order]
    below = np.zeros(len(order) + 1)
    weights[order].cumsum(out=below[1:])
    return (below[ordered.searchsorted(values, "left")] + below[ordered.searchsorted(values, "right")]) / 2 / below[-1]


def _auc(p: Predictions) -> np.ndarray | None:
    """The mean over classes of one against the rest. The terms are DeLong's placement values."""
    if p.probabilities is None:
        return None
    weights = _row_weights(p)
    (present,) = np.bincount(p.truth, weights).nonzero()
    if len(present) < 2:
        return None
    scored = present[1:] if p.probabilities.shape[1] == 2 else present
    terms = np.zeros(len(p.truth))
    for code in scored:
        inside = p.truth == code
        outside = ~inside
        members, others = p.probabilities[inside, code], p.probabilities[outside, code]
        member_weights, other_weights = weights[inside], weights[outside]
        wins = _share_below(others, other_weights, members) * member_weights / member_weights.sum()
        losses = 1 - _share_below(members, member_weights, others)
        terms[inside] += wins
        terms[outside] += (losses - wins.sum()) * other_weights / other_weights.sum()
    return terms / len(scored)


def _squared_error(p: Predictions) -> np.ndarray | None:
    return _mean_terms(np.square(p.predicted - p.truth), p)


def _root_squared_error(p: Predictions) -> np.ndarray | None:
    """The root's tangent at the observed mean square, so that the terms' spread is the delta method's."""
    squares, shares = _squared_error(p), _mean_terms(np.ones(len(p.truth)), p)
    if squares is None or shares is None or not squares.any():
        return squares
    root = np.sqrt(squares.sum())
    return (squares / root + shares * root) / 2


def _arena_error(p: Predictions) -> np.ndarray | None:
    """TabArena's score: one minus the AUC for two classes, log loss for more, and RMSE for a continuous target."""
    if p.truth.dtype.kind == "f":
        return _root_squared_error(p)
    if p.probabilities is None or p.probabilities.shape[1] > 2:
        return _log_loss(p)
    terms = _auc(p)
    if terms is None:
        return None
    # About each class's own mean, so that their spread is DeLong's though the classes are not told apart.
    deviations = terms - (np.bincount(p.truth, terms) / np.bincount(p.truth))[p.truth]
    return (1 - terms.sum()) / len(terms) - deviations


def _negative_log_density(p: Predictions) -> np.ndarray | None:
    return None if p.log_density is None else _mean_terms(-p.log_density, p)


def _crps(p: Predictions) -> np.ndarray | None:
    return None if p.crps is None else _mean_terms(p.crps, p)


def _coverage(p: Predictions) -> np.ndarray | None:
    if p.lower is None or p.upper is None:
        return None
    return _mean_terms((p.lower <= p.truth) & (p.truth <= p.upper), p)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    terms: Callable[[Predictions], np.ndarray | None] = lambda predictions: None
    whole: Callable[[Predictions], float] | None = None  # for a score that is not a sum over rows
    sign: int = 1  # 1 if lower is better, and -1 if higher is
    ideal: float | None = None  # where neither is, the value to be near
    bounds: tuple[float, float] = (0.0, np.inf)
    counts_mistakes: bool = False
    by_class: bool = False  # classes weigh alike whatever their sizes
    has_units: bool = False  # those of the target, so that only ratios compare across data sets
    is_optional: bool = False  # a method that cannot give it is left out of the ranking, rather than put last

    def __call__(self, predictions: Predictions) -> float:
        """NaN where the predictions cannot give this score."""
        if self.whole:
            return self.whole(predictions)
        terms = self.terms(predictions)
        return np.nan if terms is None else float(terms.sum())

    def loss(self, score: float) -> float:
        """Lower is better."""
        return self.sign * score if self.ideal is None else abs(score - self.ideal)

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return self.sign * scores if self.ideal is None else np.abs(scores - self.ideal)


_SHARE = 0.0, 1.0
UNBOUNDED = -np.inf, np.inf
METRICS = {
    metric.name: metric
    for metric in (
        Metric("error", "error rate", _error, bounds=_SHARE, counts_mistakes=True),
        Metric("ber", "balanced error rate", _balanced_error, bounds=_SHARE, counts_mistakes=True, by_class=True),
        Metric("log_loss", "log loss", _log_loss),
        Metric("auc", "AUC", _auc, sign=-1, bounds=_SHARE, by_class=True),
        Metric("brier", "Brier score", _brier),
        Metric("mse", "mean squared error", _squared_error, has_units=True),
        Metric("rmse", "root mean squared error", _root_squared_error, has_units=True),
        Metric("nll", "negative log likelihood", _negative_log_density, bounds=UNBOUNDED, is_optional=True),
        Metric("crps", "CRPS", _crps, has_units=True, is_optional=True),
        Metric("coverage", "coverage of 90% intervals", _coverage, ideal=COVERAGE, bounds=_SHARE, is_optional=True),
        Metric("arena_error", "TabArena error", _arena_error, has_units=True),
    )
}
ARENA_ERROR = METRICS["arena_error"]
MIXED = "mixed"  # the task of a study that has sets of both tasks


def metrics_for(task: str) -> list[str]:
    """Ours that suit the task. The first is the default."""
    if task == MIXED:
        return [ARENA_ERROR.name, *metrics_for("classification"), *metrics_for("regression")]
    if task == "regression":
        return ["mse", "rmse", "nll", "crps", "coverage"]
    return ["error", "ber", "log_loss", "auc", "brier"]


def suits(name: str, task: str) -> bool:
    """Whether one of ours can score a data set of this task."""
    return name == ARENA_ERROR.name or name in metrics_for(task)
