"""The tables of README.md, docs/suites.md and docs/tabarena.md, from the shipped scores."""

import re

import numpy as np
from scipy.stats import gmean

from benchmarks.book.chapter import Stores
from benchmarks.book.store import STORED, Store
from benchmarks.book.wording import cells, code, mean, provenance, with_notes
from benchmarks.manual import markdown_table
from esl11bench.harness.data.suites import SUITES, suite_names
from esl11bench.harness.report.text import fixed, number
from esl11bench.harness.results.board import HALVES, Placings, Standing
from esl11bench.harness.results.manifest import Board
from esl11bench.harness.results.records import Cell
from esl11bench.harness.stats.ranks import rank_rows

NET = "bayesian-net"
OURS = {
    "stack": "Our [stack](docs/stack.md) of the net, a Gaussian process and trees",
    NET: "Our [Bayesian net](docs/estimators.md) alone",
}
_RIVALS = "catboost", "catboost-tuned", "boosted-trees", "deep-ensemble", "svm", "gaussian-process", "logistic"
_RANKED_ON = {"tabular": "test", "wide": "test", "tabular-large": None, "uci-regression": None}
_PAIRINGS = [
    ("tabular", "development", "catboost"),
    ("tabular", "development", "catboost-tuned"),
    ("tabular", "test", "catboost"),
    ("tabular", "test", "catboost-tuned"),
    ("wide", "development", "logistic"),
    ("wide", "test", "logistic"),
    ("tabular-large", None, "catboost"),
    ("tabular-large", None, "boosted-trees"),
]
_LANDMARKS = {
    "TabPFN-3 (default)": "TabPFN-3, pretrained",
    "AutoGluon 1.4 (best, 4h)": "AutoGluon 1.4, given four hours",
    "CatBoost (tuned + ensemble)": "CatBoost, tuned and ensembled",
    "CatBoost (default)": "CatBoost, with default settings",
    "RandomForest (default)": "Random forest",
}


def _scores(store: Store, method: str, names: list[str], metric: str | None = None) -> np.ndarray:
    """The mean over each set's splits."""
    if store.state(method) != STORED:
        return np.full(len(names), np.nan)
    return np.array([mean(cells(store, method, name), metric or store.preset.metric) for name in names])


def _shown(store: Store, method: str, score: str) -> str:
    return score or (store.state(method) if store.state(method) != STORED else "no score")


def _part(suite: str, half: str | None) -> str:
    return f"{code(suite)}, {f'{half} half' if half else 'both halves'}"


def _n_ok(some: list[Cell]) -> str:
    statuses = [cell.sampler.status for cell in some if cell.sampler]
    return f"{statuses.count('ok')} of {len(statuses)}" if statuses else ""


def mean_ranks(stores: Stores) -> str:
    columns = []
    for suite, half in _RANKED_ON.items():
        store, names = stores[suite], suite_names(suite, half)
        stored = store.with_state(STORED)
        ranks = rank_rows(np.transpose([_scores(store, method, names) for method in stored])).mean(0)
        shown = {name: _bold(fixed(rank), rank == ranks.min()) for name, rank in zip(stored, ranks, strict=True)}
        columns.append({method: shown.get(method) or store.state(method) for method in store.methods})
    methods = dict.fromkeys(method for column in columns for method in column)
    rows = [[code(method), *(column.get(method, "") for column in columns)] for method in methods]
    return markdown_table(["Method", *(_part(*part) for part in _RANKED_ON.items())], rows)


def _bold(text: str, is_best: bool) -> str:
    return f"**{text}**" if is_best else text


def losses(store: Store) -> str:
    methods, names = [name for name in (*OURS, *_RIVALS) if name in store.methods], suite_names(store.name, "test")
    by_set, rows = np.transpose([_scores(store, method, names) for method in methods]), []
    for name, scores in zip(names, by_set, strict=True):
        pairs, best = zip(methods, scores, strict=True), np.nanmin(scores)
        rows.append([name, *(_bold(_shown(store, method, fixed(score, 3)), score == best) for method, score in pairs)])
    return markdown_table(["Set", *map(code, methods)], rows)


