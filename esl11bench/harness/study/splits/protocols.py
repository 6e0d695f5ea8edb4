"""Which splits a data set gets, and what every one of them must satisfy."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from esl11bench.errors import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.spec import Protocol
from esl11bench.harness.study.splits.copies import Copies, find_copies, grouped, without_copies_of_test_rows
from esl11bench.harness.study.splits.folds import Split, check_split_count, hold_out, make_folds, most_folds, seed_from
from esl11bench.harness.study.splits.forward import forward_hold_out, forward_splits, in_time_order
from esl11bench.harness.study.splits.given import column_splits, describe_splitter, splitter_splits, tested_labels

# `splitter_splits`, or a call that has a worker do it.
RunSplitter: TypeAlias = Callable[[Dataset, object, int], list[Split]]


class Splitting(NamedTuple):
    splits: list[Split]
    kind: str  # as `DatasetInfo.protocol` lists them
    words: str = ""  # for the report, where the kind does not say enough
    groups: np.ndarray | None = None  # the rows that inner folds must keep together: groups, and copies of a row
    note: str = ""  # about the rows that repeat


def _source_of_splits(data: Dataset, protocol: Protocol) -> str:
    """Which kind of split a data set gets. Options that contradict each other are refused."""
    is_random = protocol.kind == "folds" or protocol.holdout is not None
    if data.folds is not None:
        if is_random or protocol.cv is not None or data.fixed_splits:
            raise InputError(f"{data.name} has a split column, so folds, holdout, cv and a test file do not apply")
        return "column"
    if protocol.cv is not None:
        return "splitter"
    if protocol.kind == "fixed" and not data.fixed_splits and not is_random:
        raise InputError(f"{data.name} has no fixed split. Give it a `test` file, or set protocol.holdout.")
    if protocol.kind == "standard" and data.fixed_splits:
        return "standard"
    if data.fixed_splits and not is_random:
        return "fixed"
    if data.times is not None:
        return "time"
    return "folds" if protocol.holdout is None else "holdout"


def count_splits(data: Dataset, protocol: Protocol) -> int:
    """Count the splits without making them. A splitter counts as one, since it says only by running."""
    source = _source_of_splits(data, protocol)
    if source == "standard":
        return len(data.fixed_splits[: protocol.splits])
    if source == "column":
        return len(tested_labels(data)) * protocol.repeats
    if source in ("folds", "time") and protocol.holdout is None:
        return protocol.folds * protocol.repeats
    return protocol.repeats


def split_data(data: Dataset, protocol: Protocol, seed: int, run_splitter: RunSplitter = splitter_splits) -> Splitting:
    """Split a data set whose classes are codes. Its name plays no part, so that renaming a file changes no score."""
    source = _source_of_splits(data, protocol)
    is_published = source in ("fixed", "standard") and data.n_source_rows is None
    found = Copies(np.arange(len(data.y)), 0) if is_published else find_copies(data)
    copies = Copies(np.arange(len(data.y)), 0) if protocol.split_copies else found
    is_random = source in ("folds", "holdout") and data.groups is None
    try:
        splitting = _split(grouped(data, copies) if is_random else data, protocol, source, seed, run_splitter)
        splits = [without_copies_of_test_rows(split, copies) for split in splitting.splits]
        for number, (given, split) in enumerate(zip(splitting.splits, splits, strict=True)):
            name = f"Split {number} of {data.name}"
            if source in ("column", "splitter", "time") or copies.n_copies:
                _check_apart(data, given, name)
                check_trainable(data, split, name)
            _check_times(data, split, name)
            check_weights(data, split, name)
    except InputError as error:
        if not copies.n_copies:
            raise
        raise InputError(f"{str(error).removesuffix('.')}. {_repeats_note(data, found, protocol, 0)}") from None
    most_dropped = max(
        len(given.train) - len(split.train) for given, split in zip(splitting.splits, splits, strict=True)
    )
    if data.times is not None:
        splits = [in_time_order(split, data.times) for split in splits]
    note = _repeats_note(data, found, protocol, most_dropped)
    return splitting._replace(splits=splits, groups=grouped(data, copies).groups, note=note)


def _repeats_note(data: Dataset, found: Copies, protocol: Protocol, most_dropped: int) -> str:
    """Say how many rows repeat, and what is done about them."""
    n_natural = found.n_repeats - found.n_copies
    sentences = []
    if found.n_copies:
        sentences.append(f"Rows of {data.name} that are copies of earlier rows: {found.n_copies:,} of {len(data.y):,}.")
        if protocol.split_copies:
            sentences.append("As asked, they may fall on both sides of a split, which favours methods that memorise.")
        else:
            sentences.append("No row is tested after training on its copy, unless you give --split-copies.")
    if most_dropped:
        sentences.append(f"So a split leaves out up to {most_dropped:,} of its training rows.")
    if n_natural:
        sentences.append(f"Rows of {data.name} that repeat by nature, and are split like any others: {n_natural:,}.")
    return " ".join(sentences)


def _split(data: Dataset, protocol: Protocol, source: str, seed: int, run_splitter: RunSplitter) -> Splitting:
    seeds = [seed_from(seed, "split", repeat) for repeat in range(protocol.repeats)]
    if source == "column":
        return _by_column(data, protocol)
    if source == "splitter":
        return _from_splitter(run_splitter(data, protocol.cv, seeds[0]), describe_splitter(protocol.cv))
    if source == "standard":
        return _standard(data, protocol)
    if source == "fixed":
        fixed = data.fixed_splits
        return Splitting([Split(*fixed[number % len(fixed)]) for number in range(protocol.repeats)], "fixed")
    if source == "time":
        return _by_time(data, protocol)
    if protocol.holdout is not None:
        check_split_count(data, protocol.repeats)
        return Splitting([hold_out(data, protocol.holdout, seed) for seed in seeds], "holdout")
    return _random_folds(data, protocol, seeds)


def _n_folds(protocol: Protocol, most: int) -> int:
    """The default gives way to a small set. A number that was asked for does not."""
    if "folds" in protocol.model_fields_set:
        return protocol.folds
    return max(2, min(protocol.folds, most))


def _random_folds(data: Dataset, protocol: Protocol, seeds: list[int]) -> Splitting:
    stratified = data.task == "classification"
    most = most_folds(data.y, data.groups, stratified)
    n_folds = _n_folds(protocol, most)
    if n_folds > most:
        what = "rows" if data.groups is None else "rows or groups"
        raise InputError(f"{data.name} has too few {what} for {n_folds} folds. {_fewer_folds(most)}")
    check_split_count(data, n_folds * len(seeds))
    folds = [fold for seed in seeds for fold in make_folds(data.y, data.groups, n_folds, stratified, seed)]
    if n_folds == protocol.folds:
        return Splitting(folds, "folds")
    repeats = f", repeated {len(seeds)} times" if len(seeds) > 1 else ""
    return Splitting(folds, "folds", f"{n_folds} folds, the most that its size allows{repeats}")


def _fewer_folds(most: int) -> str:
    return f"Use --folds {most} or fewer." if most > 1 else "It is too small to split."


def _standard(data: Dataset, protocol: Protocol) -> Splitting:
    splits = [Split(train, test) for train, test in data.fixed_splits[: protocol.splits]]
    tested = np.sort(np.concatenate([split.test for split in splits]))
    if np.array_equal(tested, np.arange(len(data.y))):
        return Splitting(splits, "folds", f"its {len(splits)} standard folds")
    return Splitting(splits, "holdout", f"{len(splits)} of its standard splits")


def _by_column(data: Dataset, protocol: Protocol) -> Splitting:
    splits = column_splits(data)
    if len(splits) == 1:  # repeats are new random starts, as with a test file
        return Splitting(splits * protocol.repeats, "fixed")
    if protocol.repeats > 1:
        raise InputError(f"{data.name} has given folds, which would be the same in every repeat")
    return Splitting(splits, "given", f"{len(splits):,} given folds")


def _from_splitter(splits: list[Split], splitter: str) -> Splitting:
    """A single split may leave most rows out, so its sizes are told."""
    if len(splits) != 1:
        return Splitting(splits, "cv", f"{len(splits):,} splits from {splitter}")
    [(train, test)] = splits
    return Splitting(splits, "cv", f"1 split from {splitter}, of {len(train):,} training and {len(test):,} test rows")


def _by_time(data: Dataset, protocol: Protocol) -> Splitting:
    assert data.times is not None
    if protocol.repeats > 1:
        raise InputError(f"{data.name} is split by time, which would be the same in every repeat")
    most = len(np.unique(data.times)) - 1
    if not most:
        raise InputError(f"{data.name}: every row has the same time, so none comes before another")
    n_folds = _n_folds(protocol, most)
    if protocol.holdout is not None:
        splits = [forward_hold_out(data.times, data.groups, protocol.holdout)]
        words = f"the latest {len(splits[0].test):,} rows held out"
    elif n_folds > most:
        cure = _fewer_folds(most) if most > 1 else "Use --holdout."
        raise InputError(f"{data.name} has {most + 1} different times, too few for {n_folds} folds. {cure}")
    else:
        check_split_count(data, n_folds)
        splits = forward_splits(data.times, data.groups, n_folds)
        words = f"{n_folds} blocks of time, each tested after training on the earlier rows"
    if data.groups is not None:
        words += ", with the tested groups left out of training"
        if not all(len(split.train) for split in splits):
            raise InputError(
                f"{data.name}: every earlier row belongs to a group that is tested later, so none is left to train on. "
                "Leave out --group or --time."
            )
    return Splitting(splits, "time", words)


def check_trainable(data: Dataset, split: Split, name: str) -> None:
    if not len(split.train) or not len(split.test):
        raise InputError(f"{name} has no {'test' if len(split.train) else 'training'} rows")
    if data.task == "classification" and np.ptp(data.y[split.train]) == 0:
        raise InputError(f"{name} has a single class in its {len(split.train):,} training rows")


def check_weights(data: Dataset, split: Split, name: str) -> None:
    for side, rows in ("training", split.train), ("test", split.test):
        if data.weights is not None and not data.weights[rows].any():
            raise InputError(f"{name} has no {side} row with a weight above zero")


def _check_apart(data: Dataset, split: Split, name: str) -> None:
    if np.isin(split.test, split.train).any():
        raise InputError(f"{name} tests rows that it trains on")
    if data.groups is not None and np.isin(data.groups[split.test], data.groups[split.train]).any():
        raise InputError(f"{name} has a group on both sides. Give splits that keep groups whole, or no groups.")


def _check_times(data: Dataset, split: Split, name: str) -> None:
    if data.times is not None and data.times[split.train].max() >= data.times[split.test].min():
        raise InputError(
            f"{name} has training rows that are no earlier than its test rows. "
            "Leave out --time, or give only --time and let it make the splits."
        )
