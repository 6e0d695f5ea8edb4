"""What commit 7007bd7 stored opens whole, and its models predict as they did."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from esl11bench import Distortion, NetPrior, load_results
from tests.released import record_format_2 as recorded

RELEASE = Path(__file__).with_name("7007bd7")
EXAMPLES = Path(__file__).parents[2] / "datasets" / "examples"
MODELS = json.loads((RELEASE / "models.json").read_text())
SAMPLED = [name for name in MODELS if name.startswith(("classifier", "regressor"))]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def unpickled(name):
    model = pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())
    return model, recorded.data(MODELS[name]["data"], MODELS[name]["n_classes"])


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_predicts_as_it_did_and_can_be_saved_again(name):
    model, (_, _, X, y) = unpickled(name)
    for copy in model, pickle.loads(pickle.dumps(model)):
        said = recorded.outputs(copy, X, y)
        for key, expected in MODELS[name]["outputs"].items():
            np.testing.assert_allclose(said[key], expected, rtol=2e-4, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("name", [name for name in SAMPLED if not name.endswith(("thinned", "searched"))])
def test_a_pickled_chain_goes_on_and_can_be_fitted_again(name):
    model, (X, y, new_X, _) = unpickled(name)
    draw = getattr(model, "predict_proba_draws", None) or model.predict_draws
    before = draw(new_X)
    model.sample_more(3)
    np.testing.assert_allclose(draw(new_X)[:, :-3], before, atol=1e-5)
    assert np.isfinite(model.loo().elpd)
    assert len(model.thin(4).predict(new_X)) == len(model.fit(X, y).predict(new_X))


def test_settings_that_were_pickled_alone():
    regressor, distortion = pickle.loads((RELEASE / "unfitted.pickle").read_bytes())
    assert regressor.get_params()["prior"] == NetPrior(ridge=False, calibrated=False)
    assert distortion == Distortion(rotation=5)


def test_its_results_open_with_their_scores_and_ranks():
    results = load_results(RELEASE / "results")
    for name, left_out in ("scores", []), ("ranks", ["mean_seconds", "se_seconds"]):
        written = pd.read_csv(RELEASE / "results" / f"{name}.csv").drop(columns=left_out)
        ours = pd.read_csv(io.StringIO(getattr(results, name).to_csv()))
        pd.testing.assert_frame_equal(ours[list(written)], written)


def test_its_study_file_runs_again_into_its_results(project):
    shutil.copy(RELEASE / "study.toml", project.folder)
    shutil.copy(EXAMPLES / "seedlings.csv", project.folder)
    out = shutil.copytree(RELEASE / "results", project.folder / "out")
    project.run("run", "study.toml", "--out", "out", "--jobs", 1)
    cell = ["features", "method", "split", "train_size"]
    released, current = (
        pd.read_csv(folder / "scores.csv").set_index(cell).sort_index() for folder in (RELEASE / "results", out)
    )
    sizes = ["dataset", "status", "n_train", "n_test"]
    pd.testing.assert_frame_equal(current[sizes], released[sizes])
    scores = released.xs(("all", "ridge"))[["error", "ber"]]
    pd.testing.assert_frame_equal(current.xs(("all", "ridge"))[["error", "ber"]], scores)
