"""ARFF, LIBSVM, Parquet, workbooks and DataFrames, whose types are believed."""

import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from scipy import sparse

from esl11bench import InputError
from esl11bench.harness.data.tables import options
from esl11bench.harness.data.tables.formats import read_arff
from esl11bench.harness.data.tables.options import ReadOptions
from esl11bench.harness.data.tables.table import from_arrays, from_frame
from tests.data.tables import read, saved

A = np.random.default_rng(0).normal(size=24).round(2)
Y = ["no", "yes"] * 12
HEAD = "@relation r\n@attribute a numeric\n@attribute y {no,yes}\n@data\n"


def rows(pattern, *columns):
    return "".join(pattern.format(*cells) + "\n" for cells in zip(*columns, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        HEAD.replace("numeric", "INTEGER") + rows("{},{}", A, Y),
        HEAD.replace("numeric", "real [-9,9] % a length") + rows("{} , '{}' % checked", A, Y),
        HEAD.replace("y {", "y{").replace(" ", "\t") + rows("{}\t{}", A, Y),
        HEAD.replace("{no,yes}", "string") + rows("{},{}%checked", A, Y),
        HEAD + rows("{},{},{{2}}", A, Y),
        HEAD + rows("{{0 {}, 1 {}}}, {{2}}", A, Y).replace(", 1 no", ""),
        HEAD + rows("{{0 {}, 1 {}}}", A[:9], Y[:9]) + rows("{},{}", A[9:], Y[9:]),
    ],
    ids=range(7),
)
def test_arff_as_weka_reads_it(content):
    data = read(content).data
    assert data.X.tolist() == A[:, None].tolist() and data.y.tolist() == Y
    assert data.weights.tolist() == [2] * 24 if "{2}" in content else data.weights is None


def test_an_arff_date_is_an_input_whatever_its_pattern():
    head = HEAD.replace("r\n", 'r\n@attribute d date "yyyyMMddHH"\n')
    data = read(head + rows("19700103{:02},{},{}", range(24), A, Y)).data
    np.testing.assert_allclose(data.X[:, 0], 2 + np.arange(24) / 24)


def test_the_weights_that_end_arff_rows_are_used():
    weighted = HEAD + rows("{},{},{{{}}}", A[:23], Y[:23], range(23)) + "0.5,no\n"
    assert read(weighted).data.weights.tolist() == [*range(23), 1]
    assert read(weighted, test=HEAD + "1,no\n2,yes\n").data.weights.tolist() == [*range(23), 1, 1, 1]
    with pytest.raises(InputError, match="negative at line 29"):
        read(weighted + "1,no,{-1}")


@pytest.mark.parametrize("row", ["1,'5%s'", "x,no", "1", "1,no,3", "{0 1", "{2 1}", "{0 1, 0 2}", "{0 x}", "1e39,no"])
def test_a_faulty_arff_row_is_named(row):
    with pytest.raises(InputError, match=r"[Ll]ine 29\b"):
        read(HEAD + rows("{},{}", A, Y) + row)


@settings(max_examples=30)
@given(st.lists(st.text("aA?%,{} '\"\\é1", min_size=1, max_size=4), min_size=1, max_size=5, unique=True))
def test_any_declared_level_survives(tmp_path_factory, levels):
    quoted = ["'" + level.replace("\\", "\\\\").replace("'", "\\'") + "'" for level in levels]
    path = tmp_path_factory.mktemp("levels") / "table"
    path.write_text(f"@attribute g {{{','.join(quoted)}}}\n@data\n?\n" + "\n".join(quoted[::-1]), "utf-8")
    column = read_arff(path)["g"]
    assert list(column.cat.categories) == levels and column.cat.codes.tolist() == [-1, *range(len(levels))[::-1]]


