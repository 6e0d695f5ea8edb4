"""What a report says, and the files that hold it."""

import csv
import html.parser
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esl11bench.harness.console import plain_console
from esl11bench.harness.report import build
from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.api import make_report
from esl11bench.harness.report.drawing import Picture
from esl11bench.harness.report.exhibits import curves, published, ranking_figures, scores
from esl11bench.harness.report.exhibits.models import reliability
from esl11bench.harness.report.focus import Focus
from esl11bench.harness.report.latex import to_latex
from esl11bench.harness.report.page import report_files
from esl11bench.harness.report.protocol import TEMPLATES, caveats, paragraphs
from esl11bench.harness.report.table import Table
from esl11bench.harness.results.manifest import Published
from esl11bench.harness.results.merging import narrowed, ranked_by
from esl11bench.harness.results.records import Identity
from esl11bench.harness.results.store import open_store
from esl11bench.harness.results.stored import Results
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.metrics import METRICS
from tests.project import COMMAND
from tests.report.made_up import changed, only, read_off, saved, with_mistakes, with_noise

HOSTILE = ["<script>alert(1)</script>", "a_b&c%", "$x^$", "[red]", "../x", "=1+1", '\\end{table}|"é中λ--*', "\x1b[31m"]


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


def conclusion(findings):
    return paragraphs("conclusion", "conclusion", findings, [])


def statement(analysis, method):
    return " ".join(paragraphs("conclusion", "statement", Focus(analysis, method)))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    mistakes = {name: [5 + 9 * n, 7 + 8 * n] for n, name in enumerate(HOSTILE)} | {"[red]": ["error", "timeout"]}
    text = "=</pre><script>"
    study = with_mistakes(mistakes, HOSTILE[4:6], folds=2, sizes=[50], message=text, traceback=text, warnings=[text])
    study.manifest.methods["a_b&c%"].label = "@Ours_" + "W" * 70
    folder = saved(changed(study, focus="$x^$", name=text), tmp_path_factory.mktemp("hostile") / "out")
    make_report(folder)
    return folder


def test_users_names_stay_text(hostile):
    page = Tags((hostile / "report.html").read_text())
    assert page.tags.count("script") == 1 and (TEMPLATES / "page.js").read_text() in page.text
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert all(name in page.text for name in [HOSTILE[0], "@Ours_W", *HOSTILE[2:-1]])
    assert page.text.index("Leaderboard") < page.text.index("Conclusion") < page.text.index("Rank and time")
    assert [path.name for path in hostile.parent.iterdir()] == ["out"]
    for path in hostile.rglob("*.csv"):
        rows = csv.reader(path.read_text().splitlines(True))
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
    for path in hostile.rglob("*.md"):
        lines = [line for line in path.read_text().splitlines() if line.startswith("|")]
        assert len({line.replace("\\\\", "").replace("\\|", "").count("|") for line in lines}) == 1
        assert "<" not in path.read_text()
    for path in hostile.rglob("*.svg"):
        assert not any("script" in element.tag for element in ElementTree.parse(path).iter())


def test_figures_fit_a_column(hostile):
    widths = {
        path.stem: float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", path.read_bytes())[1])
        for path in hostile.glob("figures/*.pdf")
    }
    assert {"learning-curve", "errors", "error-against-time"} < set(widths) and max(widths.values()) < 228


def test_report_rebuilds_the_same_bytes_without_numba(hostile, tmp_path):
    derived = shutil.ignore_patterns("tables", "figures", "*.csv", "*.html")
    copy = shutil.copytree(hostile, tmp_path / "copy", ignore=derived)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "report", copy]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "[red]" in done.stdout and "against each rival" in done.stdout and "\x1b" not in done.stdout
    assert " numba" not in done.stderr and "xgboost" not in done.stderr
    for path in hostile.rglob("*.*"):
        assert path.is_dir() or (copy / path.relative_to(hostile)).read_bytes() == path.read_bytes(), path


