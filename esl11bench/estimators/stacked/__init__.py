"""Averages of several models, weighed by their held-out predictions."""

from esl11bench.estimators.stacked.classifier import StackedClassifier
from esl11bench.estimators.stacked.regressor import StackedRegressor

__all__ = ["StackedClassifier", "StackedRegressor"]
