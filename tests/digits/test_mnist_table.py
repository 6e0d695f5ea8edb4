"""The table's 69 rows, the preset that defines their methods, and the exhibit that lists them."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from esl11bench.harness.report.exhibits.mnist_table import mnist_rows
from esl11bench.harness.study.building import build, parameters
from esl11bench.harness.study.methods import choose_methods
from esl11bench.harness.study.spec import read_study
from tests.study.studies import study_of

STUDY, _ = read_study("mnist-full")
DIGITS = load_digits()
ROWS = np.flatnonzero(np.isin(DIGITS.target, [0, 3, 7]))[:90]
IMAGES = np.pad(np.kron(DIGITS.images[ROWS], np.ones((3, 3))), ((0, 0), (2, 2), (2, 2))).reshape(-1, 784)
IMAGES = (15 * IMAGES).astype(np.uint8)
LABELS = np.searchsorted([0, 3, 7], DIGITS.target[ROWS])
# What counts rounds, members or centres is cut down, as is the decay, to suit 60 images.
# Architectures and distances stay as they are.
MOST = {
    "max_epochs": 8, "batch_size": 12, "pretraining_epochs": 1, "n_steps": 1, "n_estimators": 10, "max_iter": 10,
    "n_each": 1, "n_modules": 2, "max_passes": 1, "n_patches": 20, "per_class": 2, "n_vectors": 10,
    "weight_decay": 0.1, "n_components": 10,
}  # fmt: skip


def test_there_are_69_rows_each_with_its_own_method():
    rows = mnist_rows()
    assert len(rows) == len({row.method for row in rows}) == 69
    assert all(row.system and 0 < float(row.error) <= 12 and float(row.minutes) > 0 for row in rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [row.method for row in mnist_rows()])
def test_a_rows_method_learns_to_read_three_digits(name):
    [method] = choose_methods(STUDY.model_copy(update={"methods": [name]}), [], "classification")
    model = build(method, {}, seed=0)
    for key, value in parameters(model).items():
        most = MOST.get(key.rpartition("__")[2])
        if most and isinstance(value, int | float) and value > most:
            model.set_params(**{key: most})
    assert model.fit(IMAGES[:60], LABELS[:60]).score(IMAGES[60:], LABELS[60:]) >= 0.8  # guessing gets a third


def test_a_committee_takes_its_nets_settings_beside_its_own():
    [method] = choose_methods(STUDY.model_copy(update={"methods": ["committee-35"]}), [], "classification")
    committee = build(method, {"max_epochs": 5, "widths": [12]}, seed=3)
    assert (committee.net.max_epochs, committee.widths, committee.n_each, committee.random_state) == (5, [12], 5, 3)


def test_a_plain_run_has_every_row_but_the_costly():
    assert {row.method for row in mnist_rows() if float(row.minutes) < 10} == set(STUDY.methods) - {"committee"}


@pytest.mark.parametrize("name", ["tangent-distance", "image-distortion", "virtual-svm"])
def test_the_built_in_methods_read_digits_of_another_size(name):
    X, y = load_digits(return_X_y=True)
    X = np.kron(X[:230].reshape(-1, 8, 8), np.ones((2, 2))).reshape(-1, 256) / 8 - 1  # as in `zip`
    [method] = choose_methods(study_of({"methods": [name]}), [], "classification")
    assert build(method, {}, seed=0).fit(X[:200], y[:200]).score(X[200:], y[200:230]) >= 0.9


def test_the_manual_has_the_same_rows():
    page = (Path(__file__).parents[2] / "docs" / "digits.md").read_text("utf-8")
    listed = re.findall(r"(?m)^\| ([^|]+) \| `([\w-]+)` \| ([\d.]+) \|", page)
    assert listed == [(row.system, row.method, row.error) for row in mnist_rows()]
