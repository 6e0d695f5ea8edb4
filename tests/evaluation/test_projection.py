"""The feature set `pca`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.naive_bayes import GaussianNB

import esl11bench
from esl11bench import InputError, load_results
from esl11bench.harness.report.protocol import caveats, protocol_text
from esl11bench.harness.results.merging import merged
from tests.evaluation.inline import compare

RNG = np.random.default_rng(0)
Y = np.arange(60) % 2
X = RNG.normal(size=(60, 8)) + 2 * Y[:, None]
TRAIN, TEST = np.arange(20, 60), np.arange(15)
SEEN = []


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        SEEN[:] = [X]
        return self

    def predict(self, X):
        SEEN.append(X)
        return np.zeros(len(X))


def on_components(data, sees_test_rows=False, **options):
    selection = {"pca": {"k": 3, "scaling": "standard"}, "pca_sees_test_rows": sees_test_rows}
    options = {"estimators": Spy(), "features": "pca", "cv": [(TRAIN, TEST)]} | options
    return compare(data, Y, settings={"selection": selection}, **options)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("sees_test_rows", [False, True])
def test_components_come_from_the_rows_that_were_allowed(sees_test_rows, storage):
    results = on_components(storage(X), sees_test_rows)
    allowed = X[np.r_[TRAIN, TEST] if sees_test_rows else TRAIN]
    expected = PCA(3).fit(allowed / allowed.std(0)).transform(X / allowed.std(0))
    np.testing.assert_allclose(SEEN[0], expected[TRAIN], atol=1e-5)
    np.testing.assert_allclose(SEEN[1], expected[TEST], atol=1e-5)
    assert results.scores.n_features.tolist() == [3]
    for text in protocol_text(results.study), " ".join(caveats(results.study)):
        assert ("saw the inputs of the test rows" in text) == sees_test_rows


def test_a_table_with_levels_and_blanks_gives_a_frame_of_components():
    table = pd.DataFrame({"size": np.where(X[:, 0] > 2, np.nan, X[:, 1]), "kind": pd.Categorical(list("abc") * 20)})
    on_components(table, inputs="frame", features="screened,pca")
    assert SEEN[0].columns.tolist() == ["pc1", "pc2", "pc3"] and SEEN[0].notna().all(axis=None)


def test_seeing_test_rows_changes_only_the_keys_of_pca_and_forbids_a_merge():
    blind, seeing = (on_components(X, sees, features="all,screened,pca").study for sees in (False, True))
    changed = set(blind.manifest.cells + blind.manifest.selections) ^ set(
        seeing.manifest.cells + seeing.manifest.selections
    )
    assert [entry.identity.features for entry in changed] == ["pca"] * 4
    with pytest.raises(InputError, match="only one saw the test rows"):
        merged({"blind": blind, "seeing": seeing})
    assert merged({"plain": on_components(X, features="all").study, "seeing": seeing}).manifest.pca_sees_test_rows


@pytest.mark.long
def test_a_new_method_takes_the_stored_components(tmp_path):
    options = {"features": "pca", "methods": [], "folds": 2, "out": tmp_path / "out", "jobs": 1, "verbose": False}
    first = esl11bench.compare(X, Y, estimators={"a": GaussianNB()}, **options)
    esl11bench.compare(X, Y, estimators={"a": GaussianNB(), "b": GaussianNB()}, **options)
    second = load_results(tmp_path / "out")
    assert [found.finished for found in second.study.selections.values()] == [
        found.finished for found in first.study.selections.values()
    ]
    errors = second.scores.groupby("method").error.mean()
    assert errors["a"] == errors["b"] < 0.1