def test_a_report_is_written_again_only_if_anything_changed(hostile, tmp_path, monkeypatch):
    copy, written = shutil.copytree(hostile, tmp_path / "copy"), []
    monkeypatch.setattr(build, "write_report", lambda *_: written.append(True))
    study = StoredStudy.read(copy)

    def is_rewritten(study):
        written.clear()
        with open_store(copy) as store:
            build.refresh_report(study, store, plain_console(quiet=True))
        return bool(written)

    assert not is_rewritten(study) and is_rewritten(changed(study, metric="ber"))
    again = StoredStudy.read(copy)
    next(iter(again.cells.values())).finished = "later"
    assert is_rewritten(again)
    (copy / "ranks.csv").write_text("edited")
    assert is_rewritten(study)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("option", ["onecolumn", "twocolumn"])
def test_the_latex_compiles_and_fits_the_page(hostile, tmp_path, option):
    mistakes = {f"method-number-{m}": list(range(20 + m, 70 + m)) for m in range(9)}
    large = only(scores.paper_table, with_mistakes(mistakes, folds=2))
    tables = [path.read_text() for path in hostile.glob("tables/*.tex") if "statement" not in path.name]
    wordy = Table("wordy", "Words", "", ["A", "B", "W" * 90], [["W" * 3000, "é中 " * 500, "-1.5e+200"]] * 9, 2)
    body = r"\clearpage".join([*tables, to_latex(large), to_latex(wordy)])
    words = (hostile / "tables" / "focus-statement.tex").read_text()
    preamble = rf"\documentclass[{option}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}{body}\setbox0\hbox{{{words}}}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL, errors="replace")
    assert done.returncode == 0 and "toprule" in body, done.stdout[-1500:]
    assert not re.findall(r"Overfull.*|Float too large.*|multiply defined", done.stdout)


@settings(max_examples=25)
@given(st.integers(1, 90), st.integers(0, 30), st.integers(0, 1))
def test_a_table_continued_in_further_floats_has_each_cell_once(n_rows, n_columns, n_closing):
    rows = [[f"row{row}", *(f"{row}.{column}" for column in range(n_columns))] for row in range(n_rows)]
    written = to_latex(Table("t", "Title", "Caption.", ["Name", *["Heading"] * n_columns], rows, 1, n_closing))
    lines = [line.removesuffix(r" \\").split(" & ") for line in written.splitlines() if line.startswith("row")]
    assert sorted((line[0], cell) for line in lines for cell in line[1:]) == sorted(
        (row[0], cell) for row in rows for cell in row[1:]
    )
    labels = re.findall(r"\\label.*", written)
    assert {line[0] for line in lines} == {row[0] for row in rows} and len(labels) == len(set(labels))


def test_the_paper_table_has_means_spreads_and_marks():
    study = with_mistakes({"far": [90], "near": [21], "best": [20], "twin": [20]}, folds=5)
    table, errors = only(scores.paper_table, study), Results(study).scores.query("method == 'best'").error
    assert table.rows[0] == ["best", f"{100 * errors.mean():.2f} \N{PLUS-MINUS SIGN} {100 * errors.std():.2f}"]
    marks = {name: cell.mark for name, cell in table.rows if cell.mark}
    assert marks == {"best": "best", "twin": "best", "near": "close"}
    assert r"best & \textbf{10.00 $\pm$" in to_latex(table) and r"near & \underline{10.50" in to_latex(table)


