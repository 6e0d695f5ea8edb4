"""Programs written against release 0.1.0 keep working. Its records must never be made again."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from esl11bench.harness.study.spec import PRESETS, builtin_specs
from tests.released import surface

RELEASE = Path(__file__).with_name("0.1.0")
CALLS, COMMANDS, NAMES, MODELS = (
    json.loads((RELEASE / f"{part}.json").read_text()) for part in ("calls", "commands", "names", "models")
)
# The only defaults that have changed: the Bayesian nets choose these for themselves, and take every released value.
NOW_AUTOMATIC = {
    "BayesianNetClassifier": ["hidden_layer_sizes", "n_warmup"],
    "BayesianNetRegressor": ["hidden_layer_sizes", "n_warmup"],
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_accepts_the_same_calls(released, current):
    by_name = {name: (kind, default) for name, kind, default in current}
    for position, (name, kind, default) in enumerate(released):
        assert name in by_name, f"{name} is gone"
        assert default is None or by_name[name][1] == default, f"the default of {name} changed"
        if kind == "POSITIONAL_OR_KEYWORD":
            assert current[position][:2] == [name, kind], f"{name} moved"
    for name, kind, default in current:
        is_new = name not in [old[0] for old in released]
        assert not is_new or default is not None or kind.startswith("VAR"), f"{name} is new and required"


@pytest.mark.parametrize("address", CALLS)
def test_names_arguments_and_positions(address):
    released, current = CALLS[address], surface.locate(address)
    automatic = NOW_AUTOMATIC.get(address.partition(":")[2], [])
    expected = [
        [name, kind, repr("auto") if name in automatic else default] for name, kind, default in released["parameters"]
    ]
    assert_accepts_the_same_calls(expected, surface.describe(current)["parameters"])
    for name, parameters in released["methods"].items():
        assert_accepts_the_same_calls(parameters, surface.parameters(getattr(current, name)))
    assert set(released["attributes"]) <= set(dir(current))


@pytest.mark.parametrize("words", COMMANDS)
def test_commands_and_flags(words):
    current = surface.commands()[words]
    assert set(COMMANDS[words]["flags"]) <= set(current["flags"])
    assert COMMANDS[words]["arguments"] == current["arguments"]


def test_presets_and_methods():
    assert set(NAMES["presets"]) <= set(PRESETS)
    assert set(NAMES["methods"]) <= set(builtin_specs())


@pytest.mark.parametrize("name", MODELS)
def test_fitted_attributes(name):
    model = surface.fitted(name)
    assert set(MODELS[name]["attributes"]) <= set(surface.fitted_attributes(model))
    if MODELS[name]["diagnostics"]:
        assert isinstance(model.diagnostics_, dict)
        assert set(MODELS[name]["diagnostics"]) <= set(model.diagnostics_)


def unpickled(name):
    return pickle.loads((RELEASE / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_predicts_as_it_did_and_can_be_saved_and_fitted_again(name):
    model = unpickled(name)
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert set(MODELS[name]["attributes"]) <= set(surface.fitted_attributes(copy))
        said = surface.outputs(copy, name)
        for key, expected in MODELS[name]["outputs"].items():
            np.testing.assert_allclose(said[key], expected, rtol=1e-4, atol=1e-5, err_msg=key)
    assert surface.outputs(model.fit(*surface.training_data(name)), name).keys() >= MODELS[name]["outputs"].keys()


@pytest.mark.parametrize("name", [name for name in MODELS if name.startswith("bayesian")])
def test_a_pickled_chain_goes_on(name):
    model, (X, _) = unpickled(name), surface.training_data(name)
    draw = getattr(model, "predict_proba_draws", None) or model.predict_draws
    before = draw(X)
    model.sample_more(3)
    after = draw(X)
    assert after.shape[1] == before.shape[1] + 3
    np.testing.assert_allclose(after[:, :-3], before, atol=1e-5)


def test_a_pickled_descent_goes_on():
    model = unpickled("neural-classifier")
    assert model.partial_fit(*surface.training_data("neural-classifier")).n_epochs_ == 4
