"""One method of a study as a scikit-learn estimator, with the reading, encoding, selection and tuning that it had."""

import os
import pickle
import warnings
from dataclasses import dataclass, replace
from typing import Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from esl11bench.harness.console import plain_console
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.cell import divide_rows, select_columns, takes_frame, tune_and_fit
from esl11bench.harness.evaluation.encoding import Encoder, Inputs, cut
from esl11bench.harness.evaluation.projection import as_seen_by, fit_projector
from esl11bench.harness.stats.metrics import Predictions
from esl11bench.harness.study.building import Method
from esl11bench.harness.study.spec import Reading
from esl11bench.harness.study.splits import Split
from esl11bench.harness.study.splits.copies import find_copies, grouped
from esl11bench.harness.study.task import Task
from esl11bench.harness.tables import GivenTables

_FILE_OPTIONS = "encoding", "separator", "decimal", "header", "sheet"
_COLUMN_OPTIONS = "group", "time", "weights", "split", "drop", "keep", "categorical", "numeric"


def read_rows(X: object, y: ArrayLike | None, reading: Reading) -> Dataset:
    """Read a table as a study read its own, but for the options that do not apply to the form in which it comes."""
    if isinstance(X, Dataset):
        return X
    options = reading.model_dump(exclude_defaults=True)
    if not isinstance(X, str | os.PathLike):
        options = {key: value for key, value in options.items() if key not in _FILE_OPTIONS}
    if y is not None:  # X may then hold the inputs alone, or every column
        names = list(getattr(X, "columns", []))
        if isinstance(target := options.pop("target", getattr(y, "name", None)), str):
            options["drop"] = [*options.get("drop", []), target]
        for key in options.keys() & set(_COLUMN_OPTIONS):
            if isinstance(options[key], list):
                options[key] = [column for column in options[key] if isinstance(column, int) or column in names]
            elif options[key] not in names:
                del options[key]
    tables = GivenTables({"X": X if y is None else (X, y)}, Reading(**options), {}, ())
    return tables.load(plain_console(quiet=True))[0]


@dataclass(frozen=True)
class Procedure:
    """All that decides how a method is fitted, but for the rows."""

    task: Task  # whose split is a placeholder
    selectors: list[Method]  # in the order in which they apply
    reading: Reading

    def __repr__(self) -> str:
        return f"<{self.task.method.name} on {self.task.identity.features} features>"


class RefittedModel(BaseEstimator):
    """What `Results.refit` returns. Its methods take a table as the study did: a path, a frame or a matrix.

    Attributes
    ----------
    method_, features_ : str
        The names of the method and of its feature set.
    best_params_ : dict
        The settings that tuning chose.
    estimator_ : estimator
        The fitted estimator itself. It takes what `inputs` gives, and knows classes by their places in `classes_`.
    classes_ : ndarray
        A classifier's labels, sorted.
    """

    def __init__(self, procedure: Procedure) -> None:
        self.procedure = procedure

    def fit(self, X: object, y: ArrayLike | None = None) -> Self:
        """Select features, tune and fit afresh.

        Parameters
        ----------
        X, y
            Inputs and targets; or with no `y`, a path, a frame that holds its target, or a `Dataset`.
        """
        data = read_rows(X, y, self.procedure.reading)
        rows = np.arange(len(data.y)) if data.times is None else np.argsort(data.times, kind="stable")
        task = replace(self.procedure.task, split=Split(rows, rows[:0]))
        if data.task == "classification":
            self.classes_, codes = np.unique(data.y, return_inverse=True)
            data, task = replace(data, y=codes), replace(task, labels=self.classes_)
        data = grouped(data, find_copies(data))  # so that tuning is not misled by them
        task = self._select_features(task, data)
        seen = as_seen_by(task, data)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'n_jobs' has no effect")  # it was we who set it
            self._model, self.best_params_, *_ = tune_and_fit(task, seen, divide_rows(task, seen)[0])
        self.estimator_ = self._model.estimator
        self.method_, self.features_ = task.identity.method, task.identity.features
        self.n_features_in_ = data.X.shape[1]
        if names := list(getattr(data.X, "columns", data.feature_names or ())):
            self.feature_names_in_ = np.array(names, object)
        return self

    def _select_features(self, task: Task, data: Dataset) -> Task:
        """Fit the encoder and the selectors, and return the task with the columns or components that they chose."""
        matrix_encoder, self._projection = Encoder.learn(data, task.split.train), None
        for selector in self.procedure.selectors:
            step = replace(task, identity=task.identity._replace(features=selector.name, method=""), method=selector)
            if selector.name == "pca":
                X = matrix_encoder(data.X)
                projector = fit_projector(step, data, X)
                task = replace(task, components=projector.transform(cut(X, task.split.train)))
                self._projection = matrix_encoder, projector
            else:
                task = task.after(select_columns(step, data))
        seen = as_seen_by(task, data)
        as_frame = takes_frame(task.method, seen)
        self._encoder = Encoder.learn(seen, task.split.train, as_frame=as_frame)
        self._columns = task.columns
        if as_frame and task.columns is not None:
            self._columns = np.unique(matrix_encoder.origins[task.columns])
        return task

    def inputs(self, X: object) -> Inputs:
        """A table as `estimator_` takes it: encoded, and cut to the selected features."""
        check_is_fitted(self)
        if self._projection is None:
            encoded = self._encoder.read(X)
        else:
            matrix_encoder, projector = self._projection
            encoded = self._encoder(projector.transform(matrix_encoder.read(X)))
        return self._model.inputs(cut(encoded, np.arange(encoded.shape[0]), self._columns))

    def _predictions(self, X: object) -> Predictions:
        inputs = self.inputs(X)
        return self._model.predict(inputs, truth=np.zeros(inputs.shape[0], int))

    def _has(self, method: str) -> bool:
        return not hasattr(self, "estimator_") or hasattr(self.estimator_, method)

    def __getstate__(self) -> dict[str, bytes]:
        """By cloudpickle, so that an estimator from a script or a notebook loads in another process."""
        return {"pickled": cloudpickle.dumps(super().__getstate__())}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        super().__setstate__(pickle.loads(state["pickled"]))


class RefittedClassifier(ClassifierMixin, RefittedModel):
    """A `RefittedModel` of classes."""

    def predict(self, X: object) -> np.ndarray:
        """The label of each row. If the study's metric was `ber`, they are the choices that aim at it."""
        found = self._predictions(X)
        if self.procedure.task.metric == "ber" and found.balanced is not None:
            return self.classes_[found.balanced]
        return self.classes_[found.predicted]

    @available_if(lambda model: model._has("predict_proba"))
    def predict_proba(self, X: object) -> np.ndarray | None:
        """The probability of each of `classes_`, for each row."""
        return self._predictions(X).probabilities

    @available_if(lambda model: model._has("decision_function"))
    def decision_function(self, X: object) -> np.ndarray:
        """The estimator's own scores, for each row."""
        inputs = self.inputs(X)
        return self.estimator_.decision_function(inputs)


class RefittedRegressor(RegressorMixin, RefittedModel):
    """A `RefittedModel` of a continuous target."""

    def predict(self, X: object, **options: object) -> np.ndarray:
        """The estimate for each row. Options, such as `return_std`, go to the estimator's own `predict`."""
        inputs = self.inputs(X)
        return self.estimator_.predict(inputs, **options) if options else self._model.raw(inputs).ravel()
