"""What a column is taken to be, and that each cell is then read alone."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esl11bench import InputError
from esl11bench.columns.rules import Rules
from esl11bench.columns.schema import UNSEEN, Schema
from esl11bench.pickling import flatten, restore

NAN = np.nan
DAY = 86_400
LONG = 1234567890123456789
MANY = [f"{n}.25" for n in range(30)]
DAYS = pd.to_datetime(["1970-01-02", "1970-01-14", None])


def learn(cells, **options):
    return Rules(**options).learn("c", pd.Series(cells))


def in_arrow(values, kind=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


READINGS = {
    "nullable integers": (pd.array([1, None], "Int8"), "number", [1, NAN]),
    "nullable booleans": (pd.array([True, False, None]), "number", [1, 0, NAN]),
    "booleans as objects": ([True, False, None], "number", [1, 0, NAN]),
    "booleans as text": (["TRUE", "false", ""], "number", [1, 0, NAN]),
    "decimals": ([decimal.Decimal("1.250"), None], "number", [1.25, NAN]),
    "Arrow's decimals": (in_arrow([decimal.Decimal("1.5"), None]), "number", [1.5, NAN]),
    "Arrow's integers": (in_arrow([3, None]), "number", [3, NAN]),
    "sparse": (pd.arrays.SparseArray([0, 2.5], fill_value=0), "number", [0, 2.5]),
    "numbers and text": ([1, "2.5", "?", 0.125, pd.NA], "number", [1, 2.5, NAN, 0.125, NAN]),
    "a question mark": ([*MANY, "?"], "number", [*map(float, MANY), NAN]),
    "money": (["$1,200.50", "($3)", "-"], "number", [1200.5, -3, NAN]),
    "decimal commas": (["1.200,5", "2,125"], "number", [1200.5, 2.125]),
    "nanoseconds": ([1_700_000_000 * 10**9, 1_700_000_001 * 10**9], "number", [1.7e18, 1.700000001e18]),
    "datetimes": (DAYS, "date", [DAY, 13 * DAY, NAN]),
    "a time zone": (DAYS.tz_localize("Asia/Tokyo"), "date", [DAY - 9 * 3600, 13 * DAY - 9 * 3600, NAN]),
    "periods": (DAYS.to_period("D"), "date", [DAY, 13 * DAY, NAN]),
    "Arrow's dates": (in_arrow([1, None], pa.date32()), "date", [DAY, NAN]),
    "dates as objects": ([datetime.date(1970, 1, 2), "1970-01-03", None], "date", [DAY, 2 * DAY, NAN]),
    "ISO": (["1970-01-02", "1970-01-02T01:00:00+01:00", "1970-01-02 00:01Z", "NA"], "date", [DAY, DAY, DAY + 60, NAN]),
    "day first": (["02/01/1970", "14/01/70 00:00:05"], "date", [DAY, 13 * DAY + 5]),
    "month first": (["1/2/1970", "1/14/1970 1:00 PM"], "date", [DAY, 13 * DAY + 13 * 3600]),
    "months by name": (["2 Jan 1970", "Saturday, January 3rd, 1970"], "date", [DAY, 2 * DAY]),
    "months and quarters": (["1970-02", "1970Q2", "Mar 1970"], "date", [31 * DAY, 90 * DAY, 59 * DAY]),
    "eight digits": (["19700102", "19700114"], "date", [DAY, 13 * DAY]),
    "eight digits, not all dates": (["19700102", "19709999"], "number", [19700102, 19709999]),
    "the end of time": (["9999-12-31", "1970-01-01"], "date", [253402214400, 0]),
    "durations": (pd.to_timedelta(["90s", None]), "duration", [90, NAN]),
    "durations as text": (["1 days 00:00:01", "14:30", "-1 days +23:00:00"], "duration", [DAY + 1, 52200, -3600]),
    "times of day": ([datetime.time(1, 0, 1), None], "duration", [3601, NAN]),
    "a clock of twelve hours": (["12:30 AM", "1:00:05pm"], "duration", [1800, 46805]),
    "ISO without marks": (["19700102T000001", "19700103T000000Z"], "date", [DAY + 1, 2 * DAY]),
    "month and year": (["02/1970", "3/1970"], "date", [31 * DAY, 59 * DAY]),
    "a scale with an open end": ([*map(str, range(20)), ">19"] * 5, "category", [*range(21)] * 5),
    "chromosomes": ([*map(str, range(1, 23)), "X", "Y"] * 5, "category", [*range(24)] * 5),
    "diagnoses": ([*MANY, "E909", "V45", "V57"] * 2, "category", [*range(33)] * 2),
    "careless sexes": (["Male", "male", "Female"] * 20, "category", [1, 1, 0] * 20),
    "three spellings": (["Cat", "cat", "CAT", "dog"] * 20, "category", [0, 0, 0, 1] * 20),
    "postcodes": (["02134", "10001", "02134", None], "category", [0, 1, 0, NAN]),
    "long codes": ([LONG, LONG + 1, LONG], "category", [0, 1, 0]),
    "long codes with a blank": (pd.array([LONG, LONG + 1, None]), "category", [0, 1, NAN]),
    "counts with a top class": (["1", "10", "2", "4+", "4+"], "category", [0, 2, 1, 3, 3]),
    "labels with digits": (["1Story", "2Story", "1.5Fin", "SLvl"] * 2, "category", [1, 2, 0, 3] * 2),
    "versions": (["1.2.10", "1.2.11"], "category", [0, 1]),
    "prefixes of units": (["mW", "MW", "kW"], "category", [2, 1, 0]),
    "genotypes": (["AA", "Aa", "aa", "NA"], "category", [0, 1, 2, 3]),
    "careless typing": (["Red", "red ", "RED.", "blue", "?"], "category", [1, 1, 1, 0, NAN]),
    "careless initials": (["M", "m", "F"], "category", [1, 1, 0]),
    "careless names": (["Isle of Man", "ISLE OF MAN", "Skye"], "category", [0, 0, 1]),
    "names with digits": (["4G", "5G"], "category", [0, 1]),
    "a declared order": (pd.Categorical(["high", "low"], ["low", "high"], ordered=True), "category", [1, 0]),
    "Arrow's dictionary": (pd.arrays.ArrowExtensionArray(pa.array([7, 9]).dictionary_encode()), "category", [0, 1]),
    "intervals": (pd.cut([1, 5], [0, 2, 9]), "category", [0, 1]),
    "blanks": ([None, None], "unused", [NAN, NAN]),
    "blanks as text": (["", "?"], "unused", [NAN, NAN]),
    "lists": ([["a"], None], "unused", [NAN, NAN]),
    "addresses": ([f"{n}@example.org" for n in range(30)], "unused", [NAN] * 30),
}


@pytest.mark.parametrize("case", READINGS)
def test_a_column_has_its_kind_and_each_cell_its_code_in_any_batch(case):
    cells, kind, codes = READINGS[case]
    frame = pd.DataFrame({"c": pd.Series(cells), "x": 0.5})
    schema = Schema(tuple(Rules().learn(name, column) for name, column in frame.items()))
    schema = restore(pickle.loads(pickle.dumps(flatten(schema))))
    assert schema.columns[0].kind == kind
    singly = np.vstack([schema.codes(frame.iloc[[row]]) for row in range(len(frame))])
    for found in schema.codes(frame), singly, schema.codes(frame.to_numpy(object)):
        np.testing.assert_array_equal(found[:, 0], codes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*MANY, "<0.5"], "numbers, but also '<0.5' at row 31.*--missing"),
        ([f"{n}.5 {'mW' if n % 3 else 'MW'}" for n in range(30)], "but also '0.5 MW'"),
        ([f"2024-01-{n:02}" for n in range(1, 30)] + ["soon"], "dates, but also 'soon'"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' at row 1 .*--day-first"),
        (["13/02/2024", "02/13/2024"], "do not all have the day first"),
        (["25/01/55", "25/01/85"], "'25/01/55' at row 1 would be in the future"),
        (["59:30", "1:02:10"], "'59:30' at row 1 may start with hours or with minutes"),
        ([*map(str, range(20)), "unknown"] * 5, "numbers, but also 'unknown'"),
        (["1,234", "5,678"], "decimals or thousands.*--decimal"),
        (["1.1", "1.10"] * 3, "one number or two codes"),
        (["a", "A", "b"], "'a' and 'A' may be one level or two.*--categorical"),
        (["Polish", "polish", "wax"] * 20, "one level or two"),
        ([["a"], "b"], "lists or the like"),
    ],
)
def test_what_has_two_readings_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        learn(cells)


def test_a_doubt_with_a_safe_answer_can_be_a_warning():
    said = []
    assert len(learn(["a", "A", "b"], warn=said.append).levels) == 3
    assert len(learn(["1", "2", "2", "more"], warn=said.append).levels) == 3
    assert len(said) == 2


@pytest.mark.parametrize("trained", [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", "2.0"], ["01", "02"]])
@pytest.mark.parametrize("cell", [2, 2.0, "2", "2.0", " 2", np.float32(2), decimal.Decimal(2)])
def test_a_level_is_found_in_any_spelling_of_its_number(trained, cell):
    assert learn(pd.Categorical(trained)).code(cell) == 1


def test_a_new_cell_is_not_taken_for_a_level_that_means_something_else():
    assert learn(["mW", "kW"]).code("MW") == UNSEEN
    assert learn(["red", "blue"]).code("RED") == 1
    assert [learn(["01", "1", "001"]).code(cell) for cell in ("01", 1, "0001")] == [1, 2, UNSEEN]
    with pytest.raises(InputError, match="lost digits"):
        learn([10**18, 10**18 + 1]).code(float(10**18 + 1))


def test_one_row_of_arrow_types_keeps_a_long_code():
    frame = pd.DataFrame({"c": in_arrow([LONG, LONG + 1]), "x": in_arrow([0.5, 1.5])})
    schema = Schema(tuple(Rules().learn(name, cells) for name, cells in frame.items()))
    assert schema.codes(frame[1:]).tolist() == [[1, 1.5]]


def test_a_new_date_is_read_as_training_showed_or_is_refused():
    assert learn(["14/01/1970"]).code("02/01/1970") == DAY
    assert learn(["01/02/1970"], day_first=False).code("01/02/1970") == DAY
    typed = learn(DAYS)
    assert typed.code("14/01/1970") == typed.code(19700114) == 13 * DAY
    for cells in ["02/01/1970"], ["14/01/1970", "02/01/1970"], [5, 6], ["today"]:
        with pytest.raises(InputError, match="'c' held dates"):
            typed.codes(pd.Series(cells))


def test_a_new_number_is_read_as_training_showed_or_is_refused():
    assert learn(["1,5 kg", "2 kg"]).code("1.234 kg") == 1234
    for trained, cell in (["1,5"], "1.5"), ([1.5], "1,234"), (["2 kg"], "2 g"), ([1.5], pd.Timestamp(0)):
        with pytest.raises(InputError, match="'c' held numbers"):
            learn(trained).codes(pd.Series([cell, cell]))


CELLS = st.one_of(
    st.text("019.,-e ", max_size=5),
    st.sampled_from(["NA", "?", "inf", "true", "a", "A", "4+", "2024-01-02", "13/01/2024", "1:30", None, 1, 1.5, LONG]),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(CELLS, min_size=1, max_size=4), st.lists(CELLS, min_size=1, max_size=3), st.booleans())
def test_a_cell_reads_alike_alone_and_in_a_batch(trained, new, as_text):
    def series(cells):
        return pd.Series(cells, dtype=object).astype("string" if as_text else object)

    def codes(cells):
        try:
            return column.codes(series(cells)).tolist()
        except InputError:
            return None

    try:
        column = Rules(warn=lambda _: None).learn("c", series(trained))
    except InputError:
        return
    assert UNSEEN not in codes(trained) or column.kind != "category"
    alone = [codes([cell]) for cell in new]
    np.testing.assert_equal(codes(new), None if None in alone else [code for [code] in alone])
    if None not in alone:
        np.testing.assert_equal([column.code(cell) for cell in series(new)], codes(new))
