"""A study's methods among the published entries of a public leaderboard."""

import math
from collections.abc import Iterator

import numpy as np

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits.base import dataset_name
from esl11bench.harness.report.protocol import paragraphs
from esl11bench.harness.report.table import Entry, Table
from esl11bench.harness.report.text import counted, fixed, number
from esl11bench.harness.results.board import Placings, Ranking, Standing, error_on, placings, published_errors

# Entries that a reader is likely to know, shown beside the best one and the neighbours of the study's methods.
_LANDMARKS = {
    "AutoGluon 1.4 (best, 4h)", "TabPFN-3 (default)", "RealMLP (tuned + ensemble)", "CatBoost (tuned + ensemble)",
    "CatBoost (default)", "XGBoost (default)", "RandomForest (default)", "Linear (default)",
}  # fmt: skip


def words(macro: str, *arguments: object) -> str:
    """Call a macro of board.j2."""
    return " ".join(paragraphs("board", macro, *arguments))


def landmarks(ranking: Ranking) -> list[Standing]:
    """The best published entry, and the well-known ones."""
    return [one for place, one in enumerate(ranking.published) if place == 0 or one.entry in _LANDMARKS]


def _name(standing: Standing) -> Entry:
    return Entry(standing.entry, method=standing.method)


def _source(found: Placings, standing: Standing) -> str:
    if standing.method is None:
        return "published, pretrained" if standing.is_pretrained else "published"
    return "run" if standing.method in found.fitted else "shipped"


def _interval(standing: Standing) -> str:
    return f"{standing.low:z.0f} to {standing.high:z.0f}" if math.isfinite(standing.low) else ""


def _seconds(standing: Standing) -> str:
    return f"{standing.seconds:,.0f}" if standing.seconds >= 100 else number(standing.seconds, 2)


def _extract(found: Placings, ranking: Ranking, name: str, title: str) -> Table:
    """The study's methods, the entries on either side of each, and the landmarks."""
    standings = ranking.standings
    near = {place + step for place, one in enumerate(standings) if one.method is not None for step in (-1, 0, 1)}
    known = {one.entry for one in landmarks(ranking)}
    rows: list[list[str]] = [
        [str(one.rank), _name(one), _source(found, one), fixed(one.elo, 0), _interval(one), _seconds(one)]
        for place, one in enumerate(standings)
        if place in near or one.entry in known
    ]
    header = ["Place", "Entry", "Source", "Elo", "95% interval", "Seconds"]
    return Table(name, title, words("extract", found, ranking), header, rows, 3).without_blank_columns()


def extract_table(findings: Findings) -> Iterator[Table]:
    found = placings(findings.study)
    if found.whole.sets:
        title = f"On {counted(len(found.whole.sets), 'set')} of {found.board.title}"
        yield _extract(found, found.whole, "arena-extract", title)


def shared_table(findings: Findings) -> Iterator[Table]:
    found = placings(findings.study)
    if found.shared:
        title = f"On the {counted(len(found.shared.sets), 'set')} that every method has"
        yield _extract(found, found.shared, "arena-shared", title)


def halves_table(findings: Findings) -> Iterator[Table]:
    found, rows = placings(findings.study), []
    rankings = {"both halves": found.whole} | found.halves
    for standing in found.whole.ours if found.halves else ():
        for half, ranking in rankings.items():
            if one := ranking.same_entry(standing):
                place = f"{ranking.place_alone(one)} of {len(ranking.published) + 1}"
                rows.append([_name(one), half, str(len(ranking.sets)), fixed(one.elo, 0), _interval(one), place])
    header = ["Method", "Half", "Sets", "Elo", "95% interval", "Place among the published"]
    if rows:
        yield Table("arena-halves", "By half", words("halves"), header, rows, 2).without_blank_columns()


def whole_table(findings: Findings) -> Iterator[Table]:
    found, rows = placings(findings.study), []
    for one in found.whole.standings:
        on_halves = [ranking.same_entry(one) for ranking in found.halves.values()]
        row: list[str] = [str(one.rank), _name(one), _source(found, one), one.tuning, fixed(one.elo, 0), _interval(one)]
        row += [fixed(other.elo, 0) if other else "" for other in on_halves]
        rows.append([*row, str(one.n_filled or ""), _seconds(one)])
    header = ["Place", "Entry", "Source", "Tuning", "Elo", "95% interval"]
    header += [*(f"Elo, {half} half" for half in found.halves), "Sets filled in", "Seconds"]
    yield Table("arena", "The whole board", words("whole", found), header, rows, 4).without_blank_columns()


def by_set_table(findings: Findings) -> Iterator[Table]:
    study, found, rows = findings.study, placings(findings.study), []
    board, methods = found.board, [one.method for one in found.whole.ours if one.method]
    for name, theirs in zip(found.whole.sets, published_errors(board, found.whole.sets), strict=True):
        n_classes = len(study.datasets[name].classes)
        metric = "RMSE" if not n_classes else "1 - AUC" if n_classes == 2 else "log loss"
        row = [dataset_name(study, name), board.halves[name], metric]
        for method in methods:
            error = error_on(study, name, method)
            place = 1 + np.count_nonzero(theirs < error)
            row.append(f"{number(error, 4)} ({place})" if math.isfinite(error) else "filled in")
        figures = np.nanmin(theirs), np.nanmedian(theirs), board.entries[board.anchor].errors[name]
        rows.append([*row, *(number(figure, 4) for figure in figures)])
    header = ["Data set", "Half", "Error", *(_name(one) for one in found.whole.ours)]
    header += ["Best published", "Median published", f"{board.anchor}, published"]
    yield Table("arena-sets", "Errors by set", words("by_set", found), header, rows, 3)
