"""Dividing rows into training and test sets."""

from esl11bench.harness.study.splits.folds import Split, make_folds, most_folds, seed_from, training_subsets
from esl11bench.harness.study.splits.forward import forward_splits
from esl11bench.harness.study.splits.protocols import Splitting, count_splits, split_data

__all__ = [
    "Split",
    "Splitting",
    "count_splits",
    "forward_splits",
    "make_folds",
    "most_folds",
    "seed_from",
    "split_data",
    "training_subsets",
]