def test_sparse_arff_stays_sparse_whatever_its_dense_size(monkeypatch):
    monkeypatch.setattr(options, "MOST_VALUES", 1000)
    head = rows("@attribute x{} numeric", range(200)) + "@attribute on {0,1}\n@attribute g {p,q,r}\n"
    content = HEAD.replace("@attribute a numeric\n", head) + rows(
        "{{{} {}, 200 1, 201 {}, 202 {}}}", range(24), A, "qr" * 12, Y
    )
    data = read(content).data
    assert sparse.issparse(data.X) and data.feature_names[200:] == ("on: 1", "g: p", "g: q", "g: r")
    np.testing.assert_array_equal(
        data.X.toarray(), np.c_[np.diag(A), np.zeros((24, 176)), [[1, 0, 1, 0], [1, 0, 0, 1]] * 12]
    )
    assert (
        read(content, test=content, target="x0", task="regression", drop=["g"]).data.y.tolist() == [A[0], *[0] * 23] * 2
    )


def as_arff(frame):
    kinds = [
        "{" + ",".join(map(str, column.cat.categories)) + "}"
        if column.dtype == "category"
        else "real"
        if column.dtype == float
        else "string"
        for _, column in frame.items()
    ]
    return read(rows("@attribute {} {}", frame, kinds) + "@data\n" + frame.to_csv(index=False, header=False))


@pytest.mark.parametrize(
    "through", [as_arff, lambda f: read(saved(f.to_parquet)), lambda f: from_frame("", f, ReadOptions())]
)
def test_declared_types_are_believed(through):
    frame = pd.DataFrame(
        {
            "a": A,
            "region": pd.Categorical(["EU", "NA", "Null"] * 8, ["Null", "NA", "EU"]),
            "gene": ["AA", "Aa", "aa", "NA"] * 6,
            "site": ["01", "1", "001"] * 8,
            "dose": pd.Categorical([10, 20, 30] * 8),
            "many": pd.Categorical([f"s{n % 22}" for n in range(24)]),
        }
    )
    frame = pd.concat([frame, frame[:20]], ignore_index=True).assign(y=pd.Categorical(np.arange(44) % 22))
    data = through(frame).data
    assert data.task == "classification" and len(set(data.y)) == 22
    assert list(data.X.region.cat.categories) == ["Null", "NA", "EU"]
    for name in frame.columns[1:-1]:
        assert (
            data.X[name].dtype == "category" and data.X[name].astype(str).tolist() == frame[name].astype(str).tolist()
        )


def test_a_frame_keeps_its_names_and_digits_are_codes_when_asked():
    frame = pd.DataFrame({" a  b": A.astype(str), "Code": ["1", "2", "?"] * 8, "y": Y})
    data = from_frame("", frame, ReadOptions()).data
    assert data.to_frame()[" a  b"].tolist() == A.tolist()
    assert data.X.Code.sum() == 24
    assert from_frame("", frame, ReadOptions(categorical=["code"])).data.X.Code.tolist() == frame.Code.tolist()


def test_parquet_indexes_and_rare_types():
    frame = pd.DataFrame({"a": A, "y": Y})
    assert read(saved(frame.set_index("y").to_parquet), target="y").data.y.tolist() == Y
    assert read(saved(frame.set_index("a").to_parquet)).data.X[:, 0].tolist() == A.tolist()
    assert from_frame("", frame.set_index("y"), ReadOptions(target="y")).data.y.tolist() == Y
    counted = frame.set_axis(pd.RangeIndex(1990, 2014, name="year"))
    assert read(saved(counted.to_parquet), time="year").data.times.tolist() == list(range(1990, 2014))
    columns = {
        "a": [decimal.Decimal(str(value)) for value in A],
        "day": [datetime.date(1970, 1, n + 1) for n in range(24)],
        "list": [["x"]] * 24,
        "bytes": [b"\xff"] * 24,
        "y": Y,
        "__index_level_0__": np.arange(24) % 5,
    }
    for encoding in {}, {"use_dictionary": False, "column_encoding": {"y": "DELTA_BYTE_ARRAY"}}:
        data = read(saved(lambda file, how=encoding: parquet.write_table(pa.table(columns), file, **how))).data
        assert data.X.tolist() == np.c_[A, range(24)].tolist() and data.y.tolist() == Y


