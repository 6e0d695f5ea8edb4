import bz2
import csv
import gzip
import lzma
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import dump_svmlight_file

from esl11bench import InputError
from esl11bench.harness.data.tables import options
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import from_arrays, from_frame, read_table
from tests.data.tables import read, saved

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": rng.normal(size=40).round(2),
        "income": np.where(np.arange(40) == 7, np.nan, rng.uniform(500, 5000, 40).round(1)),
        "colour": rng.choice(["red", "dark green", "blue"], 40),
        "y": rng.choice(["no", "yes"], 40),
    }
)
CLEAN = FRAME.to_csv(index=False)
HEAD, *LINES = CLEAN.splitlines()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("folder/table.csv", CLEAN)


def text(**options):
    return FRAME.to_csv(index=False, **options)


ARFF = """% a comment
@RELATION things
@attribute 'größe' REAL
@attribute income numeric
@attribute colour {red,'dark green',blue,unused}
@attribute y {yes,no}
@data
""" + FRAME.to_csv(index=False, header=False, na_rep="?").replace("dark green", "'dark green'")
FORMS = {
    "clean": CLEAN,
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" ", na_rep="NA"),
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "spaces and decimal commas": text(sep=" ", decimal=",", na_rep="?"),
    "quoted decimal commas": text(decimal=","),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "thousands and currency": FRAME.assign(income=FRAME.income.map("${:,.2f}".format, na_action="ignore")).to_csv(
        index=False
    ),
    "units in cells": FRAME.assign(income=FRAME.income.map("{} EUR".format, na_action="ignore")).to_csv(index=False),
    "full width": CLEAN.replace("1", "\N{FULLWIDTH DIGIT ONE}"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "padded": CLEAN.replace(",", " ,  "),
    "no header": text(header=False),
    "title": f"Survey, spring 2024\n\nExported by hand\n{CLEAN}",
    "padded title": f"Survey,,,\n,,,\n{CLEAN}",
    "title as wide as the table": "Our survey of spring\n" + text(sep=" ", na_rep="NA"),
    "units": "\n".join([HEAD, "cm,EUR,,", *LINES]),
    "dashes for units": "\n".join([HEAD, "-,-,,", *LINES]),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "footer": CLEAN + "Total,123.4,,\nSource: ours\n",
    "repeated header": "\n".join([HEAD, *LINES[:20], HEAD, *LINES[20:]]),
    "letter case": "\n".join([HEAD.upper(), *LINES[:30], *map(str.upper, LINES[30:])]),
    "row numbers": FRAME.to_csv(),
    "R's row names": FRAME.to_csv(sep=" ", index_label=False, na_rep="NA"),
    "a title with numbers in it": f"Survey,,,\nYear,2024,,\nRows,40,,\n{CLEAN}",
    "groups above the names": f"Measured,,Seen,\n{CLEAN}",
    "comments": "\n".join(["# a, b, c, d", HEAD, *LINES[:9], "# a break", "# another,,,", *LINES[9:]]),
    "some trailing separators": "\n".join(
        [HEAD + ",", *LINES[:9], *(line + ",," for line in LINES[9:15]), *LINES[15:]]
    ),
    "trailing separators under a plain header": "\n".join([HEAD, *(line + "," for line in LINES)]),
    "padded quotes": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "NumPy's header": "# " + text(sep=" ", na_rep="nan"),
    "aligned": "  " + text(sep="\t", na_rep="NA").replace("dark green", '"dark green"').replace("\t", " \t  "),
    "a line break in a cell": CLEAN.replace("dark green", '"dark\ngreen"'),
    "a line break in the last row": "\n".join([HEAD, *LINES[:-1], '"\n' + LINES[-1].replace(",", '",', 1)]),
    "a footnote as wide as the table": CLEAN + "Printed on Monday, in Kiel, by us, twice\n",
    "summaries": CLEAN + "Total,1,,\nMean,2,,\nSD,3,,\n",
    "filler": CLEAN + "#N/A,,,\n" * 300,
    "unpadded filler": CLEAN + "none\n" * 300,
    "control characters": CLEAN.replace("yes", "yes\x7f", 3).replace("no", "\x01no", 3),
    "hyphens": CLEAN.replace("-", "\N{NON-BREAKING HYPHEN}"),
    "direction marks": CLEAN.replace("-", "\u200e-").replace("yes", "y\u00ade\u2060s", 5),
    "Fortran": FRAME.to_csv(index=False, float_format="%.8E").replace("E+", "D+").replace("E-", "D-"),
    "spreadsheet errors": text(na_rep="#REF!"),
    "a final point": CLEAN.replace("yes", "yes.", 1),
    "starts like Parquet": "PAR1 survey\n" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": saved(zipped),
    "arff": ARFF,
    "xlsx": saved(lambda file: FRAME.to_excel(file, index=False, startrow=2, startcol=1)),
    "parquet": saved(FRAME.to_parquet),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(form):
    data = read(FORMS[form]).data
    np.testing.assert_array_equal(data.X.iloc[:, :2], FRAME.iloc[:, :2])
    assert (data.X.shape, data.X.iloc[:, 2].tolist(), data.y.tolist()) == (
        (40, 3),
        FRAME.colour.tolist(),
        FRAME.y.tolist(),
    )
    assert form == "no header" or data.feature_names[0].casefold() == "größe".casefold()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(",;\t "), st.sampled_from(".,"), st.booleans(), st.integers(1, 6))
