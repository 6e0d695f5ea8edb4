"""From a file of any supported kind to its columns."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
from scipy import sparse

from esl11bench.errors import InputError
from esl11bench.harness.data.tables.arff import parse_arff
from esl11bench.harness.data.tables.content import Content
from esl11bench.harness.data.tables.delimited import read_delimited
from esl11bench.harness.data.tables.options import MOST_SPARSE_COLUMNS, ReadOptions, check_size

_CODECS = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_ZIP = b"PK\x03\x04"
_LIBSVM_LINE = re.compile(r"\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?\s+(?:qid|-?\d+):[^\s:,;]+(?:\s*$|\s+(?:#|\d+:))")
_LIBSVM_START = re.compile(r"\s*[^\s#]+(\s+qid:(?P<qid>\S+))?")
_DAMAGE = (ValueError, LookupError, EOFError, SyntaxError, OverflowError, RuntimeError, TypeError, pa.ArrowException)


def _bounded(stream: IO[bytes]) -> bytes:
    data = io.BytesIO()
    with stream:
        while data.write(stream.read(1 << 22)):
            check_size(n_bytes=data.tell())
    return data.getvalue()


def _unpacked(path: Path) -> bytes:
    check_size(n_bytes=path.stat().st_size)
    data = path.read_bytes() if path.is_file() else _bounded(path.open("rb"))  # a pipe has no size
    for signature, codec in _CODECS.items():
        if re.match(signature, data):
            data = _bounded(codec.open(io.BytesIO(data)))
    if not data.startswith(_ZIP):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(n_bytes=sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if "[Content_Types].xml" in names:
        return data
    if len(names) != 1:
        raise InputError(f"It is an archive of {len(names)} files. Unpack it, and name the table.")
    return archive.read(names[0])


def _in_guessed_encoding(data: bytes, remarks: list[str]) -> str:
    with suppress(UnicodeDecodeError):
        return data.decode("utf-8")
    from bs4 import UnicodeDammit  # slow to import, and most files are UTF-8

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"])
    if decoded.original_encoding not in ("utf-8", None):
        remarks.append(f"decoded as {decoded.original_encoding} (--encoding says otherwise)")
    return decoded.unicode_markup or ""


def _decoded(data: bytes, encoding: str | None, remarks: list[str]) -> str:
    text = data.decode(encoding) if encoding else _in_guessed_encoding(data, remarks)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} holds a NUL, so it is not text, xlsx or Parquet, or it needs an --encoding.")
    return text


def _read_libsvm(text: str, remarks: list[str]) -> Content:
    """Indices are kept as written, so that a training and a test file agree."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    remarks.append("LIBSVM")
    check_size(n_values=text.count(":"))
    stream = io.BytesIO(text.encode())
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        line = stream.getvalue().count(b"\n", 0, stream.tell() - 1) + 1
        raise InputError(f"It cannot be read as LIBSVM at line {line}: {error}") from None
    if X.shape[1] - 1 > MOST_SPARSE_COLUMNS:
        raise InputError(f"It has the feature index {X.shape[1] - 1}; the limit is {MOST_SPARSE_COLUMNS:,}.")
    starts = enumerate(map(_LIBSVM_START.match, text.split("\n")), start=1)
    queries = {line: start["qid"] for line, start in starts if start}
    if not any(queries.values()):
        return Content(["label"], [pd.Series(y)], list(queries), matrix=sparse.csr_array(X))
    columns: list[pd.Series | None] = [pd.Series(list(queries.values())), pd.Series(y)]
    return Content(["qid", "label"], columns, list(queries), matrix=sparse.csr_array(X))


def read_file(path: Path, options: ReadOptions, remarks: list[str]) -> tuple[str, Content]:
    """The file's kind, which is told from its bytes and not its name, and what it holds."""
    try:
        data = _unpacked(path)
        if not data[:9].strip(b"\xef\xbb\xbf\xff\xfe"):  # byte order marks
            raise InputError("It is empty.")
        if data.startswith(_ZIP):
            from esl11bench.harness.data.tables.workbook import read_workbook  # slow to import

            return "xlsx", read_workbook(data, options, remarks)
        if data.startswith(b"PAR1\x15"):  # the signature, and the start of a page's header
            from esl11bench.harness.data.tables.parquet import read_parquet  # slow to import

            return "Parquet", read_parquet(data, remarks)
        text = _decoded(data, options.encoding, remarks)
        del data  # it is as large as the text
        if re.search(r"(?im)^[ \t]*@(relation|attribute)\s", text[:1_000_000]):
            return "ARFF", parse_arff(text, options, remarks)
        top = [line for line in text[:1_000_000].split("\n", 1000)[:1000] if ":" in line and line[:1] != "#"]
        if 2 * sum(bool(_LIBSVM_LINE.match(line)) for line in top) > len(top):
            return "LIBSVM", _read_libsvm(text, remarks)
        return "text", read_delimited(text, options, remarks)
    except InputError:
        raise
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"A byte on line {line} is not {error.encoding}. Check --encoding.") from None
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from None
    except (*_DAMAGE, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"It cannot be read: {error}") from None


def read_arff(path: Path) -> pd.DataFrame:
    """Every attribute of a dense ARFF file as it is declared, with nothing guessed or left out."""
    kind, content = read_file(path, ReadOptions(), [])
    if kind != "ARFF" or content.matrix is not None:
        raise InputError(f"{path} is not a dense ARFF file.")
    return pd.DataFrame(dict(zip(content.names, content.columns, strict=True)))
