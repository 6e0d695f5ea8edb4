"""What a regressor's predictive distribution says of each test row."""

import inspect
import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from esl11bench.harness.evaluation.encoding import Inputs
from esl11bench.harness.stats.metrics import COVERAGE, Predictions
from esl11bench.harness.stats.predictive import QUANTILE_LEVELS, quantile_crps, with_gaussian


def with_distribution(estimator: BaseEstimator, X: Inputs, predictions: Predictions) -> Predictions:
    """Add what the estimator can say. A faulty distribution costs its own scores alone, with a warning."""
    final = _final_estimator(estimator)
    try:
        gives_std = "return_std" in inspect.signature(final.predict).parameters
        has_own = any(hasattr(final, name) for name in ("predict_quantiles", "log_predictive_density"))
        if has_own or (hasattr(final, "predict_interval") and not gives_std):
            return _with_own_distribution(final, _final_inputs(estimator, X), predictions)
        if gives_std:
            _, raw = final.predict(_final_inputs(estimator, X), return_std=True)
            std = _by_row(raw, predictions.truth, "The standard deviation")
            if (std < 0).any():
                raise ValueError("A standard deviation is negative")
            return with_gaussian(predictions, std)
    except Exception as error:
        warnings.warn(f"The predictive distribution was not scored: {error!r}", stacklevel=1)
    return predictions


def _final_estimator(estimator: BaseEstimator) -> BaseEstimator:
    if isinstance(estimator, Pipeline):
        return _final_estimator(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _final_estimator(estimator.best_estimator_)
    return estimator


def _final_inputs(estimator: BaseEstimator, X: Inputs) -> Inputs:
    """X as it reaches the final estimator."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            if hasattr(step, "transform"):  # not "passthrough", nor a resampler
                X = step.transform(X)
        return _final_inputs(estimator[-1], X)
    if hasattr(estimator, "best_estimator_"):
        return _final_inputs(estimator.best_estimator_, X)
    return X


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
        log_density = estimator.log_predictive_density(X, truth.copy())
        predictions = predictions._replace(log_density=_by_row(log_density, truth, "The log density"))
    return predictions