def test_numbers_survive_any_separator_and_mark(tmp_path_factory, seed, separator, mark, header, width):
    X = np.random.default_rng(seed).normal(0, 100, (12, width)).round(2)
    path = tmp_path_factory.mktemp("numbers") / "table"
    pd.DataFrame(X).add_prefix("x").assign(y=np.arange(12) % 2).to_csv(
        path, sep=separator, decimal=mark, header=header, index=False
    )
    np.testing.assert_array_equal(read_table("", path, ReadOptions()).data.X, X)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("cells", [["a;b", "b;c"], ["a,b", "b,c"], ["1 2 3", "4 5 6"], ["dark green", "red", None]])
def test_what_is_inside_cells_splits_no_column_and_loses_no_row(separator, cells):
    frame = pd.DataFrame({"tags": np.resize(cells, 30), "y": FRAME.y[:30]})
    data = read(frame.to_csv(index=False, sep=separator)).data
    assert data.feature_names == ("tags",) and data.y.tolist() == frame.y.tolist()


def test_libsvm():
    X, y = np.random.default_rng(0).integers(9, size=(30, 50)) // 8 * 1.5, np.arange(30) % 2 * 2 - 1
    data = read(saved(lambda file: dump_svmlight_file(X, y, file, zero_based=False, comment="ours"))).data
    np.testing.assert_array_equal(data.X.toarray(), X)
    np.testing.assert_array_equal(data.y, y)


def test_useless_columns_are_left_out_with_reasons():
    extras = {
        "n": np.arange(1, 41),
        "code": [f"A{n * 7}" for n in range(40)],
        "remark": [f"seen again after {n} days" for n in range(40)],
        "site": "north",
        "blank": "",
    }
    content = pd.concat([pd.DataFrame(extras), FRAME], axis=1).to_csv(index=False)
    data, account = read(content)
    assert data.feature_names == ("größe", "income", "colour")
    for line in (
        "(row numbers): n",
        "(identifiers): code",
        "(free text): remark",
        "(constant): site",
        "(empty): blank",
    ):
        assert f"  left out {line}" in account
    assert read(content, keep=["N"], drop=["colour"]).data.feature_names == ("n", "größe", "income")
    texts = read(content, keep=["remark"]).data.X.remark
    assert texts.dtype == object and texts.tolist() == extras["remark"]


@pytest.mark.parametrize("target", ["colour", " COLOUR ", "3", -2])
def test_the_target_by_name_or_number(target):
    assert read(CLEAN, target=target).data.y.tolist() == FRAME.colour.tolist()


def test_stated_rules_for_targets():
    data, account = read(CLEAN, target="income")
    assert data.task == "regression" and len(data.y) == 39 and "continuous" in account[1]
    data, account = read(CLEAN + "0.5,600,red,maybe\n")
    assert len(data.y) == 40 and "too small to split: maybe" in "".join(account)
    assert set(read("a,y\n" + "1.5,+\n2.5,-\n" * 5).data.y) == {"+", "-"}