def _ratios(store: Store, method: str, rival: str, half: str | None) -> np.ndarray:
    names = suite_names(store.name, half)
    return _scores(store, method, names) / _scores(store, rival, names)


def pairings(stores: Stores) -> str:
    rows = []
    for method in reversed(OURS):
        for suite, half, rival in (pairing for pairing in _PAIRINGS if method in stores[pairing[0]].methods):
            store, names = stores[suite], suite_names(suite, half)
            ratios, row = _ratios(store, method, rival, half), [code(method), code(rival), _part(suite, half)]
            if np.isnan(ratios).any():
                rows.append([*row, _shown(store, method, ""), "", "", "", ""])
                continue
            row += [f"{np.sum(ratios < 1)} of {len(names)}", fixed(gmean(ratios)), fixed(np.median(ratios))]
            n_ok = _n_ok([cell for name in names for cell in cells(store, method, name)])
            rows.append([*row, f"{number(ratios.max())}<br>{names[ratios.argmax()]}", n_ok])
    header = "Ours", "Rival", "Sets", "Wins", "Geometric mean", "Median", "Worst", "Fits that are `ok`"
    return markdown_table(header, rows, 3)


def _best_published(store: Store, name: str) -> float:
    return max(column[name].log_likelihood for column in store.preset.published.columns.values() if name in column)


def _rmse(own: list[Cell]) -> float:
    return np.mean([np.sqrt(cell.scores.get("mse", np.nan)) for cell in own])


def stacked_regression(store: Store) -> str:
    if store.state("stack") != STORED:
        return f"{code('stack')} was {store.state('stack')}."
    rows = []
    for name in store.sets:
        own = cells(store, "stack", name)
        rivals = {rival: _rmse(cells(store, rival, name)) for rival in store.with_state(STORED) if rival not in OURS}
        best = min(rivals, key=rivals.get)
        row = [name, fixed(-mean(own, "nll")), number(_rmse(own)), f"{number(rivals[best])}, {code(best)}"]
        rows.append([*row, fixed(100 * mean(own, "coverage"), 1)])
    return markdown_table(("Set", "Log likelihood", "RMSE", "Best rival's RMSE", "Coverage, %"), rows)


def regression(store: Store) -> str:
    if store.state(NET) != STORED:
        return f"{code(NET)} was {store.state(NET)}."
    rows = []
    for name in store.sets:
        own = cells(store, NET, name)
        rivals = {method: -mean(cells(store, method, name), "nll") for method in store.with_state(STORED)}
        rivals = {method: value for method, value in rivals.items() if method not in OURS and np.isfinite(value)}
        best = max(rivals, key=rivals.get)
        row = [name, "test" if name in suite_names(store.name, "test") else "development", fixed(-mean(own, "nll"))]
        row += [fixed(_best_published(store, name)), f"{fixed(rivals[best])}, {code(best)}"]
        rows.append([*row, number(_rmse(own)), fixed(100 * mean(own, "coverage"), 1), _n_ok(own)])
    header = (
        "Set",
        "Half",
        "Log likelihood",
        "Best published",
        "Best rival here",
        "RMSE",
        "Coverage, %",
        "Fits that are `ok`",
    )
    return markdown_table(header, rows, 2)


def costs(stores: Stores) -> str:
    rows = []
    for store in (stores[suite] for suite in SUITES):
        by_method = {method: store.cells(method) for method in store.with_state(STORED)}
        minutes = {method: sum(cell.cpu_seconds or 0 for cell in own) / 60 for method, own in by_method.items()}
        costliest = max(minutes, key=minutes.get)
        n_timed_out = sum(cell.status == "timeout" for own in by_method.values() for cell in own)
        row = [code(store.name), f"{len(minutes)} of {len(store.methods)}", f"{sum(minutes.values()):.0f}"]
        rows.append([*row, f"{code(costliest)}, {minutes[costliest]:.0f}", str(n_timed_out)])
    header = "Suite", "Methods that ship", "Processor minutes to refit", "The costliest", "Cells that timed out"
    return "\n\n".join([markdown_table(header, rows), "\n".join(f"- {provenance(stores[name])}" for name in SUITES)])


