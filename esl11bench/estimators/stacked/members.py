"""The members that are scikit-learn estimators: the Bayesian net, and any that a user gives."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from esl11bench.aliases import Matrix, MatrixLike
from esl11bench.columns.codes import MOST_LEVELS
from esl11bench.errors import InputError
from esl11bench.estimators.bayesian.fitted import BayesianNet
from esl11bench.pickling import stored
from esl11bench.stacking.sample import Fold, Sample
from esl11bench.stacking.trees import share_of_time
from esl11bench.training.jobs import Tick, run_jobs
from esl11bench.training.magnitudes import dense

_MOST_UNEVENNESS = 0.1  # the share of the rows that are in groups, or the variance of the weights
_MOST_JUDGING_FITS = 3
_ENOUGH_HELD_OUT_ROWS = 500
_LEAST_TIME_LIMIT = 1e-3
_FIRST_FIT_SHARE = 0.6  # of the net's time. If that cuts it short, a second fit judges it in the rest


class Table(NamedTuple):
    """The same rows in two forms."""

    given: MatrixLike  # a pandas frame, an array or sparse rows
    codes: Matrix  # of the columns that are used

    def take(self, rows: np.ndarray) -> "Table":
        given = self.given.iloc[rows] if isinstance(self.given, pd.DataFrame) else self.given[rows]  # type: ignore[index,call-overload]
        return Table(given, self.codes[rows])


class Job(NamedTuple):
    """What a member is fitted to, and how."""

    table: Table
    sample: Sample
    folds: list[Fold]
    groups: np.ndarray | None
    deadline: float
    n_jobs: int | None
    verbose: bool


def seeded(estimator: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """A copy in which every `random_state` that was left open is set."""
    estimator = clone(estimator)
    settings = estimator.get_params()
    unset = [name for name in settings if name.rpartition("__")[2] == "random_state" and settings[name] is None]
    return estimator.set_params(**{name: int(rng.integers(2**31)) for name in unset})


def _by_class(estimator: BaseEstimator, values: np.ndarray, n_classes: int, absent: float = 0.0) -> np.ndarray:
    """With a column for every class, though the estimator's training rows may have lacked some."""
    columns = np.full((len(values), n_classes), absent)
    columns[:, np.asarray(estimator.classes_, int)] = values
    return columns


def _outputs(estimator: BaseEstimator, X: MatrixLike, n_classes: int) -> np.ndarray:
    """Shaped (row, output): means, probabilities, or else scores for the classes."""
    if not n_classes:
        return np.asarray(estimator.predict(X), float).reshape(-1, 1)
    if hasattr(estimator, "predict_proba"):
        return _by_class(estimator, estimator.predict_proba(X), n_classes)
    if not hasattr(estimator, "decision_function"):
        return np.eye(n_classes)[np.asarray(estimator.predict(X), int).ravel()]
    scores = estimator.decision_function(X)
    return _by_class(estimator, np.c_[-scores, scores] if scores.ndim == 1 else scores, n_classes, absent=-1)


@stored("net member")
@dataclass(frozen=True)
class NetMember:
    nets: list[BayesianNet]
    names: list[Hashable]
    is_category: np.ndarray
    n_classes: int

    def inputs(self, codes: Matrix) -> MatrixLike:
        """The stack has read the table, so the net need only be told which columns are categories."""
        if not self.is_category.any():
            return codes
        columns = zip(dense(codes).T, self.is_category, strict=True)
        frame = pd.DataFrame(dict(enumerate(pd.Categorical(cells) if kind else cells for cells, kind in columns)))
        return frame.set_axis(self.names, axis=1)

    def __call__(self, codes: Matrix) -> np.ndarray:
        X = self.inputs(codes)
        return np.mean([_outputs(net, X, self.n_classes) for net in self.nets], axis=0)


def _can_leave_out(job: Job) -> bool:
    """Importance sampling cannot undo much more than one row, so it fails for groups and for heavy rows."""
    in_groups = 0 if job.groups is None else np.mean(np.bincount(job.groups)[job.groups] > 1)
    return bool(max(in_groups, job.sample.relative_weights.var()) <= _MOST_UNEVENNESS)