@pytest.mark.parametrize(
    ("mistakes", "phrases"),
    [
        ({"a": [5, 5, 5], "b": [5, 5, 5]}, ["All methods tie"]),
        ({"a": [5, 5, 5]}, ["only method"]),
        ({"a": ["error"] * 2, "b": ["crashed"] * 2}, ["No data set has scores", "failed in 4 cells"]),
        ({"a": [1, "timeout"], "b": [2, 2]}, ["a timed out in 1 cell"]),
        ({"a": [5], "b": [6], "c": [60]}, ["a has the best", "clearly better than c", "apart from b", "be tested"]),
        ({"a": [5, 5, 5], "b": [6, 6, 6]}, ["cannot be tested on 3 sets", "needs 6 sets"]),
        (
            {name: [n] * 5 for n, name in enumerate("abcde")},
            ["more than chance", "a from d", "needs 9 sets", "same whichever"],
        ),
        ({"a": [1, 1, 9], "b": [2, 2, 2]}, ["left out: set0 and set1"]),
    ],
)
def test_conclusions_say_what_can_be_said(mistakes, phrases):
    said = " ".join(conclusion(Findings(with_mistakes(mistakes))))
    assert all(phrase in said for phrase in phrases) and "nan" not in said, said


def unfinished(study, keep):
    return StoredStudy(study.manifest, {file: record for file, record in study.records.items() if keep(record)})


@pytest.mark.parametrize(
    ("study", "said"),
    [
        (with_mistakes({"a": [5]}), "a is the only method with a score"),
        (with_mistakes({"a": [0, 0, 0]}), "a is the only method to be ranked"),
        (with_mistakes({"a": ["error"], "b": ["timeout"]}), "No method has a score on set0"),
        (with_mistakes({"a": ["error"] * 3, "b": ["crashed"] * 3}), "No data set has scores"),
        (changed(with_noise({"a": (1, None), "b": (2, None)}, n_sets=2), metric="nll"), "for giving no negative"),
        (
            unfinished(with_mistakes({"a": [1, 2], "b": [3, 4]}), lambda record: not hasattr(record, "identity")),
            "4 cells",
        ),
        (
            unfinished(
                with_mistakes({"a": [1, 2], "b": [3, 4]}),
                lambda record: "set1 / all / b" not in str(getattr(record, "identity", "")),
            ),
            "The ranks leave out set1",
        ),
    ],
)
def test_a_study_with_little_to_show_still_has_its_page(study, said, monkeypatch):
    monkeypatch.setattr(Picture, "files", lambda picture: {"svg": b"<svg/>"})  # saving figures takes most of the time
    text = Tags(
        report_files(changed(study, focus="a" if len(study.methods) > 1 else None))["report.html"].decode()
    ).text
    assert said in text and "Leaderboard" in text and not re.search(r"\bnan\b", text)


def test_focus_counts_sets_and_corrects_over_the_rivals():
    ours = np.arange(20, 28)
    mistakes = {
        "ours": ours,
        "weak": ours + 9,
        "strong": ours - 9,
        "even": ours + np.array([0, 0, 1, 2, 3, -1, -2, -4]),
    }
    [analysis] = Findings(with_mistakes(mistakes)).analyses
    found = {one.rival: (*one[1:4], one.corrected, one.verdict) for one in Focus(analysis, "ours").overall}
    assert found == {
        "weak": (8, 0, 0, 3 * 2 / 2**8, "better"),
        "strong": (0, 0, 8, 3 * 2 / 2**8, "worse"),
        "even": (3, 2, 3, 1, "not shown"),
    }
    said = statement(analysis, "ours")
    assert "better than weak (p = 0.023)" in said and "worse than strong" in said and "shown from even" in said


@pytest.mark.parametrize(
    ("mistakes", "said", "unsaid"),
    [
        ({"a": [5] * 3, "b": [6] * 3}, "On fewer than 6 sets no outcome could show one", "better"),
        ({"a": [5] * 3, "b": [6, 90, 6]}, "significantly better than b on set1.", "a is significantly"),
        ({"a": [5], "b": [90]}, "a is significantly better than b", "Across"),
        ({"a": [5], "b": [6]}, "does not show that they are equal", "better"),
        ({"a": [5], "b": ["error"]}, "cannot be tested against b", "better"),
        ({"a": [5] * 6, "b": ["timeout"] * 6}, "timed out counts as a loss", "worse"),
    ],
)
def test_focus_claims_no_more_than_is_shown(mistakes, said, unsaid):
    words = statement(Findings(with_mistakes(mistakes, folds=5)).analyses[0], "a")
    assert said in words and unsaid not in words, words