@pytest.mark.parametrize(
    ("cell", "limit"), [("x" * 1000, "MOST_BYTES"), ([0] * 1000, "MOST_VALUES")], ids=["text", "lists"]
)
def test_parquet_is_measured_before_it_is_expanded(cell, limit, monkeypatch):
    content = saved(pd.DataFrame({"a": A, "big": [cell] * 24, "y": Y}).to_parquet)
    monkeypatch.setattr(options, limit, 20_000)
    with pytest.raises(InputError, match="the limit"):
        read(content)


def workbook(columns, merged=()):
    book = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    return saved(book.save)


def test_a_workbook_s_errors_merges_and_text():
    columns = {
        "a": ["#NUM!", "#REF!", "n/a", *A[3:]],
        "site": ["north"] * 12 + ["south"] * 12,
        "code": ["01", "20", "30"] * 8,
        "thousandths": [1.125, 2.375] * 12,
        "y": ["EU", "NA"] * 11 + ["#DIV/0!", "EU"],
    }
    data = read(workbook(columns, ["B2:B13", "B14:B25"])).data
    assert data.y.tolist() == ["EU", "NA"] * 11 + ["EU"]
    np.testing.assert_array_equal(data.X.a, [np.nan] * 3 + [*A[3:22], A[23]])
    for name in "site", "code", "thousandths":
        assert data.X[name].tolist() == columns[name][:22] + columns[name][23:]
    all_text = {"a": A.astype(str), "n": ["1", "2", "3"] * 8, "y": Y}
    assert read(workbook(all_text)).data.X.tolist() == np.c_[A, [1, 2, 3] * 8].tolist()


LIBSVM = rows("{} 1:{} 2:7", [0, 1] * 12, A)
WITH_ZERO = LIBSVM.replace("0 1:", "0 0:5 1:", 1)


@pytest.mark.parametrize(
    ("train", "test"), [(WITH_ZERO, LIBSVM), (LIBSVM, WITH_ZERO), (LIBSVM, LIBSVM + "0 4:1\n")], ids=range(3)
)
def test_libsvm_files_share_an_index_base_and_a_width(train, test):
    data = read(train, test=test).data
    first = int(WITH_ZERO in (train, test))
    for X in data.X_train, data.X_test[:24]:
        np.testing.assert_array_equal(X[:, first : first + 2], np.c_[A, [7] * 24])


def test_libsvm_queries_sentinels_and_stored_zeros():
    queried = rows("{} qid:{} 1:{}", [0, 1] * 12, np.arange(24) // 4, A)
    assert "--group qid" in "".join(read(queried).account) and read(queried).data.X.shape == (24, 1)
    assert read(queried, group="qid").data.groups.tolist() == (np.arange(24) // 4).tolist()
    assert read(LIBSVM + "1 2:-999\n", missing=["-999"]).data.X.isna().sum().tolist() == [0, 1]
    assert read(rows("{} 1:0 {}:1", [0, 1] * 12, range(2, 26))).data.X.nnz == 24
    given = sparse.csr_array((np.arange(24) % 2, (range(24), range(24))))
    assert from_arrays("", given, {"target": Y}, ReadOptions()).data.X.nnz == 12 and given.nnz == 24


@pytest.mark.parametrize(
    ("extra", "asked", "message"),
    [
        ("1 1:x", {}, "line 26"),
        ("1 2:1 1:1", {}, "line 26"),
        ("1 1:1e39", {}, "line 26"),
        ("", {"target": "label"}, "--target does not apply"),
        ("", {"keep": [1]}, "--keep does not apply"),
        ("", {"separator": ":"}, "--separator does not apply"),
        ("", {"group": "qid"}, "no column 'qid'"),
    ],
)
def test_libsvm_faults_are_named(extra, asked, message):
    with pytest.raises(InputError, match=message):
        read("# ours\n" + LIBSVM + extra, **asked)
