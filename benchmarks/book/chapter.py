"""The tables of docs/reproducing.md and docs/digits.md."""

from collections.abc import Callable, Mapping

import numpy as np

from benchmarks.book.store import BOOK, STORED, WINNER_FOLDS, Store
from benchmarks.book.wording import cells, code, doubt, mean, percent, processors, provenance, seconds, with_notes
from benchmarks.manual import markdown_table
from esl11bench import load_dataset
from esl11bench.harness.report.analysis import Analysis
from esl11bench.harness.report.exhibits.mnist_table import mnist_rows
from esl11bench.harness.report.text import fixed, number

Stores = Mapping[str, Store]


def _mean_ranks(store: Store, features: str) -> dict[str, str]:
    """Empty until every method is stored, since a rank among some of them would mislead."""
    if len(store.with_state(STORED)) < len(store.methods):
        return {}
    analysis = Analysis(store.study, features)
    return dict(zip(analysis.methods, map(fixed, analysis.mean_ranks), strict=True))


def ranks(store: Store) -> str:
    rows = []
    for features in store.preset.features:
        ours, theirs = _mean_ranks(store, features), store.preset.published.ranks[features]
        for method in store.methods:
            own, book = cells(store, method, features=features), theirs.get(method)
            state = store.state(method)
            measured = [ours.get(method, ""), number(seconds(own))] if state == STORED else [state, ""]
            published = [f"{book.rank:.1f}", f"{book.minutes:g}"] if book else ["", ""]
            rows.append([code(features), code(method), *measured, *published])
    header = "Features", "Method", "Our mean rank", "Our seconds", "Published rank", "Published minutes"
    return with_notes(markdown_table(header, rows, 2), provenance(store))


def _balanced_errors(store: Store, method: str, features: str) -> list[str]:
    """On each set, and then their mean."""
    if (state := store.state(method)) != STORED:
        return [state, *[""] * len(store.sets)]
    by_set = [cells(store, method, name, features) for name in store.sets]
    errors = [mean(own, "ber") for own in by_set]
    return [*(percent(error) + doubt(own) for error, own in zip(errors, by_set, strict=True)), percent(np.mean(errors))]


def balanced_errors(store: Store) -> str:
    rows, tests = [], []
    for features in store.preset.features:
        ours = _mean_ranks(store, features)
        for method in store.methods:
            rows.append(
                [code(features), code(method), *_balanced_errors(store, method, features), ours.get(method, "")]
            )
        if ours:
            tests.append(f"p = {Analysis(store.study, features).friedman.p_value:.2g} for {code(features)}")
    table = markdown_table(["Features", "Method", *store.sets, "Mean", "Mean rank"], rows, 2)
    return with_notes(table, f"Friedman's test gives {' and '.join(tests)}." if tests else "", provenance(store))


def winner(stores: Stores) -> str:
    first = stores["nips2003-winner"]
    [(entry, by_set)] = first.preset.published.balanced_errors.items()
    published = [by_set[name] for name in first.sets]
    rows = [[f"{entry}, as published", "Hidden test sets", *map(fixed, [*published, np.mean(published)])]]
    notes = []
    for name, method, features, tested in [
        ("nips2003-winner", "neal-zhang", "all", "Validation rows"),
        ("nips2003", "bayesian-net", "screened", "Validation rows"),
        (WINNER_FOLDS, "neal-zhang", "all", "Folds"),
        ("nips2003-cv", "bayesian-net", "screened", "Repeated folds"),
    ]:
        store = stores[name]
        rows.append([code(method), tested, *_balanced_errors(store, method, features)])
        notes.append(provenance(store, [method]))
        if store.state(method) == STORED and store.sets != first.sets:
            notes.append(f"Its sets were {', '.join(store.sets)}.")
    return with_notes(markdown_table(["Method", "Scored on", *first.sets, "Mean"], rows, 2), *notes)


def _accuracy(store: Store, method: str) -> str:
    if (state := store.state(method)) != STORED:
        return state
    own = cells(store, method)
    return fixed(100 * (1 - mean(own, "error")), 1) + doubt(own)


