"""Choosing a method's settings by cross-validation inside the training rows."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from esl11bench.harness.evaluation.encoding import Rows, divide
from esl11bench.harness.evaluation.predicting import Model
from esl11bench.harness.stats.metrics import METRICS, Metric, Predictions, pool
from esl11bench.harness.study.spec import MethodSpec, Settings
from esl11bench.harness.study.splits import Split

_CHECKPOINTS = 10


class Loss(NamedTuple):
    """How well a candidate did on the held-out rows. The best sorts first."""

    is_undefined: bool  # the study's metric was undefined, so this is the error rate or the squared error
    value: float
    brier: float  # counts of mistakes often tie, so this decides between equals


class InnerFold(NamedTuple):
    rows: Rows  # all the training rows
    split: Split


@dataclass(frozen=True)
class Tuner:
    make: Callable[[Settings], Model]
    spec: MethodSpec
    folds: list[InnerFold]
    metric: Metric
    labels: np.ndarray | None  # of the classes, for scorers

    def best(self, candidates: list[Settings]) -> Settings:
        """The candidate with the least loss, with the best number of rounds if the method is staged."""
        if len(candidates) == 1 and not self.spec.staged:
            return candidates[0]
        if not self.folds:
            warnings.warn("The training rows are too few to tune on, so the first candidate was taken", stacklevel=1)
            return candidates[0]
        trials: list[tuple[Loss, Settings]] = []
        failures = []
        for settings in candidates:
            try:
                trials += self._trials(settings)
            except Exception as error:
                warnings.warn(f"Tuning passed over {settings}: {error!r}", stacklevel=1)
                failures.append(error)
        if trials:
            return min(trials, key=lambda trial: trial[0])[1]
        if failures:
            raise failures[0]
        return candidates[0]

    def _trials(self, settings: Settings) -> list[tuple[Loss, Settings]]:
        by_rounds = defaultdict(list)
        for fold in self.folds:
            train, test = divide(fold.rows, fold.split)
            for rounds, predictions in self._held_out(settings, train, test):
                by_rounds[rounds].append(predictions._replace(weights=test.weights, labels=self.labels))
        trials = []
        for rounds, by_fold in by_rounds.items():
            if len(by_fold) == len(self.folds):  # boosting may have stopped early in some
                chosen = settings | {self.spec.staged: rounds} if self.spec.staged else settings
                trials.append((self._loss(pool(by_fold)), chosen))
        return trials

    def _held_out(self, settings: Settings, train: Rows, test: Rows) -> Iterator[tuple[int, Predictions]]:
        model = self.make(settings | self.spec.while_tuning)
        balancing_rows = model.balancing_rows(train) if self.metric.name == "ber" else None
        model.fit(train)
        model.balance(balancing_rows, lambda: self.make(settings | self.spec.while_tuning))
        if self.spec.staged:
            most = cast(int, (self.spec.params | settings)[self.spec.staged])
            checkpoints = np.geomspace(max(1, most / 30), most, _CHECKPOINTS).round().astype(int)
            yield from model.predict_stages(test.X, test.y, set(checkpoints.tolist()))
            return
        predictions = model.predict(test.X.copy(), test.y)
        needs_distribution = self.metric.is_optional
        may_need_decisions = self.metric.whole is not None and model.n_classes > 0
        if needs_distribution or may_need_decisions:
            predictions = model.with_confidence(test.X, predictions)
        yield 0, predictions

    def _loss(self, pooled: Predictions) -> Loss:
        value = self.metric.loss(self.metric(pooled))
        is_undefined = bool(np.isnan(value))
        if is_undefined:
            value = METRICS["mse" if self.labels is None else "error"](pooled)
        return Loss(is_undefined, float(f"{value:.10g}"), float(np.nan_to_num(METRICS["brier"](pooled))))
