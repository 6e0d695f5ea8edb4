"""What the manual's tables share: how a stored score is shown, and the line that says where it came from."""

from collections.abc import Iterable

import numpy as np

from benchmarks.book.store import STORED, Store
from benchmarks.manual import made_at
from esl11bench.harness.report.text import fixed, listing
from esl11bench.harness.results.records import Cell

DAGGER = "\N{DAGGER}"


def code(name: str) -> str:
    return f"`{name}`"


def percent(share: float) -> str:
    return fixed(100 * share)


def cells(store: Store, method: str, dataset: str | None = None, features: str | None = None) -> list[Cell]:
    """The method's cells on one set and feature set, or on all."""
    wanted = (dataset, features)
    return [
        cell
        for cell in store.cells(method)
        if all(want in (None, have) for want, have in zip(wanted, cell.identity[:2], strict=True))
    ]


def mean(some: Iterable[Cell], metric: str) -> float:
    """NaN if any cell lacks the score, so that no mean leaves out a failure."""
    return float(np.mean([cell.scores.get(metric, np.nan) for cell in some]))


def seconds(some: Iterable[Cell]) -> float:
    return float(np.mean([cell.cpu_seconds for cell in some]))


def doubt(some: Iterable[Cell]) -> str:
    return DAGGER if any(cell.sampler and cell.sampler.status != "ok" for cell in some) else ""


def provenance(store: Store, methods: Iterable[str] | None = None) -> str:
    """Name the commit and processor of each stored method. The largest group comes last, as the rest."""
    groups: dict[str, list[str]] = {}
    for method in store.methods if methods is None else methods:
        if store.state(method) == STORED:
            made = store.made(method)
            groups.setdefault(made_at(made.commit, made.processor), []).append(store.methods[method].family)
    if not groups:
        return f"Nothing of {code(store.name)} has been run for this table."
    *smaller, largest = sorted(groups, key=lambda where: len(groups[where]))
    if not smaller:
        return f"The scores of {code(store.name)} were measured {largest}."
    parts = [f"{listing(map(code, dict.fromkeys(groups[where])), 100)} {where}" for where in smaller]
    return f"The scores of {code(store.name)} were measured as follows: {'; '.join(parts)}; and the rest {largest}."


def processors(store: Store) -> str:
    """For a table that has each row's commit."""
    commits: dict[str, set[str]] = {}
    for made in map(store.made, store.with_state(STORED)):
        commits.setdefault(made.processor, set()).add(made.commit)
    lines = [f"The rows of {listing(sorted(own), 100)} were measured on {name}." for name, own in commits.items()]
    return "\n".join(lines)


def with_notes(table: str, *notes: str) -> str:
    legend = [f"{DAGGER} marks a score from at least one fit whose status was not `ok`."] if DAGGER in table else []
    return "\n".join([table, "", *legend, *filter(None, notes)])