def five_nets(small: Store, whole: Store) -> str:
    [published] = small.preset.published.errors.values()
    rows = []
    for method in whole.methods:
        theirs = fixed(100 - published[method], 1) if method in published else ""
        ours = _accuracy(small, method) if method in small.methods else ""
        rows.append([code(method), theirs, ours, _accuracy(whole, method)])
    header = "Method", "Published, on Le Cun's digits", code(small.name), code(whole.name)
    return with_notes(markdown_table(header, rows), provenance(small), provenance(whole))


def bayes_error(dataset: str) -> float:
    return float(load_dataset(dataset).truth["bayes_error"])


def medians(store: Store, methods: list[str] | None = None) -> str:
    """Squared errors are over the Bayes error, and rates of error are in per cent."""
    metric = "mse" if store.task == "regression" else "error"
    scales = {name: 1 / bayes_error(name) if metric == "mse" else 100 for name in store.sets}

    def entries(method: str) -> list[str]:
        if (state := store.state(method)) != STORED:
            return [state, *[""] * len(scales)]
        by_set = {name: cells(store, method, name) for name in scales}
        shown = [
            number(scales[name] * np.median([cell.scores[metric] for cell in own])) + doubt(own)
            for name, own in by_set.items()
        ]
        return [*shown, number(seconds(cells(store, method)), 2)]

    rows = [[code(method), *entries(method)] for method in methods or store.methods]
    return with_notes(markdown_table(["Method", *map(code, scales), "Seconds a fit"], rows), provenance(store))


def costs(stores: Stores) -> str:
    rows = []
    for store in (stores[name] for name in BOOK):
        stored = store.with_state(STORED)
        minutes = sum(cell.cpu_seconds or 0 for method in stored for cell in store.cells(method)) / 60
        shown = number(minutes, 2) if stored else "not run"
        rows.append([code(store.name), f"{len(stored)} of {len(store.methods)}", shown])
    return markdown_table(["Preset", "Methods that are stored", "Their processor minutes"], rows)


def _digits(store: Store, method: str, *more: Callable[[dict[str, float]], str]) -> list[str]:
    """The error, any more entries from the scores, and the seconds."""
    if (state := store.state(method)) != STORED:
        return [state, *[""] * (len(more) + 1)]
    [cell] = store.cells(method)
    others = [entry(cell.scores) for entry in more]
    return [percent(cell.scores["error"]) + doubt([cell]), *others, f"{cell.cpu_seconds:,.0f}"]


def mnist_full(store: Store) -> str:
    def line(system: str, method: str, published: str) -> list[str]:
        commit = store.made(method).commit if store.state(method) == STORED else ""
        return [system, code(method), published, *_digits(store, method), commit]

    rows = [line(row.system, row.method, row.error) for row in mnist_rows()]
    listed = {row.method for row in mnist_rows()}
    rows += [line("Not in the published table", name, "") for name in store.methods if name not in listed]
    table = markdown_table(["System", "Method", "Published error", "Our error", "Seconds", "Commit"], rows, 2)
    return with_notes(table, processors(store))


def mnist(store: Store) -> str:
    rows = [
        [code(name), *_digits(store, name, lambda scores: fixed(scores.get("log_loss"), 4))] for name in store.methods
    ]
    return with_notes(markdown_table(["Method", "Error", "Log loss", "Seconds"], rows), provenance(store))


def tables(stores: Stores) -> dict[str, dict[str, str]]:
    """By page, and then by mark."""
    simulated = ["least-squares", "ten-units (0.0)", "ten-units (0.1)", "projection-pursuit", "bayesian-net"]
    return {
        "docs/reproducing.md": {
            "nips2003-ranks": ranks(stores["nips2003"]),
            "nips2003": balanced_errors(stores["nips2003"]),
            "nips2003-cv": balanced_errors(stores["nips2003-cv"]),
            "winner": winner(stores),
            "five-nets": five_nets(stores["lecun1989"], stores["zip"]),
            "simulated": medians(stores["simulated"], simulated),
            "mixture": medians(stores["mixture"]),
            "ppr": medians(stores["ppr"]),
            "costs": costs(stores),
        },
        "docs/digits.md": {"mnist-full": mnist_full(stores["mnist-full"]), "mnist": mnist(stores["mnist"])},
    }
