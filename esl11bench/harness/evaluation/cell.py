"""The two kinds of work: selecting features for a split, and scoring one method on it."""

import random
from typing import NamedTuple

import numpy as np
import pandas as pd

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.encoding import Rows, divide, encode, take
from esl11bench.harness.evaluation.extras import EpochWatch, describe_network, keep_extras, sampler_diagnostics
from esl11bench.harness.evaluation.inner import inner_splits
from esl11bench.harness.evaluation.keywords import weight_options
from esl11bench.harness.evaluation.predicting import Model
from esl11bench.harness.evaluation.projection import as_seen_by, find_components
from esl11bench.harness.evaluation.timing import Stopwatch
from esl11bench.harness.evaluation.tuning import InnerFold, Tuner
from esl11bench.harness.results.records import Cell, Selection
from esl11bench.harness.stats.scorers import is_own_scorer
from esl11bench.harness.study.building import Method, build, last_step
from esl11bench.harness.study.scoring import load_metric
from esl11bench.harness.study.search import candidates
from esl11bench.harness.study.spec import Settings
from esl11bench.harness.study.splits import seed_from
from esl11bench.harness.study.task import Task


def perform(task: Task, data: Dataset) -> Cell | Selection:
    """Do one task, on a data set whose classes are codes."""
    # For estimators that draw from the global generators.
    random.seed(task.seed)
    np.random.seed(task.seed)  # noqa: NPY002
    if task.identity.method:
        return _score(task, as_seen_by(task, data))
    return find_components(task, data) if task.identity.features == "pca" else select_columns(task, data)


def select_columns(task: Task, data: Dataset) -> Selection:
    """Fit the task's selector to its training rows."""
    selector = build(task.method, {"task": data.task}, task.seed, task.threads)
    encoded = encode(data, task.split.train)
    train = take(Rows.of(data, encoded.X), task.split.train, task.columns)
    options = weight_options(selector, train.weights)
    if train.weights is not None and not options:
        train = take(train, np.flatnonzero(train.weights))  # rows without weight, at least, play no part
    stopwatch = Stopwatch()
    with stopwatch:
        selector.fit(train.X, train.y, **options)
    offered = np.arange(train.X.shape[1]) if task.columns is None else task.columns
    selection = Selection(
        seconds=stopwatch.seconds,
        cpu_seconds=stopwatch.cpu_seconds,
        n_offered=len(offered),
        columns=offered[selector.get_support()],
    )
    if task.identity.features == "ard":
        names = [encoded.names[column] if encoded.names else str(column + 1) for column in offered]
        selection.offered = offered
        selection.relevances = selector.scores_
        selection.names = np.array(names, str)
    return selection


def takes_frame(method: Method, data: Dataset) -> bool:
    """Whether the method gets a DataFrame. A built-in one has no use for names, so plain numbers stay as they are."""
    if method.spec.inputs != "frame":
        return False
    return isinstance(data.X, pd.DataFrame) or not method.is_builtin or bool(method.spec.before)


def _all_rows(task: Task, data: Dataset, median_rows: np.ndarray | None = None) -> tuple[Rows, np.ndarray | None]:
    """Every row in the form that the method takes, and the columns of that form which were selected."""
    if not takes_frame(task.method, data):
        return Rows.of(data, encode(data, task.split.train, median_rows).X), task.columns
    rows = Rows.of(data, data.to_frame())
    if task.columns is None:
        return rows, None
    return rows, np.unique(encode(data, task.split.train).origins[task.columns])


def _make_model(task: Task, data: Dataset, settings: Settings) -> Model:
    estimator = build(task.method, settings, task.seed, task.threads)
    wants_image_shape = task.method.is_builtin and getattr(last_step(estimator), "image_shape", ()) is None
    if wants_image_shape and task.columns is None:
        last_step(estimator).set_params(image_shape=data.image_shape)
    n_classes = int(data.y.max()) + 1 if data.task == "classification" else 0
    return Model(estimator, n_classes, task.method.is_builtin)


