"""The feature set `pca`, whose columns are new ones rather than some of the data's own."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from esl11bench.aliases import Matrix
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.encoding import cut, encode
from esl11bench.harness.evaluation.timing import Stopwatch
from esl11bench.harness.results.records import Selection
from esl11bench.harness.study.building import build
from esl11bench.harness.study.task import Task


def fit_projector(task: Task, data: Dataset, X: Matrix) -> BaseEstimator:
    """Find the components of the encoded inputs. No label plays a part, nor does a training row without weight."""
    train, test = task.split
    seen = train if data.weights is None else train[data.weights[train] > 0]
    if task.sees_test_rows:
        seen = np.concatenate([seen, test])
    return build(task.method, {}, task.seed, task.threads).fit(cut(X, seen))


def find_components(task: Task, data: Dataset) -> Selection:
    """The principal components of the task's training rows, and then of its test rows."""
    X = encode(data, task.split.train).X
    stopwatch = Stopwatch()
    with stopwatch:
        components = fit_projector(task, data, X).transform(cut(X, np.concatenate(task.split)))
    return Selection(
        seconds=stopwatch.seconds,
        cpu_seconds=stopwatch.cpu_seconds,
        n_offered=X.shape[1],
        columns=np.arange(components.shape[1]),
        components=components,
    )


def as_seen_by(task: Task, data: Dataset) -> Dataset:
    """With the task's components, if it has any, in place of the inputs. Rows outside its split are zero."""
    if task.components is None:
        return data
    X = np.zeros((len(data.y), task.components.shape[1]))
    X[np.concatenate(task.split)] = task.components
    names = tuple(f"pc{number + 1}" for number in range(X.shape[1]))
    return replace(data, X=X, feature_names=names, is_probe=None, image_shape=None)
