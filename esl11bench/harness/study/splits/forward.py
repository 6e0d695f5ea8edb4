"""Splits in which every training row is earlier than every test row. Rows come in order of time."""

import numpy as np

from esl11bench.harness.study.splits.folds import Split, split_of


def forward_splits(times: np.ndarray, groups: np.ndarray | None, n_splits: int) -> list[Split]:
    """Cut time into `n_splits` + 1 blocks, and test each but the first after training on all before it.

    There must be that many different times. Without ties, the blocks are those of `TimeSeriesSplit`.
    """
    n_rows = len(times)
    block = n_rows // (n_splits + 1)
    return _cut_near(times, groups, [n_rows - block * n_left for n_left in range(n_splits, 0, -1)])


def forward_hold_out(times: np.ndarray, groups: np.ndarray | None, share: float) -> Split:
    """Test on the latest rows."""
    return _cut_near(times, groups, [len(times) - round(share * len(times))])[0]


def in_time_order(split: Split, times: np.ndarray) -> Split:
    train, test = (rows[np.argsort(times[rows], kind="stable")] for rows in split)
    return Split(train, test)


def _cut_near(times: np.ndarray, groups: np.ndarray | None, wanted: list[int]) -> list[Split]:
    """Each cut moves to the nearest change of time that leaves one for every later cut, so ties stay together."""
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    cuts = []
    first_free = 0
    for number, position in enumerate(wanted):
        n_later = len(wanted) - number - 1
        free = changes[first_free : len(changes) - n_later]
        nearest = int(np.abs(free - position).argmin())
        cuts.append(free[nearest])
        first_free += nearest + 1
    splits = []
    for start, stop in zip(cuts, [*cuts[1:], len(times)], strict=True):
        train = order[:start]
        test = order[start:stop]
        if groups is not None:  # a group that is tested may not also train
            train = train[~np.isin(groups[train], groups[test])]
        splits.append(split_of(train, test))
    return splits