THOUSANDS = "a;y\n" + "".join(f"{n},{100 + 7 * n};{n % 2}\n" for n in range(1, 20))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"target": "color"}, "nearest: colour"),
        (CLEAN, {"target": "0"}, "numbered from 1"),
        (CLEAN, {"target": "income", "task": "classification"}, "too small to split"),
        (CLEAN, {"task": "regression"}, "holds categories"),
        (CLEAN.replace("yes", "no"), {}, "single class"),
        (CLEAN + "inf,1,red,no\n", {}, "größe has an infinite value at line 42"),
        (CLEAN + "1e999,1,red,no\n", {}, "infinite"),
        (CLEAN + "1,12 kg,red,no\n", {}, "income holds numbers, but also '12 kg' at line 42.*--missing"),
        (CLEAN + "1.5,2\n" + LINES[0], {}, "Line 42 has 2 cells"),
        (CLEAN + "1.5,2", {}, "Line 42 has 2 cells"),
        (CLEAN.replace("red", '"red', 1), {}, "never closed|Line"),
        (THOUSANDS, {}, "decimals or thousands.*--decimal"),
        (CLEAN + '"1,5",1,red,no\n', {}, "mixes decimal marks"),
        (THOUSANDS.replace(",", ".") + "421;1\n", {}, "'1.107' at line 2 may be.*--decimal"),
        (CLEAN + "1,4.5%,red,no\n", {}, "'4.5%' at line 42"),
        (CLEAN + "<0.5,1,red,no\n" * 30, {}, "'<0.5' at line 42.*--categorical"),
        ("a,y\n" + "1,no\n2,yes\n" * 10 + "x,no\n", {}, "'x' at line 22"),
        ("\n".join([HEAD, "about 1,2,red,no", *LINES]), {}, "'about 1' at line 2"),
        ("\n".join(["about 1,2,red,no", *LINES]), {}, "'about 1' at line 1"),
        (CLEAN + "-1e39,1,red,no\n", {}, "-1e.39.*line 42"),
        ("\n".join([HEAD, "1," + LINES[0], *LINES]), {}, "Line 2 has 5 cells"),
        ("\n".join(["1," + LINES[0], *LINES]), {}, "Line 1 has 5 cells"),
        ("\n".join([HEAD, '1,2,"red,no', *LINES[:5], '1,2,red",no', *LINES]), {}, "on line 2 .*whole rows"),
        ("\n".join([HEAD, '1,2,"red,no', '1,2,red",no', *LINES]), {}, "on line 2 .*whole rows"),
        (CLEAN + '1,2,red,"no\n1,2\n', {}, "on line 42 is never closed"),
        ("\n".join([HEAD, '1,2,"a\n\nb",no', "", *LINES, "x,2,red,no"]), {}, "'x' at line 46"),
        ("\n".join([HEAD, *LINES[:20], "Subtotal,9,,", *LINES[20:]]), {}, "Line 22 looks like a total"),
        (CLEAN * 20 + "1,2,red,no\0\n", {}, "Line 821 holds a NUL"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "line 1 .*--encoding"),
        (CLEAN, {"encoding": "nonsense"}, "nonsense"),
        (CLEAN, {"sheet": "one"}, "--sheet does not apply"),
        (FORMS["parquet"], {"header": False}, "--header does not apply"),
        (FORMS["xlsx"], {"separator": ";"}, "--separator does not apply"),
        (ARFF, {"decimal": ","}, "--decimal does not apply"),
        (CLEAN, {"numeric": ["colour"]}, "at line 2"),
        (CLEAN, {"numeric": ["income"], "categorical": [2]}, "contradict"),
        (CLEAN, {"drop": ["y"]}, "is the target"),
        (THOUSANDS.replace(",", ".").replace(";", "\t") + "421\t1\n", {}, "may be for decimals or thousands"),
        ("more," + CLEAN, {}, "Line 1 has 5 cells"),
        ("\n".join([HEAD, "and,so,on,and,so,forth", *LINES]), {}, "Line 2 has 6 cells"),
        (CLEAN + "red,no\n", {}, "Line 42 has 2 cells"),
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
        (HEAD, {}, "rows"),
        ("a\n1\n2\n", {}, "one column"),
        (bytes(range(256)) * 9, {}, "not text"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "cannot be read"),
        (FORMS["parquet"][:-20], {}, "cannot be read"),
        (ARFF + "1,2,purple,no\n", {}, "Line 48 holds .purple.*ARFF"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_faults_are_named(content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_options_settle_what_is_ambiguous():
    assert (read(THOUSANDS, decimal=",").data.X[0, 0], read(THOUSANDS, decimal=".").data.X[0, 0]) == (1.107, 1107)
    assert read(CLEAN + "1,-999,red,no\n", missing=["-999"]).data.X.income.isna().sum() == 2
    assert len(read(text(header=False), header=True).data.y) == 39


def test_limits_are_met_before_memory_is(monkeypatch):
    tracemalloc.start()
    with pytest.raises(InputError, match="2000000000; the limit is 2,000,000"):
        read("1 2000000000:1\n")
    assert tracemalloc.get_traced_memory()[1] < 50 << 20
    tracemalloc.stop()
    monkeypatch.setattr(options, "MOST_BYTES", 10_000)
    with pytest.raises(InputError, match="limit"):
        read(gzip.compress(b"0," * 100_000))


def test_a_test_file_gives_a_fixed_split_whatever_its_column_order():
    data = read(FRAME[:30].to_csv(index=False), test=FRAME.iloc[30:, ::-1].to_csv(index=False, sep=";")).data
    assert data.n_train == 30 and data.y_test.tolist() == FRAME.y[30:].tolist()
    with pytest.raises(InputError, match="classes"):
        read(CLEAN, test="\n".join([HEAD, *(line + "s" for line in LINES)]))


def test_frames_and_arrays_from_python():
    shuffled = FRAME.sample(frac=1, random_state=0)
    data = from_arrays("", shuffled.iloc[:, :3], {"target": shuffled.y, "group": shuffled.colour}, ReadOptions()).data
    assert data.y.tolist() == shuffled.y.tolist() and data.groups.max() == 2
    typed = FRAME.convert_dtypes().assign(day=pd.date_range("2024-01-01", periods=40), flag=FRAME.income > 2000)
    assert from_frame("", typed, ReadOptions(target="y")).data.feature_names == (
        "größe",
        "income",
        "colour",
        "day",
        "flag",
    )
    with pytest.raises(InputError, match="40 rows, but y"):
        from_arrays("", np.zeros((40, 2)), {"target": [0, 1]}, ReadOptions())


def test_any_encoding_can_be_named():
    content = CLEAN.replace("größe", "рост").replace("yes", "да").encode("koi8-r")
    data = read(content, encoding="koi8-r").data
    assert data.feature_names[0] == "рост" and set(data.y) == {"да", "no"}
    assert "decoded as cp1252" in "".join(read(FORMS["windows"]).account)


def test_the_account_names_what_was_passed_over_or_changed():
    account = "\n".join(read("Survey\n" + FORMS["units in cells"].replace("yes", "YES", 1) + "Total,1,,\n").account)
    assert "repeated headers: 1, 43" in account
    assert "without the unit EUR: income" in account
    assert "merged (see --categorical): y" in account


@pytest.mark.parametrize("save", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("index", [rng.permutation(500)[:40], np.arange(40) % 20])
def test_a_saved_index_is_never_an_input(save, index):
    assert read(saved(getattr(FRAME.set_axis(index), save))).data.feature_names == ("größe", "income", "colour")


def test_row_numbers_are_told_from_measurements():
    counted = FRAME.assign(n=np.r_[1:31, 1:11])[["n", *FRAME]]
    assert "n" not in read(counted[:30].to_csv(index=False), test=counted[30:].to_csv(index=False)).data.feature_names
    for values in np.arange(1980, 2020), np.sort(rng.permutation(60)[:40]) + 20:
        assert read(FRAME.assign(n=values)[["n", *FRAME]].to_csv(index=False)).data.feature_names[0] == "n"


@pytest.mark.parametrize("classes", [["no", "yes"], [0, 1]])
@pytest.mark.parametrize("label", ["average", "Total", "max", "#N/A"])
def test_a_last_row_with_a_class_is_data(label, classes):
    frame = pd.DataFrame({"grade": ["good", "poor", "fair"] * 13 + [label], "a": FRAME.größe, "y": classes * 20})
    assert len(read(frame.to_csv(index=False)).data.y) == 40


def test_totals_in_a_table_of_numbers():
    lines = FRAME[["colour", "income", "größe"]].to_csv(index=False).splitlines()
    assert len(read("\n".join([*lines, "Mean,1,2", "Min,1,2", "Grand total,3,4"])).data.y) == 40
    with pytest.raises(InputError, match="Line 42 looks like a total"):
        read("\n".join([*lines, "average,1,2"]))
    assert len(read("\n".join([*lines[:9], "SD,1,2", *lines[9:]])).data.y) == 41
    inside = "\n".join([*lines[:9], "red total,1,2", *lines[9:]])
    with pytest.raises(InputError, match=r"Line 10.*--categorical"):
        read(inside)
    assert len(read(inside, categorical=["colour"]).data.y) == 41


def test_percentages_and_a_top_class_are_data_in_any_row():
    shares = pd.DataFrame({"share": [f"{n}%" for n in range(10, 50)], "y": FRAME.größe})
    rooms = pd.DataFrame({"rooms": ["3+", "1", "2", "3+"] * 10, "y": FRAME.größe})
    for content in shares.to_csv(index=False), rooms.to_csv(index=False), rooms.to_csv(index=False, header=False):
        assert read(content, keep=[1]).data.y.tolist() == FRAME.größe.tolist()


def test_a_blank_is_no_sign_that_a_total_is_data():
    frame = FRAME.assign(y=FRAME.y.where(FRAME.index % 4 > 0))[["colour", "y", "größe"]]
    assert len(read(frame.to_csv(index=False) + "Total,,99\n").data.y) == 40


def test_a_title_above_a_table_of_words():
    data = read("Survey, spring\n" + FRAME[["colour", "y", "y"]].to_csv(index=False, header=["a", "b", "c"])).data
    assert data.feature_names == ("a", "b") and len(data.y) == 40


def test_headers_that_hold_numbers():
    X = np.random.default_rng(1).normal(size=(30, 3)).round(2)
    for frame in pd.DataFrame(X), pd.DataFrame(X, columns=[998, 1000, 1002]).assign(kind=["a", "b"] * 15):
        data, account = read(frame.to_csv(index=False))
        assert len(data.y) == 30 and "line 1 is the header" in "".join(account)
    assert len(read("0,1,2\n" + "".join(f"{n % 4},{n % 3},{n % 5}\n" for n in range(40))).data.y) == 40
    by_class = "1,2,a\n" + "".join(f"{n % 7},{n % 5}.5,{'ab'[n > 20]}\n" for n in range(3000))
    assert len(read(by_class).data.y) == 3001


def test_codes_stay_apart():
    content = FRAME.assign(g=10**17 + np.arange(40) // 2, y=["1.1", "1.10", "1.2", "1.20"] * 10).to_csv(index=False)
    data = read(content, target="y", group="g", task="classification").data
    assert len(set(data.y)) == 4 and len(set(data.groups)) == 20
    with pytest.raises(InputError, match=r"'1.1' at line 2 and '1.10' at line 3 .*--numeric or --categorical"):
        read(content, target="y")
    frame = FRAME.assign(g=10**17 + np.arange(40) // 2)
    assert from_frame("", frame, ReadOptions(group="g")).data.groups.max() == 19


def test_categorical_takes_cells_as_written():
    frame = FRAME.assign(site=["01", "1", "NA", "na"] * 10, doors=["2", "4", "more", "4"] * 10, y=["AA", "Aa"] * 20)
    data = read(frame.to_csv(index=False), target="y", categorical=["site"]).data
    assert data.X.site.tolist() == frame.site.tolist() and data.X.doors.tolist() == frame.doors.tolist()
    assert data.y.tolist() == frame.y.tolist()


def test_missing_infinity_has_both_signs():
    assert read(CLEAN + "-inf,Infinity,red,no\n", missing=["inf"]).data.X.iloc[-1].isna().sum() == 2


def test_a_mended_row_keeps_its_place():
    rows = [f"{n}.5,{n % 2}" for n in range(8193)]
    rows[5000] += ","
    assert read("\n".join(["a,y", *rows])).data.X[:, 0].tolist() == [n + 0.5 for n in range(8193)]
    rows[6000] += ",1"
    with pytest.raises(InputError, match="Line 6002 has 3 cells"):
        read("\n".join(["a,y", *rows]))


def test_an_inch_mark_opens_no_cell():
    data = read(CLEAN + '1,2,5" red,"n\no"\n' * 2 + '1,2,5" red,no').data
    assert data.X.colour[40:].tolist() == ['5" red'] * 3 and data.y[40:].tolist() == ["n o", "n o", "no"]


def test_a_row_longer_than_a_block_of_the_parser():
    frame = FRAME.assign(colour=FRAME.colour.where(FRAME.index != 3, "x" * 2_200_000))
    assert read(frame.to_csv(index=False), drop=["colour"]).data.y.tolist() == FRAME.y.tolist()


def test_classes_that_only_one_file_has_are_named():
    train, test = FRAME.assign(y=[0, 1] * 20), FRAME.assign(y=[-1, 1] * 20)
    account = "\n".join(read(train.to_csv(index=False), test=test.to_csv(index=False)).account)
    assert "never be predicted: -1" in account and "only in the training file: 0" in account
    with pytest.raises(InputError, match="line 42 of the test file"):
        read(CLEAN, test=CLEAN + "x,1,red,no\n")


@settings(max_examples=60)
@given(st.sampled_from(["clean", "spaces", "all quoted", "arff"]), st.data())
def test_damaged_text_is_read_or_refused_but_never_crashes(form, data):
    content = FORMS[form]
    for _ in range(3):
        start = data.draw(st.integers(0, len(content)))
        content = (
            content[:start]
            + data.draw(st.text("\"',;{}%# \n1.e-", max_size=4))
            + content[start + data.draw(st.sampled_from([0, 1, 50, 5000])) :]
        )
    try:
        found = read(content).data
    except InputError as error:
        assert "cannot be read" not in str(error)
    else:
        assert found.X.shape[0] == len(found.y) <= 44