def test_ranks_put_a_failure_last_and_ignore_the_order_of_methods():
    mistakes = {"a": [1, "error", 1], "b": [2, 2, 1], "c": [3, 3, 3]}
    study = with_mistakes(mistakes)
    ranks = Results(study).ranks
    assert dict(zip(ranks.method, 3 * ranks.mean_rank, strict=True)) == pytest.approx({"b": 4.5, "a": 5.5, "c": 8})
    assert [row[0] for row in only(scores.rank_table, study).rows] == ["b", "a *", "c"]
    pd.testing.assert_frame_equal(Results(with_mistakes(dict(reversed(mistakes.items())))).ranks, ranks)


@pytest.mark.parametrize(
    ("metric", "order"),
    [("nll", ["honest", "vague", "sure"]), ("coverage", ["honest", "vague", "sure"]), ("crps", ["honest"])],
)
def test_a_method_without_a_distribution_is_not_ranked_last_for_it(metric, order):
    study = with_noise({"point": (0.1, None), "sure": (1, 0.3), "honest": (1, 1), "vague": (1, 4)}, n_sets=2)
    study = ranked_by(study, METRICS[metric], is_own=False)
    results = Results(study)
    assert results.scores.query("method == 'point'")[["nll", "crps", "coverage"]].isna().all(axis=None)
    ranks = results.ranks.set_index("method").mean_rank
    assert list(ranks.index[: len(order)]) == order and np.isnan(ranks["point"]) and ranks.max() <= 3
    assert "Left out of the ranking" in conclusion(Findings(study))[-1]


def test_a_split_without_a_score_is_passed_over_only_if_no_method_has_one():
    study = with_mistakes({"a": [1], "b": [30]}, folds=3)
    study.cells[Identity("set0", "all", "a", 0)].probabilities = None
    assert Results(changed(study, metric="auc")).ranks.method.tolist() == ["b", "a"]
    study.cells[Identity("set0", "all", "b", 0)].probabilities = None
    assert Results(changed(study, metric="auc")).ranks.method.tolist() == ["a", "b"]


def test_marks_for_mixed_machines_and_ignored_weights():
    assert "machines" not in only(scores.rank_table, with_mistakes({"a": [1, 2]})).caption
    mixed = with_mistakes({"a": [1, 2]}, machine=lambda cell: cell.dataset)
    assert "2 different machines" in only(scores.rank_table, mixed).caption
    assert Results(mixed).ranks.machines.tolist() == [2]
    weights = np.r_[np.full(10, 19.0), np.ones(190)]
    study = with_mistakes({"a": [5], "b": [10]}, weights=weights, ignored_weights=lambda cell: cell.method == "b")
    assert Results(study).scores[["error", "ignored_weights"]].round(9).to_numpy().tolist() == [[0.25, 0], [0.5, 1]]
    assert [row[0] for row in only(scores.rank_table, study).rows] == ["a", "b \N{DOUBLE DAGGER}"]


def beside_a_reference(calibration):
    mistakes = {"mine": [10, 10, 10], "shipped": [5, 90, 90], "slow": [1, 1, "timeout"]}
    study = with_mistakes(mistakes, folds=5, cpu_seconds=2.0)
    reference = narrowed(study, list(study.datasets), ["shipped", "slow"]).as_reference(1.0).reference
    reference.local_calibration_seconds = calibration
    own = [entry for entry in study.manifest.cells if entry.identity.method == "mine"]
    return study, changed(study, reference=reference, cells=own)


