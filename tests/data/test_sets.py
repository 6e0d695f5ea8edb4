import numpy as np
import pytest
from scipy import sparse

from esl11bench import InputError, add_probes, load_dataset
from esl11bench.harness.data.load import OFFLINE
from esl11bench.harness.data.nips import read_part


@pytest.mark.parametrize(
    ("name", "train", "n_test"),
    [
        ("arcene", (100, 10_000), 100),
        ("dexter", (300, 20_000), 300),
        ("dorothea", (800, 100_000), 350),
        ("madelon", (2000, 500), 600),
        ("gisette-valid", (700, 5000), 300),
        ("zip", (7291, 256), 2007),
        ("zip-shifted", (320, 256), 160),
        ("mnist", (60_000, 784), 10_000),
    ],
)
def test_published_sets_have_their_published_shapes(data_dir, name, train, n_test):
    data = load_dataset(name, data_dir)
    assert (data.X_train.shape, len(data.y_test)) == (train, n_test)
    assert sparse.issparse(data.X) == (name in ("dexter", "dorothea"))


def test_gisette_goes_under_its_own_name_only_when_whole(data_dir):
    data = load_dataset("gisette", data_dir)
    assert (data.name, len(data.y)) in [("gisette", 7000), ("gisette-valid", 1000)]


def test_madelons_real_features_are_the_correlated_ones(data_dir):
    data = load_dataset("madelon", data_dir)
    strongest = np.abs(np.corrcoef(data.X.T) - np.eye(500)).max(1)
    assert strongest[~data.is_probe].min() > 0.6 > 0.2 > strongest[data.is_probe].max()


@pytest.mark.parametrize(
    ("kind", "rows", "total"),
    [
        ("non-sparse", "0 2 0 \n5 0 1 \n", 8),
        ("sparse-integer", "2:2 \n1:5 3:1 \n", 8),
        ("sparse-binary", "2 \n1 3 \n", 3),
    ],
)
def test_the_three_challenge_formats_are_held_to_their_sums(tmp_path, kind, rows, total):
    def write(total):
        (tmp_path / "toy.param").write_text(f"Data type: {kind}\nNumber of features: 3\nTrain\t1\t1\t2\t{total}.00\n")

    (tmp_path / "toy_train.data").write_text(rows)
    (tmp_path / "toy_train.labels").write_text("1\n-1\n")
    write(total)
    X, _ = read_part(tmp_path, "toy", "train")
    assert sparse.csr_array(X).toarray().tolist() == np.minimum([[0, 2, 0], [5, 0, 1]], 1 if total == 3 else 9).tolist()
    write(total + 1)
    with pytest.raises(InputError, match=r"toy_train\.data disagrees"):
        read_part(tmp_path, "toy", "train")


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_probes_are_real_columns_shuffled(form):
    X = np.arange(60).reshape(20, 3) * (np.arange(20) % 2)[:, None]
    wider, is_probe = add_probes(form(X), 5, 0)
    columns = sparse.csr_array(wider).toarray().T
    assert sorted(columns[~is_probe].tolist()) == sorted(X.T.tolist())
    assert all(
        sorted(probe) in np.sort(X.T).tolist() and probe.tolist() not in X.T.tolist() for probe in columns[is_probe]
    )


@pytest.mark.parametrize("name", [name for name in OFFLINE if name != "large-generated"])
def test_generated_sets_follow_their_seed_and_say_what_they_are(name):
    first, again, other = (load_dataset(name, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first.X, again.X) and not np.array_equal(first.X, other.X) and first.notes


def test_simulations_have_the_books_noise(tmp_path):
    assert load_dataset("sigmoids").truth["bayes_error"] == pytest.approx(0.0816, abs=0.001)
    assert load_dataset("mixture", tmp_path).name == "mixture-generated"


def test_the_mixture_has_the_books_bayes_error(data_dir):
    assert load_dataset("mixture", data_dir).truth["bayes_error"] == pytest.approx(0.21, abs=0.012)
