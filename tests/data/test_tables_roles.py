"""Columns of times, folds and weights, and the way back to the source's rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from esl11bench import InputError
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import from_arrays, from_frame
from tests.data.tables import read, saved

rng = np.random.default_rng(0)
DAYS = pd.Timestamp("1999-11-20") + pd.to_timedelta(rng.integers(0, 90, 30), "D")
FRAME = pd.DataFrame(
    {
        "a": rng.normal(size=30),
        "y": [None, *["no", "yes"] * 14, "no"],
        "t": DAYS,
        "fold": np.arange(30) % 3,
        "w": rng.random(30),
    },
    index=[f"case {n}" for n in range(30)],
)
ROLES = {"time": "t", "split": "fold", "weights": "w"}


def ranks(values):
    return pd.Series(values).rank().tolist()


@pytest.mark.parametrize("save", ["to_csv", "to_excel", "to_parquet", None])
def test_roles_follow_their_rows_and_are_not_inputs(save):
    if save:
        data = read(saved(lambda file: getattr(FRAME, save)(file, index=False)), **ROLES).data
    else:
        data = from_frame("", FRAME, ReadOptions(**ROLES)).data
    assert data.feature_names == ("a",) and data.y.tolist() == FRAME.y[1:].tolist()
    assert data.times.tolist() == DAYS[1:].as_unit("us").astype("int64").tolist()
    assert data.folds.tolist() == FRAME.fold[1:].astype(str).tolist()
    np.testing.assert_allclose(data.weights, FRAME.w[1:])
    assert data.source_rows.tolist() == list(range(1, 30)) and data.n_source_rows == 30
    assert data.index.tolist() == (list(range(1, 30)) if save else FRAME.index[1:].tolist())


@pytest.mark.parametrize("X", [FRAME[["a"]], np.eye(30), sparse.eye_array(30)], ids=type)
def test_roles_as_arrays(X):
    by_role = {"target": FRAME.y, "time": DAYS, "split": list("ab" * 15), "weights": range(30)}
    data = from_arrays("", X, by_role, ReadOptions()).data
    assert ranks(data.times) == ranks(DAYS[1:]) and "".join(data.folds) == ("ab" * 15)[1:]
    assert data.weights.tolist() == list(range(1, 30)) and data.index.equals(FRAME.index[1:])


@pytest.mark.parametrize(
    "pattern",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT%H:%M+05:30", "%d-%b-%y"],
)
def test_dates_sort_however_they_are_spelled(pattern):
    data = read(FRAME.assign(t=DAYS.strftime(pattern)).to_csv(index=False), **ROLES).data
    assert ranks(data.times) == ranks(DAYS[1:])


def test_arff_dates_follow_their_pattern():
    body = FRAME[1:].assign(t=DAYS[1:].strftime("%d%m%Y"))[["a", "t", "y"]].to_csv(index=False, header=False)
    data = read(f"@attribute a real\n@attribute t date ddMMyyyy\n@attribute y {{no,yes}}\n@data\n{body}", time="t").data
    assert ranks(data.times) == ranks(DAYS[1:])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"t": ["01/02/2024", "02/01/2024"] * 15}, "day or its month first"),
        ({"t": ["13/02/2024", "02/13/2024"] * 15}, "do not all have the day first"),
        ({"t": ["March", "April"] * 15}, "holds dates, but also 'March'"),
        ({"t": [*range(29), None]}, "time column, t, has no value at line 31"),
        ({"fold": ["a"] * 29 + [None]}, "split column, fold, has no value at line 31"),
        ({"w": [1] * 29 + [-1]}, "negative at line 31"),
        ({"w": [1] * 29 + [np.inf]}, "infinite value at line 31"),
        ({"w": [1] * 29 + [None]}, "no value at line 31"),
        ({"w": [1] + [0] * 29}, "all zero"),
        ({"w": "heavy"}, "'heavy' at line 2"),
    ],
)
def test_faulty_roles_are_refused(changed, message):
    with pytest.raises(InputError, match=message):
        read(FRAME.assign(**changed).to_csv(index=False), **ROLES)


def test_the_target_has_no_other_role():
    with pytest.raises(InputError, match="both the target and the weights"):
        from_frame("", FRAME, ReadOptions(target="w", weights="w"))


def test_any_inputs_as_a_frame():
    for X in np.eye(4, dtype=np.uint8), sparse.csr_array(np.eye(4)):
        frame = Dataset("", X, np.zeros(4)).to_frame()
        assert list(frame) == ["x0", "x1", "x2", "x3"] and (frame.to_numpy() == np.eye(4)).all()
    with pytest.raises(InputError, match="sparse"):
        Dataset("", sparse.csr_array((10**4, 10**4)), np.zeros(10**4)).to_frame()
