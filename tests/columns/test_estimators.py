"""The Bayesian nets read every kind of table by one schema."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from esl11bench import BayesianNetRegressor, InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=80),
        "shop": rng.choice(["north", "south", None], 80),
        "code": pd.Categorical(rng.choice(["7", "10", "9"], 80)),
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(400, size=80), "D"),
        "wait": pd.to_timedelta(rng.integers(900, size=80), "s"),
        "account": pd.array(rng.choice([10**18 + 1, 10**18 + 2, None], 80), "Int64"),
        "open": rng.random(80) < 0.5,
    }
)
Y = TABLE.x + (TABLE.shop == "north") + TABLE.day.dt.month / 6


def fitted(X):
    return BayesianNetRegressor(n_warmup=5, n_draws=5, max_steps=4, n_chains=1, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def model():
    return fitted(TABLE)


CONTAINERS = {
    "polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Arrow in pandas": lambda table: pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype),
    "dates as text": lambda table: table.astype({"day": str, "wait": str, "open": str}),
    "periods": lambda table: table.assign(day=table.day.dt.to_period("D")),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_fits_and_predicts_as_pandas_does(model, container):
    other, expected = CONTAINERS[container](TABLE), model.predict(TABLE)
    np.testing.assert_array_equal(model.predict(other), expected)
    np.testing.assert_allclose(model.predict(other[3:4]), expected[3:4], rtol=1e-4)
    refitted = fitted(other)
    np.testing.assert_array_equal(refitted.predict(TABLE), expected)
    assert refitted.feature_names_in_.tolist() == list(TABLE) and refitted._kinds.positions("date") == [3]


def test_objects_in_an_array_or_in_lists_are_typed_as_in_a_frame():
    table = TABLE.drop(columns="code")
    expected, cells = fitted(table).predict(table), table.to_numpy(object)
    for other in cells, cells.tolist():
        np.testing.assert_array_equal(fitted(other).predict(other), expected)


def test_polars_types_that_arrow_lacks(model):
    table = pl.from_pandas(TABLE)
    odd = table.with_columns(
        pl.col("account").cast(pl.Int128), shop=pl.Series(table["shop"].to_list(), dtype=pl.Object)
    )
    np.testing.assert_array_equal(model.predict(odd), model.predict(TABLE))


def test_columns_in_another_order_are_refused(model):
    with pytest.raises(ValueError, match="order"):
        model.predict(TABLE.iloc[:, ::-1])


@pytest.mark.parametrize("names", [["a", "a"], ["a", 0], [("a", 1), ("a", 2)], [1, 0]], ids=str)
def test_any_names_will_do(names):
    table = TABLE[["x", "shop"]]
    named = table.set_axis(names, axis=1)
    np.testing.assert_array_equal(fitted(named).predict(named), fitted(table).predict(table))


@pytest.mark.parametrize("blank", [None, np.nan, pd.array([None] * 80, "string")], ids=range(3))
def test_a_column_that_was_blank_is_ignored(blank):
    table = TABLE[["x"]].assign(remark=blank)
    with pytest.warns(UserWarning, match=r"'remark' is not used \(empty\)"):
        model = fitted(table)
    np.testing.assert_array_equal(model.predict(table.assign(remark="late")), model.predict(table))


def test_a_word_among_numbers_is_refused_without_the_options_of_a_command():
    with pytest.raises(InputError, match=r"x holds numbers, but also 'low' at row 4\. Mend[^-]*$"):
        fitted(TABLE.assign(x=TABLE.x.astype(object).mask(TABLE.index == 3, "low")))


def test_an_effect_follows_the_order_of_the_category():
    order = ["9", "7", "10"]
    table = TABLE.assign(code=TABLE.code.cat.reorder_categories(order, ordered=True))
    for other in table, pl.from_pandas(TABLE).with_columns(pl.col("code").cast(pl.String).cast(pl.Enum(order))):
        assert fitted(other).effect(other, "code")["value"].tolist() == order


def test_a_model_holds_no_text_that_it_does_not_use():
    towns = pd.Categorical(["Leeds"] * 50 + [f"secret {n}" for n in range(30)]).add_categories("secret too")
    with pytest.warns(UserWarning, match="'email' is not used"):
        model = fitted(TABLE[["x"]].assign(email=[f"secret{n}@example.org" for n in range(80)], town=towns))
    assert b"Leeds" in pickle.dumps(model) and b"secret" not in pickle.dumps(model)
