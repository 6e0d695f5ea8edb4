"""The figures of what a study kept of its models, from made-up arrays."""

import matplotlib
import numpy as np
import pytest

from esl11bench.harness.report.analysis import Findings
from esl11bench.harness.report.exhibits import digits, models, simulations
from esl11bench.harness.report.page import Page
from esl11bench.harness.results.manifest import Entry
from esl11bench.harness.results.records import Identity, NetworkSummary, Selection, Targets
from tests.report.made_up import CLASSES, changed, only, with_mistakes

RNG = np.random.default_rng(0)
GRID = np.stack(np.meshgrid(np.linspace(-1, 1, 5), np.linspace(-1, 1, 5)), -1)
EXTRAS = {
    "epoch_accuracy": np.array([0.5, 0.75]),
    "filters": RNG.normal(size=(3, 3, 3)),
    "mistakes": RNG.random((2, 4, 4)),
    "grid": (GRID[..., 0] + 1) / 2,
    "weights_0": RNG.normal(size=(3, 2)),
    "weights_1": RNG.normal(size=(3, 1)),
    "directions": np.array([[0.6, 0.8]]),
    "ridges": np.array([[[0, 1, 2], [0, 1, 4]]]),
}


@pytest.fixture(scope="module")
def study():
    network = NetworkSummary(links=40, weights=12, shapes=[[1, 4, 4], [2, 2, 2]], layers=[("SharedWeight", 3)])
    study = with_mistakes({"small": [4], "large": [2]}, folds=2, extras=EXTRAS, network=network)
    for size, about in enumerate(study.manifest.methods.values(), 1):
        about.family, about.swept = "net", {"hidden_layer_sizes": size}
    truth = {
        "bayes_error": np.array(0.005),
        "grid": GRID,
        "grid_probability": (GRID[..., 1] + 1) / 2,
        "points": RNG.uniform(-1, 1, (6, 2)),
        "point_classes": np.arange(6) % 2,
    }
    study.records[study.datasets["set0"].file] = Targets(CLASSES, truth=truth)
    arrays = {"columns": [1], "offered": [0, 1], "relevances": [0.1, 2.0], "names": ["noise", "signal"]}
    study.records["selections/0.npz"] = Selection(**{name: np.array(values) for name, values in arrays.items()})
    return changed(study, selections=[Entry(Identity("set0", "ard", "", 0), "selections/0.npz")])


@pytest.mark.parametrize(
    ("exhibit", "name", "title"),
    [
        (digits.epochs_figure, "epochs", "set0"),
        (digits.architectures_figure, "architectures", "small, large: 40 links, 12 weights"),
        (digits.filters_figure, "filters", "small"),
        (digits.mistakes_figure, "mistakes", "wrong of 100"),
        (simulations.sweeps_figure, "sweeps", "net"),
        (simulations.boundaries_figure, "boundaries", "small\ntest error"),
        (simulations.weights_figure, "weights", "small: into hidden units"),
        (simulations.ridges_figure, "ridges", "small"),
        (models.relevance_figures, "relevances", "1 of 2 kept"),
    ],
)
def test_each_is_drawn_from_what_was_kept(study, exhibit, name, title):
    picture = only(exhibit, study)
    first = picture.figure.axes[0]
    assert picture.name == name and picture.caption and title in first.get_title() + first.get_title("left")


def test_calibration_is_drawn_from_the_kept_probabilities(study):
    picture = only(models.calibration_figures, study)
    assert picture.name == "calibration-all" and picture.caption and b">set0<" in picture.files()["svg"]


def test_a_report_leaves_the_callers_matplotlib_settings_alone(study):
    with matplotlib.rc_context({"font.size": 31}):
        page = Page(study)
        page.add_section("Models", digits.epochs_figure(Findings(study)))
        assert matplotlib.rcParams["font.size"] == 31
    plain = Page(study)
    plain.add_section("Models", digits.epochs_figure(Findings(study)))
    assert page.files == plain.files and b"esl11bench" in page.files["figures/epochs.pdf"]


def test_medians_stand_above_the_bayes_error_and_a_second_table_of_one_name_is_numbered(study):
    table, page = only(simulations.median_table, study), Page(study)
    assert table.rows == [["small", "2.00"], ["large", "1.00"], ["(the Bayes error itself)", "0.500"]]
    page.add_section("Results", [table, table])
    assert (
        r"\label{tab:medians-2}" in page.files["tables/medians-2.tex"].decode() and "tables/medians.csv" in page.files
    )
