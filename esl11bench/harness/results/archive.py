"""The file that holds one record: facts as JSON and arrays, in a NumPy archive without pickles."""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

_FACTS = "facts.json"
_LARGEST_RECORD = 4 << 30
_ZIP_HEADER = struct.Struct("<26xHH")  # before each member: the sizes of the name and the extra field that follow
_BEFORE_HEADER = 10  # bytes of a .npy file
DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    RuntimeError,
    MemoryError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
)


def jsonable(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def pack(facts: Mapping[str, object], arrays: Mapping[str, np.ndarray]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_FACTS, json.dumps({**facts, "arrays": sorted(arrays)}, default=jsonable))
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    return content.getvalue()


@lru_cache(1024)
def _layout(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    stream = io.BytesIO(header)
    np.lib.format.read_magic(stream)
    return np.lib.format.read_array_header_1_0(stream)


def _array(content: bytes) -> np.ndarray:
    """As `numpy.load` without pickles, which spends half of a study's reading on parsing the same few headers."""
    start = content.index(b"\n", _BEFORE_HEADER) + 1
    shape, is_fortran, dtype = _layout(content[:start])
    return np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C").copy()


def _member(whole: bytes, member: zipfile.ZipInfo) -> bytes:
    """As `ZipFile.read`, which takes seven times as long on members this small."""
    start = member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(whole, member.header_offset))
    content = whole[start : start + member.compress_size]
    if member.compress_type == zipfile.ZIP_DEFLATED:
        content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.file_size + 1)
    if len(content) != member.file_size or zlib.crc32(content) != member.CRC:
        raise ValueError(f"{member.filename} fails its checksum")
    return content


def unpack(path: Path) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    """The facts and the arrays. Every member has a checksum, so a damaged file raises one of `DAMAGE`."""
    if path.stat().st_size > _LARGEST_RECORD:
        raise ValueError(f"{path} is too large for a record")
    whole = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _LARGEST_RECORD:
            raise ValueError(f"{path} is too large for a record")
        members = {member.filename: _member(whole, member) for member in archive.infolist()}
    facts = dict(json.loads(members.pop(_FACTS)))
    arrays = {name.removesuffix(".npy"): _array(content) for name, content in members.items()}
    if sorted(arrays) != facts.pop("arrays"):
        raise ValueError(f"{path} does not hold the arrays that it lists")
    return facts, arrays
