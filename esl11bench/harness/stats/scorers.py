"""scikit-learn's scorers, and the user's own, as metrics of stored predictions."""

import inspect
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from esl11bench.errors import InputError, unknown
from esl11bench.harness.stats.metrics import METRICS, UNBOUNDED, Metric, Predictions, metrics_for, suits

Scorer = Callable[..., float]

_REHEARSED_ROWS = 200
_FOR_REGRESSION = re.compile(r"^r2$|explained_variance|_error|_deviance|d2_(absolute|pinball|tweedie)")
_IN_TARGET_UNITS = re.compile(r"max_error|(absolute|squared)_error$|poisson_deviance")
_NEEDS_SEVERAL_LABELS = re.compile(r"_samples$")
_ACCURACIES = (
    "accuracy",
    "f1_micro",
    "precision_micro",
    "recall_micro",
    "recall_weighted",
)  # equal, given one label a row
# The score of ours from which each of these follows, for cells that keep no predictions.
_FOLLOWS_FROM: dict[str, tuple[str, Callable[[float], float]]] = {
    "rmse": ("mse", math.sqrt),
    **dict.fromkeys(_ACCURACIES, ("error", lambda error: 1 - error)),
    "jaccard_micro": ("error", lambda error: (1 - error) / (1 + error)),
    "roc_auc": ("auc", operator.pos),
    "roc_auc_ovr": ("auc", operator.pos),
    "neg_log_loss": ("log_loss", operator.neg),
    "neg_brier_score": ("brier", operator.neg),
    "neg_mean_squared_error": ("mse", operator.neg),
    "neg_root_mean_squared_error": ("mse", lambda mse: -math.sqrt(mse)),
}


def from_other_scores(name: str, scores: Mapping[str, float]) -> float:
    if name not in _FOLLOWS_FROM:
        return math.nan
    source, convert = _FOLLOWS_FROM[name]
    return convert(scores.get(source, math.nan))


def _stand_in(p: Predictions, labels: np.ndarray | None) -> object:
    """An estimator that answers with the stored predictions, and has only the methods that they can answer."""
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

    def predict(_: object, X: object) -> np.ndarray:
        return p.predicted if labels is None else labels[p.predicted]

    def predict_proba(_: object, X: object) -> np.ndarray | None:
        return p.probabilities

    def decision_function(_: object, X: object) -> np.ndarray | None:
        return p.decisions

    if labels is None:
        return type("Stored", (RegressorMixin, BaseEstimator), {"predict": predict})()
    members: dict[str, object] = {"classes_": labels, "predict": predict}
    if p.probabilities is not None:
        members["predict_proba"] = predict_proba
    if p.decisions is not None:
        members["decision_function"] = decision_function
    return type("Stored", (ClassifierMixin, BaseEstimator), members)()


def _score_function(scorer: Scorer) -> Scorer:
    return getattr(scorer, "_score_func", scorer)


def takes_weights(scorer: Scorer) -> bool:
    parameters = inspect.signature(_score_function(scorer)).parameters.values()
    return any(item.name == "sample_weight" or item.kind is item.VAR_KEYWORD for item in parameters)


def _labels_for(scorer: Scorer, p: Predictions) -> np.ndarray | None:
    """The classes' own labels, unless the scorer names none and its usual positive class is not among them.

    Then they are codes, so that the second class is the positive one.
    """
    if p.truth.dtype.kind == "f":
        return None
    if p.labels is None:
        seen = max(p.truth.max(), p.predicted.max(), 1) + 1
        return np.arange(seen if p.probabilities is None else p.probabilities.shape[1])
    parameter = inspect.signature(_score_function(scorer)).parameters.get("pos_label")
    options = getattr(scorer, "_kwargs", {})
    names_classes = "pos_label" in options or options.get("labels") is not None
    if parameter and not names_classes and parameter.default not in p.labels.tolist():
        return np.arange(len(p.labels))
    return p.labels


def _in_sorted_order(p: Predictions, labels: np.ndarray) -> tuple[Predictions, np.ndarray]:
    """scikit-learn takes the columns of probabilities to be in the labels' sorted order, which ours may not be."""
    order = np.argsort(labels)
    new_codes = np.argsort(order)
    decisions = p.decisions
    if decisions is not None:
        decisions = decisions[:, order] if decisions.ndim == 2 else decisions * (-1 if order[0] else 1)
    probabilities = None if p.probabilities is None else p.probabilities[:, order]
    recoded = Predictions(new_codes[p.truth], new_codes[p.predicted], None, probabilities, decisions, weights=p.weights)
    return recoded, labels[order]


def _apply(scorer: Scorer, labels: np.ndarray | None, p: Predictions) -> float:
    """Score stored predictions. The score is NaN if it needs what was not stored, or if no row has any weight."""
    if labels is not None:
        p, labels = _in_sorted_order(p, labels)
    estimator = _stand_in(p, labels)
    needed = np.atleast_1d(getattr(scorer, "_response_method", "predict"))
    if not any(hasattr(estimator, method) for method in needed) or (p.weights is not None and not p.weights.any()):
        return np.nan
    # The weights get a mean of 1, or else a scorer that sums them would depend on their unit.
    options = {} if p.weights is None else {"sample_weight": p.weights / p.weights[p.weights > 0].mean()}
    truth = p.truth if labels is None else labels[p.truth]
    with warnings.catch_warnings(action="ignore"):
        return float(scorer(estimator, np.zeros((len(truth), 1)), truth, **options))


