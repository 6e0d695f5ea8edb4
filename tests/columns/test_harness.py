"""The harness types a table by the same rules, and reads later tables as it read the first."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

from esl11bench import InputError, compare
from esl11bench.columns.codes import MOST_LEVELS, Expansion
from esl11bench.columns.rules import Rules
from esl11bench.columns.schema import Schema
from esl11bench.harness.data import dataset
from esl11bench.harness.data.dataset import Dataset
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import from_arrays, from_frame
from esl11bench.harness.evaluation.encoding import Encoder, encode
from tests.data.tables import read

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "row": np.arange(60),
        "price": rng.choice(["?", *[f"${n}.50" for n in range(30)]], 60),
        "sold": (pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(400, size=60), "D")).strftime("%d/%m/%Y"),
        "postcode": rng.choice(["02134", "10001", "94110"], 60),
        "region": rng.choice(["EU", "AS", None], 60),
        "lift": rng.random(60) < 0.5,
        "email": [f"secret{n}@example.org" for n in range(60)],
        "y": rng.random(60) < 0.5,
    }
)
CSV = TABLE.to_csv(index=False)
ROWS = np.arange(60)


def of_frame(frame, **options):
    return from_frame("", frame, ReadOptions(**options)).data


def test_a_file_and_a_frame_give_the_same_set():
    table = TABLE.assign(region=rng.choice(["EU", "NA", "AS"], 60), unit=rng.choice(["mW", "MW"], 60))
    filed, framed = read(table.to_csv(index=False), target="y").data, of_frame(table, target="y")
    pd.testing.assert_frame_equal(filed.X, framed.X)
    assert filed.feature_names == ("price", "sold", "postcode", "region", "lift", "unit")
    assert filed.X.sold.tolist() == (pd.to_datetime(TABLE.sold, dayfirst=True) - pd.Timestamp(0)).dt.days.tolist()
    assert filed.X.unit.tolist() == table.unit.tolist() and filed.X.region.tolist() == table.region.tolist()
    assert filed.y.dtype == framed.y.dtype == bool and filed.y.tolist() == TABLE.y.tolist()


def test_a_file_and_the_frame_that_pandas_reads_from_it_agree():
    table = pd.DataFrame(
        {
            "pay": [f"${amount:,}" for amount in rng.integers(100, 90_000, 60)],
            "account": rng.choice([10**15 + 1, 10**15 + 2], 60),
            "name": rng.choice(["Nan", "Bob", "Null"], 60),
            "x": rng.normal(size=60).round(2),
            "y": TABLE.y,
        }
    )
    content = table.to_csv(index=False)
    filed = read(content).data.X
    pd.testing.assert_frame_equal(filed, of_frame(pd.read_csv(io.StringIO(content))).X)
    assert filed.pay.max() > 1000 and filed.account.nunique() == 2 and filed.name.tolist() == table.name.tolist()


def test_options_change_what_a_column_is():
    table = TABLE.assign(gone=-999, lift=TABLE.lift.astype(str))
    X = of_frame(table, target="y", missing=["-999"], numeric=["postcode", "lift"]).X
    assert "gone" not in X and X.lift.tolist() == TABLE.lift.tolist() and X.postcode.min() == 2134


def test_classes_keep_their_type():
    for y in ["1", "2"] * 30, [" a", "B "] * 30, pd.Categorical([10, 2] * 30), [3, 4] * 30:
        assert of_frame(TABLE.assign(y=y)).y.tolist() == list(y)


def test_compare_takes_polars_and_arrow():
    table = pl.from_pandas(TABLE)
    sets = {"pandas": TABLE, "polars": table, "arrow": pa.table(TABLE), "parts": (table.drop("y"), table["y"])}
    scores, _ = compare(sets, estimators=GaussianNB(), methods=[], folds=2, jobs=1, verbose=False)
    assert set(scores.status) == {"ok"} and set(scores.n_features) == {10}


@pytest.mark.parametrize("name", ["id", "patient_id", "index", "pay_on_hire", "date"])
def test_no_column_is_left_out_for_its_name(name):
    table = pd.DataFrame({name: rng.integers(30_000, 54_000, 60), "y": TABLE.y})
    assert read(table.to_csv(index=False)).data.feature_names == (name,)


def test_a_count_of_the_rows_is_left_out_and_a_doubtful_one_is_refused():
    def with_column(values, **options):
        table = pd.DataFrame({"n": values, "x": rng.normal(size=len(values))})
        return read(table.assign(y=np.arange(len(values)) < len(values) / 2).to_csv(index=False), **options).data

    for count in np.arange(1001, 1201), np.delete(np.arange(1, 41), 7):
        assert with_column(count).feature_names == ("x",)
    for doubtful in rng.permutation(30) + 1, np.arange(20, 60), np.arange(0, 400, 10):
        with pytest.raises(InputError, match=r"column n may number the rows.*--drop or to --keep"):
            with_column(doubtful)
        assert with_column(doubtful, keep=["n"]).feature_names == ("n", "x")


def test_an_option_settles_the_order_of_day_and_month():
    content = TABLE.assign(sold=["02/01/1970", "03/01/1970"] * 30).to_csv(index=False)
    assert [read(content, day_first=order).data.X.sold[0] for order in (True, False)] == [1, 31]


def shops(n_levels):
    return pd.DataFrame({"shop": pd.Categorical(rng.zipf(1.2, 5000) % n_levels)})


@pytest.mark.parametrize("n_levels", [150, 400, 4000])
def test_the_matrix_has_the_levels_that_the_net_has(n_levels):
    frame = shops(n_levels)
    schema = Schema((Rules().learn("shop", frame.shop),))
    of_net = Expansion.learn(schema.codes(frame), schema, np.ones(5000), looks_up=False)
    X = encode(Dataset("", frame, np.zeros(5000)), np.arange(5000)).X
    assert sorted(X.sum(0)) == pytest.approx(sorted(5000 * of_net.level_shares))
    assert min(n_levels, 200) <= X.shape[1] <= MOST_LEVELS


def test_a_matrix_that_would_be_too_large_has_fewer_levels_and_stays_dense(monkeypatch):
    monkeypatch.setattr(dataset, "MOST_VALUES", 5000 * 20)
    table = shops(150).assign(y=np.arange(5000) % 2)
    data, account = from_frame("", table, ReadOptions())
    X = encode(data, np.arange(5000)).X
    assert isinstance(X, np.ndarray) and "only the 80 commonest levels" in "".join(account)
    assert sorted(X.sum(0), reverse=True) == table.shop.value_counts().tolist()[:80]


def test_an_encoder_reads_the_users_table_in_any_form(tmp_path):
    data = read(CSV).data
    stored = pickle.dumps(Encoder.learn(data, ROWS))
    encoder, expected = pickle.loads(stored), encode(data, ROWS)
    assert b"secret" not in stored
    assert encoder.origins.tolist() == expected.origins.tolist()
    inputs = TABLE.drop(columns=["row", "email", "y"])
    forms = pd.read_csv(io.StringIO(CSV)), inputs.iloc[:, ::-1], pl.from_pandas(TABLE), inputs.to_numpy(), TABLE.values
    for table in forms:
        np.testing.assert_array_equal(encoder.read(table), expected.X)
    for rows in ROWS, *ROWS[:12, None]:
        inputs.iloc[rows].to_csv(tmp_path / "new.csv", index=False)
        np.testing.assert_array_equal(encoder.read(tmp_path / "new.csv"), expected.X[rows])
    with pytest.raises(InputError, match="names: sold"):
        encoder.read(TABLE.drop(columns="sold"))


@pytest.mark.parametrize(
    ("cells", "options"),
    [(["dark green", "red, pale", None], {}), ([1.5, None, 2.25], {"sep": ";", "decimal": ","}), ([1, 2, 7], {})],
)
def test_an_encoder_reads_a_file_of_one_column(tmp_path, cells, options):
    table = pd.DataFrame({"the input": cells * 20, "y": TABLE.y})
    data = read(table.to_csv(index=False, **options)).data
    for rows in ROWS, ROWS[:1], ROWS[1:3]:
        table.iloc[rows, :1].to_csv(tmp_path / "new.csv", index=False, **options)
        found = Encoder.learn(data, ROWS).read(tmp_path / "new.csv")
        np.testing.assert_array_equal(found, encode(data, ROWS).X[rows])


@pytest.mark.parametrize("levels", [["None", "Mild", "Severe"], ["NA", "EU", "AS"]])
def test_a_level_of_a_file_is_found_though_pandas_reads_it_as_null(levels):
    content = TABLE.assign(region=levels * 20).to_csv(index=False)
    data = read(content).data
    assert data.X.region.tolist() == levels * 20
    found = Encoder.learn(data, ROWS).read(pd.read_csv(io.StringIO(content)))
    np.testing.assert_array_equal(found, encode(data, ROWS).X)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("separator", [",", ";"])
def test_no_row_of_a_later_file_is_taken_for_a_note_or_a_total(tmp_path, header, separator):
    table = pd.DataFrame(
        {
            "state": ["SD", "Total", None, "NY", "SE"] * 12,
            "share": ["25%", "7%", "50%", None, None] * 12,
            "rooms": ["3+", "1", None, None, "2"] * 12,
            "y": TABLE.y,
        }
    )
    data = read(table.to_csv(index=False, header=header, sep=separator), categorical=[1]).data
    encoder, expected = Encoder.learn(data, ROWS), encode(data, ROWS).X
    for rows in ROWS, ROWS[:5], *ROWS[:5, None]:
        table.iloc[rows, :3].to_csv(tmp_path / "new.csv", index=False, header=header, sep=separator)
        np.testing.assert_array_equal(encoder.read(tmp_path / "new.csv"), expected[rows])
    table.to_csv(tmp_path / "new.csv", index=False, header=header, sep="\t")
    np.testing.assert_array_equal(encoder.read(tmp_path / "new.csv"), expected)


def test_an_encoder_tells_of_lines_that_get_no_row(tmp_path):
    (tmp_path / "new.csv").write_text(CSV + "Source: ours\n")
    with pytest.warns(UserWarning, match="passed over.*62"):
        assert len(Encoder.learn(read(CSV).data, ROWS).read(tmp_path / "new.csv")) == 60


def test_an_encoder_tells_a_new_level_from_a_missing_one():
    data = of_frame(TABLE)
    encoder = Encoder.learn(data, ROWS)
    regions = encoder.origins == data.feature_names.index("region")
    assert encoder.read(TABLE[:2].assign(region=["Mars", None]))[:, regions].tolist() == [[0, 0, 0], [1, 0, 0]]


def test_an_encoder_of_frames_keeps_the_training_levels_and_kept_text():
    data = of_frame(TABLE, keep=["email"])
    train = np.flatnonzero(TABLE.postcode != "02134")
    frame = Encoder.learn(data, train, as_frame=True).read(TABLE)
    assert list(frame.postcode.cat.categories) == ["10001", "94110"] and frame.email.tolist() == TABLE.email.tolist()
    assert frame.postcode.isna().tolist() == (TABLE.postcode == "02134").tolist()


def test_an_encoder_of_plain_numbers_fills_a_new_blank():
    X = rng.normal(size=(60, 3))
    for data in from_arrays("", X, {"target": TABLE.y}, ReadOptions()).data, Dataset("", X, np.zeros(60)):
        encoder = Encoder.learn(data, ROWS)
        np.testing.assert_array_equal(encoder.read(sparse.csr_array(X)), X)
        assert encoder.read([[np.nan, 1, 2]]).tolist() == [[np.median(X[:, 0]), 1, 2]]
        with pytest.raises(InputError, match="training had 3"):
            encoder.read(X[:, :2])


def test_an_encoder_reads_a_narrower_libsvm_file(tmp_path):
    data = read("".join(f"{n % 2} {1 + n % 9}:2\n" for n in range(60))).data
    (tmp_path / "new").write_text("0 2:5\n")
    assert Encoder.learn(data, ROWS).read(tmp_path / "new").toarray().tolist() == [[0, 5, *[0] * 7]]