def _inner_folds(task: Task, data: Dataset, train: Rows, seed: int) -> list[InnerFold]:
    outer = task.split.train
    folds = []
    for split in inner_splits(train, data.task == "classification", task.tuning, seed):
        if data.times is None or not isinstance(data.X, pd.DataFrame):
            folds.append(InnerFold(train, split))
        else:  # so that not even a median comes from a later row
            rows, columns = _all_rows(task, data, outer[split.train])
            folds.append(InnerFold(take(rows, outer, columns), split))
    return folds


def _tune(task: Task, data: Dataset, train: Rows) -> Settings:
    """Choose the method's settings, on the inner folds that every method gets."""
    seed = seed_from(task.study_seed, "tuning", task.identity.split)
    folds = _inner_folds(task, data, train, seed)
    metric = load_metric(task.metric, task.scorer)
    tuner = Tuner(lambda settings: _make_model(task, data, settings), task.method.spec, folds, metric, task.labels)
    return tuner.best(candidates(task.method.spec.search, task.tuning.candidates, seed))


class Fitted(NamedTuple):
    """A fitted method, the settings that tuning chose for it, and the time that each step took."""

    model: Model
    settings: Settings
    tuning: Stopwatch
    fitting: Stopwatch


def divide_rows(task: Task, data: Dataset) -> tuple[Rows, Rows]:
    """The task's training and test rows, in the form that its method takes."""
    rows, columns = _all_rows(task, data)
    return divide(rows, task.split, columns)


def tune_and_fit(task: Task, data: Dataset, train: Rows, watch: EpochWatch | None = None) -> Fitted:
    """Choose the method's settings on the training rows from `divide_rows`, and fit it to all of them."""
    tuning, fitting = Stopwatch(), Stopwatch()
    settings: Settings = {}
    if task.method.spec.is_tuned:
        with tuning:
            settings = _tune(task, data, train)
    model = _make_model(task, data, settings)
    balancing_rows = model.balancing_rows(train)
    options = watch.fit_options(model) if watch else {}
    with fitting:
        model.fit(train, **options)
    model.balance(balancing_rows, lambda: _make_model(task, data, settings))
    return Fitted(model, settings, tuning, fitting)


def _score(task: Task, data: Dataset) -> Cell:
    train, test = divide_rows(task, data)
    n_features = train.X.shape[1]
    watch = EpochWatch(test)
    model, settings, tuning, fitting = tune_and_fit(task, data, train, watch if "epochs" in task.keep else None)

    X_test = test.X.copy()  # predicting may change it
    predicting = Stopwatch()
    with predicting:
        predictions = model.predict(test.X, test.y)
    predictions = model.with_confidence(X_test, predictions)

    cell = Cell(
        n_features=n_features,
        tune_seconds=tuning.seconds,
        fit_seconds=fitting.seconds - watch.stopwatch.seconds,
        predict_seconds=predicting.seconds,
        predict_cpu_seconds=predicting.cpu_seconds,
        cpu_seconds=tuning.cpu_seconds + fitting.cpu_seconds - watch.stopwatch.cpu_seconds + predicting.cpu_seconds,
        settings=settings,
        ignored_weights=data.weights is not None and not model.is_weighted,
        sampler=sampler_diagnostics(model.estimator),
        network=describe_network(model.estimator),
        extras=keep_extras(task.keep, model, data, task.split.test, predictions, task.columns is None),
    )
    cell.keep_predictions(task.split.test, predictions)
    if watch.accuracies:
        cell.extras["epoch_accuracy"] = np.array(watch.accuracies)
    if is_own_scorer(task.metric):  # reading results runs no code of the user's, so its value is stored
        metric = load_metric(task.metric, task.scorer)
        cell.scores[task.metric] = metric(predictions._replace(weights=test.weights, labels=task.labels))
    return cell