def _named_score(name: str, p: Predictions) -> float:
    """NaN where the score is undefined on these rows, as AUC is with one class."""
    from sklearn.metrics import get_scorer

    scorer = get_scorer(name)
    try:
        return _apply(scorer, _labels_for(scorer, p), p)
    except ValueError:
        return np.nan


def _own_score(scorer: Scorer, sign: int, p: Predictions) -> float:
    return sign * _apply(scorer, _labels_for(scorer, p), p)


def is_own_scorer(name: str) -> bool:
    return ":" in name


def scorer_name(scorer: Scorer) -> str:
    """For one that was given as an object."""
    function = _score_function(scorer)
    return f"{getattr(function, '__module__', 'scorer')}:{getattr(function, '__name__', type(function).__name__)}"


def scorer_metric(name: str, scorer: Scorer) -> Metric:
    """From a `make_scorer` object. Its values are those of the function that it wraps, so a loss stays positive."""
    if not callable(scorer) or not hasattr(scorer, "_score_func"):
        raise InputError(f"The metric {name} is not a scorer. Wrap the function in sklearn.metrics.make_scorer.")
    sign = getattr(scorer, "_sign", 1)
    return Metric(name, name, whole=partial(_own_score, scorer, sign), sign=-sign, bounds=UNBOUNDED)


def stored_metric(name: str, greater_is_better: bool) -> Metric:
    """A scorer of the user's own whose code is not at hand, so that only its stored values can be used."""
    return Metric(name, name, sign=-1 if greater_is_better else 1, bounds=UNBOUNDED)


@cache
def find_metric(name: str) -> Metric:
    """One of ours, or one of scikit-learn's scorers, for all of which higher is better."""
    if name in METRICS:
        return METRICS[name]
    from sklearn.metrics import get_scorer_names

    if name not in get_scorer_names():
        raise unknown("metric", name, [*METRICS, *get_scorer_names()])
    has_units = name.startswith("neg_") and bool(_IN_TARGET_UNITS.search(name))
    return Metric(name, name, whole=partial(_named_score, name), sign=-1, bounds=UNBOUNDED, has_units=has_units)


def rehearsal(classes: Sequence[object], y: np.ndarray | None, is_weighted: bool) -> Predictions:
    """Made-up predictions of the kind that a scorer will meet on a data set, and always the same for it.

    Their mistakes are lopsided, so that scorers which weigh two kinds of mistake differently give different values.
    """
    rng = np.random.RandomState(0)  # whose stream never changes
    if classes:
        n_classes = len(classes)
        draws = rng.randint(n_classes, size=(3, _REHEARSED_ROWS))
        truth = np.concatenate([np.arange(n_classes), draws[0]])
        predicted = np.concatenate([np.arange(n_classes), draws[1:].min(0)])
        probabilities = rng.dirichlet(np.ones(n_classes), len(truth))
        decisions = probabilities[:, 1] if n_classes == 2 else probabilities
        predictions = Predictions(truth, predicted, None, probabilities, decisions, labels=np.array(classes))
    else:
        levels = np.linspace(0, 1, _REHEARSED_ROWS)
        truth = 1 + levels if y is None else np.quantile(y, levels, method="nearest")
        predictions = Predictions(truth, (rng.choice(truth, len(truth)) + truth.mean()) / 2)
    return predictions._replace(weights=np.ones(len(truth)) if is_weighted else None)


def fingerprint(metric: Metric, rehearsed: Predictions) -> str:
    """Tells apart two scorers of one name, such as a function before and after an edit."""
    return f"{metric.loss(metric(rehearsed)):.8g}"


def check_metric(name: str, task: str, rehearsed: Predictions, dataset: str) -> None:
    """Refuse one of our metrics, or of scikit-learn's, that cannot score a data set, given its `rehearsal`."""
    find_metric(name)
    is_for_regression = bool(_FOR_REGRESSION.search(name))
    suits_task = suits(name, task) if name in METRICS else is_for_regression == (task == "regression")
    if not suits_task or _NEEDS_SEVERAL_LABELS.search(name):
        raise InputError(
            f"The metric {name} does not suit {task}. Choose from: {', '.join(metrics_for(task))}, "
            f"or scikit-learn's scorers for {task}."
        )
    if name in METRICS:
        return
    from sklearn.metrics import get_scorer

    scorer = get_scorer(name)
    if rehearsed.weights is not None and not takes_weights(scorer):
        raise InputError(f"The metric {name} cannot take weights")
    try:
        _apply(scorer, _labels_for(scorer, rehearsed), rehearsed)
    except ValueError as error:
        what = "the targets" if rehearsed.labels is None else f"the {len(rehearsed.labels)} classes"
        raise InputError(f"The metric {name} cannot score {what} of {dataset}: {error}") from None