def fit_net(net: BayesianNet, names: list[Hashable], job: Job) -> tuple[NetMember, np.ndarray]:
    """The net on every row, and its held-out predictions.

    They come from its own draws where those can be trusted to forget a row. Elsewhere they come from further fits, on
    the first few folds, which then join it.
    """
    sample = job.sample
    member = NetMember([], names, sample.is_category, sample.n_classes)

    def add_fit(train: Sample, deadline: float) -> BayesianNet:
        fresh = clone(net)
        if deadline < math.inf:
            seconds = max(deadline - time.perf_counter(), _LEAST_TIME_LIMIT)
            fresh.set_params(time_limit=min(seconds, net.time_limit or math.inf))
        member.nets.append(fresh.fit(member.inputs(train.codes), train.y, train.relative_weights))
        return fresh

    whole = add_fit(sample, share_of_time(job.deadline, 1 / _FIRST_FIT_SHARE))
    if _can_leave_out(job) and not whole.diagnostics_["cut_short"]:
        means = whole.loo_predict()
        return member, _by_class(whole, means, sample.n_classes) if sample.n_classes else means[:, None]
    held_out = np.full((len(sample), sample.n_classes or 1), np.nan)
    n_judged = 0
    for fold in job.folds[:_MOST_JUDGING_FITS]:
        judged = add_fit(sample.take(fold.train), job.deadline)
        held_out[fold.held_out] = _outputs(judged, member.inputs(sample.codes[fold.held_out]), sample.n_classes)
        n_judged += len(fold.held_out)
        if n_judged >= _ENOUGH_HELD_OUT_ROWS or judged.diagnostics_["cut_short"]:
            break
    return member, held_out


@stored("bagged member")
@dataclass(frozen=True)
class BaggedMember:
    estimators: list[BaseEstimator]  # one for each fold
    takes_codes: bool
    n_classes: int
    calibration: LogisticRegression | None = None  # from the scores of a classifier that has no probabilities

    def outputs(self, estimator: BaseEstimator, table: Table) -> np.ndarray:
        return _outputs(estimator, dense(table.codes) if self.takes_codes else table.given, self.n_classes)

    def calibrated(self, outputs: np.ndarray) -> np.ndarray:
        return _outputs(self.calibration, outputs, self.n_classes) if self.calibration else outputs

    def __call__(self, table: Table) -> np.ndarray:
        return np.mean([self.calibrated(self.outputs(estimator, table)) for estimator in self.estimators], axis=0)


def _after_encoding(estimator: BaseEstimator, is_category: np.ndarray) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_LEVELS, sparse_output=False)
    encoder = make_column_transformer((numbers, ~is_category), (levels, is_category))
    return Pipeline([("encoder", encoder), ("member", estimator)])


def _weight_keyword(estimator: BaseEstimator) -> str | None:
    if isinstance(estimator, Pipeline):
        name, final = estimator.steps[-1]
        keyword = _weight_keyword(final)
        return keyword and f"{name}__{keyword}"
    return next((name for name in ("sample_weight", "row_weights") if has_fit_parameter(estimator, name)), None)


def _fitted(estimator: BaseEstimator, X: MatrixLike, sample: Sample) -> BaseEstimator:
    keyword = _weight_keyword(estimator)
    options = {keyword: sample.relative_weights} if keyword and np.ptp(sample.weights) else {}
    return clone(estimator).fit(X, sample.y, **options)


def fit_bag(estimator: BaseEstimator, name: str, job: Job) -> tuple[BaggedMember, np.ndarray]:
    """One fit for each fold while there is time, and their held-out predictions.

    An estimator that refuses the table as it was given gets it as numbers.
    """
    sample = job.sample

    def fit_fold(member: BaggedMember, fold: Fold) -> tuple[BaseEstimator, np.ndarray]:
        train = job.table.take(fold.train)
        if member.takes_codes:
            fitted = _fitted(
                _after_encoding(estimator, sample.is_category), dense(train.codes), sample.take(fold.train)
            )
        else:
            fitted = _fitted(estimator, train.given, sample.take(fold.train))
        return fitted, member.outputs(fitted, job.table.take(fold.held_out))

    member = BaggedMember([], False, sample.n_classes)
    try:
        first = fit_fold(member, job.folds[0])
    except (ValueError, TypeError):
        member = replace(member, takes_codes=True)
        first = fit_fold(member, job.folds[0])

    def fit_later_fold(fold: Fold, tick: Tick) -> tuple[BaseEstimator, np.ndarray] | None:
        result = fit_fold(member, fold) if time.perf_counter() < job.deadline else None
        tick(1)
        return result

    later = run_jobs(fit_later_fold, job.folds[1:], job.n_jobs, title=f"Fitting {name}" if job.verbose else None)
    estimators, held_out = [], np.full((len(sample), sample.n_classes or 1), np.nan)
    for fold, result in zip(job.folds, [first, *later], strict=True):
        if result:
            if not np.isfinite(result[1]).all():
                raise InputError(f"The member {name!r} predicts NaN or infinity")
            estimators.append(result[0])
            held_out[fold.held_out] = result[1]
    member = replace(member, estimators=estimators)
    if sample.n_classes and not hasattr(estimators[0], "predict_proba"):
        rows = ~np.isnan(held_out[:, 0])
        calibration = LogisticRegression().fit(held_out[rows], sample.y[rows], sample.relative_weights[rows])
        member = replace(member, calibration=calibration)
        held_out[rows] = member.calibrated(held_out[rows])
    return member, held_out