def headline(stores: Stores, performance: str) -> str:
    """The times are those of the table in docs/performance.md, which is measured on a quiet machine."""
    times = dict(re.findall(r"(?m)^\| ([\w-]+) \| Geometric mean \|[ |]*([\d.]+) \|", performance))
    ratios, uci = _ratios(stores["tabular"], NET, "catboost", "test"), stores["uci-regression"]
    leads = -_scores(uci, NET, uci.sets, "nll") - [_best_published(uci, name) for name in uci.sets]
    if np.isnan([*ratios, *leads]).any():
        return "The net has not been run on our own suites with today's settings."
    return (
        f"On the {len(ratios)} test tables of our own suite, the net's log loss is "
        f"{np.median(ratios):.2f} times default CatBoost's at the median, in {times['tabular']} times its time.\n"
        f"On {np.sum(leads > 0)} of {len(leads)} regression sets its log likelihood is above each of "
        f"{len(uci.preset.published.columns)} published Bayesian and ensemble nets, in "
        f"{times['uci-regression']} times CatBoost's time."
    )


def tables(stores: Stores, performance: str) -> dict[str, dict[str, str]]:
    """By page, and then by mark."""
    return {
        "README.md": {"suites": headline(stores, performance)},
        "docs/suites.md": {
            "ranks": mean_ranks(stores),
            "losses": losses(stores["tabular"]),
            "pairings": pairings(stores),
            "regression": regression(stores["uci-regression"]),
            "stacked-regression": stacked_regression(stores["uci-regression"]),
            "costs": costs(stores),
        },
    }


def _seconds(standing: Standing) -> str:
    return f"{standing.seconds:,.0f}" if standing.seconds >= 100 else number(standing.seconds, 2)


def arena_tables(store: Store, board: Board) -> dict[str, dict[str, str]]:
    store.study.manifest.board = board
    placings = Placings(store.study)
    whole, front, place = placings.whole, [], []
    for one in whole.standings:
        figures = [f"{one.elo:.0f}", str(whole.place_alone(one)), _seconds(one)]
        if one.entry in _LANDMARKS:
            front.append([f"{_LANDMARKS[one.entry]} (published)", *figures])
        elif one.method in OURS:
            front.append([f"**{OURS[one.method]}**", f"**{figures[0]}**", *figures[1:]])
            halves = [f"{placings.halves[half].same_entry(one).elo:.0f}" for half in HALVES]
            place.append(
                [code(one.method), figures[0], f"{one.low:.0f} to {one.high:.0f}", figures[1], *halves, figures[2]]
            )
    for method in (method for method in OURS if store.state(method) != STORED):
        front.append([OURS[method], store.state(method), "", ""])
        place.append([code(method), store.state(method), *[""] * 5])
    among = f"Place among {len(board.entries)} published entries"
    sets = f"That is on {len(whole.sets)} of the board's {len(board.halves)} data sets, and on the first split of each."
    reach = max(((one.high - one.low) / 2 for one in whole.ours), default=0)
    doubt = f"Our ratings are uncertain by about {round(reach, -1):.0f} points either way." if reach else ""
    header = "Entry", "Elo", "95% interval", among, "Development half", "Test half", "Seconds a set"
    return {
        "README.md": {
            "tabarena": with_notes(markdown_table(["Entry", "Elo", among, "Seconds a data set"], front), sets, doubt)
        },
        "docs/tabarena.md": {"place": with_notes(markdown_table(header, place), sets, provenance(store))},
    }
