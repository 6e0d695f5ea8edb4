"""The feature set `pca`, whose columns are new ones rather than some of the data's own."""

from dataclasses import replace

import numpy as np

from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.evaluation.encoding import cut, encode
from esl11bench.harness.evaluation.timing import Stopwatch
from esl11bench.harness.results.records import Selection
from esl11bench.harness.study.building import build
from esl11bench.harness.study.task import Task


def find_components(task: Task, data: Dataset) -> Selection:
    """No label plays a part, nor does a training row without weight."""
    train, test = task.split
    X = encode(data, train).X
    seen = train if data.weights is None else train[data.weights[train] > 0]
    if task.sees_test_rows:
        seen = np.concatenate([seen, test])
    projector = build(task.method, {}, task.seed, task.threads)
    stopwatch = Stopwatch()
    with stopwatch:
        components = projector.fit(cut(X, seen)).transform(cut(X, np.concatenate([train, test])))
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
