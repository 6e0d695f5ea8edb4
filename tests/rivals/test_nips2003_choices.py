"""The prior of the NIPS 2003 presets, and the script that chose it."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.defaults import nips2003
from benchmarks.defaults.nips2003 import Fit, Folds, Variant
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.study.building import made
from esl11bench.harness.study.spec import read_study

SHORT = {"hidden_layer_sizes": 2, "n_warmup": 5, "n_draws": 5}


def imbalanced(n_validation_rows):
    rng = np.random.default_rng(0)
    y = (np.arange(300 + n_validation_rows) % 5 == 0).astype(int)
    X = rng.normal(size=(len(y), 6)) + y[:, None]
    X[300:] *= 1000
    return Dataset("toy", X, y, n_train=300)


@pytest.mark.parametrize("preset", ["nips2003", "nips2003-cv"])
def test_the_presets_have_the_settings_that_the_script_measures(preset):
    study, _ = read_study(preset)
    assert made(study.method["bayesian-net"].params) == nips2003.SCREENED["The wider prior"].fit.settings


def test_losses_agree_with_scikit_learn(tmp_path, monkeypatch):
    data = imbalanced(10)
    folds = Folds(data, tmp_path)
    given = np.random.default_rng(1).uniform(0.01, 0.6, 300)
    monkeypatch.setattr(folds, "_probabilities", lambda _, fold: given[folds._splits[fold][1]])
    losses = folds.losses(Variant())
    balanced = given / 0.2 / (given / 0.2 + (1 - given) / 0.8)
    y = data.y_train
    assert losses.errors.mean() == pytest.approx(1 - balanced_accuracy_score(y, given > 0.2))
    weights = compute_sample_weight("balanced", y)
    assert losses.log_losses.mean() == pytest.approx(log_loss(y, balanced, sample_weight=weights))
    at_twice_the_odds = folds.losses(Variant(odds_ratio=2)).errors.mean()
    assert at_twice_the_odds == pytest.approx(1 - balanced_accuracy_score(y, given > 1 / 3))


def test_the_standard_error_is_that_of_a_mean_of_independent_sets():
    rng = np.random.default_rng(0)
    few, many = rng.normal(size=30), rng.normal(1, 3, 200)
    expected = (few.mean() + many.mean()) / 2, np.hypot(stats.sem(few), stats.sem(many)) / 2
    assert nips2003.mean_change([few, many]) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_validation_rows_play_no_part_and_fits_are_kept(tmp_path, monkeypatch):
    variants = {inputs: Variant(Fit(SHORT, inputs)) for inputs in ("screened", "components of all rows")}
    table = nips2003.table([Folds(imbalanced(10), tmp_path / "few")], variants)
    assert nips2003.table([Folds(imbalanced(90), tmp_path / "many")], variants) == table
    monkeypatch.setattr(nips2003, "BayesianNetClassifier", None)
    assert nips2003.table([Folds(imbalanced(10), tmp_path / "few")], variants) == table