def test_reference_scores_rank_as_their_cells_did(tmp_path):
    whole, study = beside_a_reference(3.0)
    study = StoredStudy.read(saved(study, tmp_path))
    results, columns = Results(study), ["dataset", "method", "split", "status", "error", "auc", "cpu_seconds"]
    assert results.scores.groupby("method").source.first().tolist() == ["run", "reference", "reference"]
    assert set(results.predictions.method) == {"mine"}
    ours, theirs = (
        own.scores[columns].sort_values(columns[:3], ignore_index=True) for own in (results, Results(whole))
    )
    pd.testing.assert_frame_equal(ours, theirs)
    assert results.ranks.mean_rank.tolist() == Results(whole).ranks.mean_rank.tolist()
    assert Findings(study).analyses[0].marks("set2") == {"mine": "best"}
    assert only(scores.paper_table, study).rows[2][1] == "timeout *"
    assert "esl11bench 0 made them on cpu" in caveats(study)[0]


@pytest.mark.parametrize(
    ("calibration", "seconds", "said"), [(3.0, 6.0, "multiplied by 3"), (None, np.nan, "left out")]
)
def test_times_from_another_machine_are_scaled_or_left_out(calibration, seconds, said):
    _, study = beside_a_reference(calibration)
    times = Results(study).ranks.set_index("method").mean_seconds
    np.testing.assert_equal([times["mine"], times["shipped"]], [2, seconds])
    assert said in only(scores.rank_table, study).caption


def test_a_report_from_the_reference_alone_has_published_figures_beside_it(tmp_path):
    study = with_noise({"net": (1, 1), "trees": (2, None)}, n_sets=3, folds=3)
    book = Published(source="a book", scores={"rmse": {"set1": {"PBP": {"value": 3.014, "se": 0.18}}}})
    alone = StoredStudy(changed(study, published=book).as_reference(), {})
    assert make_report(saved(alone, tmp_path)).ranks.method.tolist() == ["net", "trees"]
    assert {"pairwise.pdf", "leaderboard-all.tex", "published-rmse.csv"} < {path.name for path in tmp_path.rglob("*")}
    rmse = Results(study).scores.query("dataset == 'set1' and method == 'trees'").mse ** 0.5
    assert only(published.score_tables, alone).rows[1:] == [
        ["trees", f"{rmse.mean():.2f} \N{PLUS-MINUS SIGN} {rmse.sem():.2f}"],
        ["PBP, published", "3.014 \N{PLUS-MINUS SIGN} 0.18"],
    ]


def test_the_time_figure_weighs_sets_alike():
    mistakes = {"wins-three": [2, 4, 2, 90], "wins-one": [6, 10, 8, 50]}
    seconds = {"wins-three": [1, 1, 1, 16], "wins-one": [3, 3, 3, 3]}
    study = with_mistakes(mistakes, cpu_seconds=lambda cell: seconds[cell.method][int(cell.dataset[-1])])
    np.testing.assert_allclose(read_off(only(ranking_figures.time_figure, study)), [[2, 0.75], [3, 0.25]], rtol=1e-3)


def test_learning_curves_end_at_the_tables_scores():
    study = with_mistakes({"a": [10], "b": [20]}, folds=4, sizes=[25, 100])
    study.cells[Identity("set0", "all", "b", 1, 25)].status = "error"
    lines = only(curves.learning_curve_figures, study).figure.axes[0].lines
    expected = [[[25, 25], [100, 10], [150, 5]], [[25, np.nan], [100, 15], [150, 10]]]
    np.testing.assert_allclose([line.get_xydata() for line in lines], expected)
    assert [row[1] for row in only(scores.mean_tables, study).rows] == ["5.00", "10.00"]


def test_reliability():
    stated = np.repeat([0.1, 0.8], 10)
    truth = np.r_[np.arange(10) < 3, np.arange(10) < 8].astype(int)
    np.testing.assert_allclose(reliability(np.c_[1 - stated, stated], truth, 4), [[0.1, 0.8], [0.3, 0.8]])
    np.testing.assert_allclose(reliability(np.c_[1 - stated, stated], truth, 4, 1.0 + truth)[1], [6 / 13, 16 / 18])
