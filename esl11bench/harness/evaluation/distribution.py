"""What a regressor's predictive distribution says of each test row."""

import inspect
import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from esl11bench.harness.evaluation.encoding import Inputs
from esl11bench.harness.stats.metrics import COVERAGE, Predictions
from esl11bench.harness.stats.predictive import QUANTILE_LEVELS, quantile_crps, with_gaussian

# For a target that the model rules out, such as one below its floor. That is a poor score, and not a missing one.
_LEAST_LOG_DENSITY = np.log(np.finfo(float).tiny)


def with_distribution(estimator: BaseEstimator, X: Inputs, predictions: Predictions) -> Predictions:
    """Add what the estimator can say. A faulty distribution costs its own scores alone, with a warning."""
    final, steps = _final_estimator(estimator)
    try:
        gives_std = "return_std" in inspect.signature(final.predict).parameters
        has_own = any(hasattr(final, name) for name in ("predict_quantiles", "log_predictive_density"))
        if not (has_own or gives_std or hasattr(final, "predict_interval")):
            return predictions
        for step in steps:
            X = step.transform(X)
        if has_own or not gives_std:
            return _with_own_distribution(final, X, predictions)
        std = _by_row(final.predict(X, return_std=True)[1], predictions.truth, "The standard deviation")
        if (std < 0).any():
            raise ValueError("A standard deviation is negative")
        return with_gaussian(predictions, std)
    except Exception as error:
        warnings.warn(f"The predictive distribution was not scored: {error!r}", stacklevel=1)
    return predictions


def _final_estimator(estimator: BaseEstimator) -> tuple[BaseEstimator, list[BaseEstimator]]:
    """The estimator inside any pipelines and searches, and the transformers that its inputs pass through."""
    if isinstance(estimator, Pipeline):
        final, later = _final_estimator(estimator[-1])
        # "passthrough" and resamplers have no `transform`.
        return final, [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")] + later
    if hasattr(estimator, "best_estimator_"):
        return _final_estimator(estimator.best_estimator_)
    return estimator, []


def _by_row(raw: object, truth: np.ndarray, what: str) -> np.ndarray:
    values = np.asarray(raw, float).ravel()
    if values.shape != truth.shape or not np.isfinite(values).all():
        raise ValueError(f"{what} is not one finite number for each row")
    return values


def _with_own_distribution(estimator: BaseEstimator, X: Inputs, predictions: Predictions) -> Predictions:
    truth = predictions.truth
    if hasattr(estimator, "predict_quantiles"):
        ends = np.array([1 - COVERAGE, 1 + COVERAGE]) / 2
        levels = np.union1d(ends, QUANTILE_LEVELS)
        quantiles = np.asarray(estimator.predict_quantiles(X, levels), float)
        if quantiles.shape != (len(truth), len(levels)) or not np.isfinite(quantiles).all():
            raise ValueError("predict_quantiles did not give a finite number for each row and level")
        lower, upper = quantiles[:, levels.searchsorted(ends)].T
        crps = quantile_crps(truth, quantiles[:, levels.searchsorted(QUANTILE_LEVELS)])
        predictions = predictions._replace(crps=crps, lower=lower, upper=upper)
    elif hasattr(estimator, "predict_interval"):
        interval = estimator.predict_interval(X, COVERAGE)
        lower, upper = interval if isinstance(interval, tuple) else np.transpose(interval)
        predictions = predictions._replace(
            lower=_by_row(lower, truth, "The interval's lower end"),
            upper=_by_row(upper, truth, "The interval's upper end"),
        )
    # Last, because this call shows the estimator the test targets.
    if hasattr(estimator, "log_predictive_density"):
        log_density = np.asarray(estimator.log_predictive_density(X, truth.copy()), float)
        log_density = np.where(np.isneginf(log_density), _LEAST_LOG_DENSITY, log_density)
        predictions = predictions._replace(log_density=_by_row(log_density, truth, "The log density"))
    return predictions
