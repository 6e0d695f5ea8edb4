"""A disk cache for compiled kernels that cannot go stale.

Numba's own cache misses a callee edited in another file, and changed options. This one is keyed on
everything that shapes the machine code, and keeps one self-checking file per kernel and signature.
"""

import functools
import hashlib
import os
import pickle
import sys
import uuid
import warnings
from pathlib import Path

import llvmlite
import numba
import numpy
import platformdirs
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps

from esl11bench.kernels.jit.linking import Export, publish
from esl11bench.kernels.jit.processor import CPU_FEATURES, CPU_NAME, LANES

_DIGEST_SIZE = hashlib.sha256().digest_size
_KERNELS = Path(__file__).parents[1]
# No other kernel calls those in these folders, so an edit there leaves the others' machine code good.
_LEAVES = ("hmc", "digits", "diffusion", "trees")
# Read at import, so that an edit during a long run cannot file old machine code under a new key.
_SOURCES = {path.relative_to(_KERNELS): path.read_bytes() for path in sorted(_KERNELS.rglob("*.py"))}


def _root() -> Path | None:
    """The cache's folder, or None for an account with no home.

    No temporary or current folder stands in for the home, because others could put code there for us to load.
    """
    if named := os.environ.get("ESL11BENCH_KERNEL_CACHE"):
        return Path(named)
    try:
        folder = platformdirs.user_cache_path("esl11bench") / "kernels"
    except RuntimeError:
        return None
    return folder if folder.is_absolute() else None  # older releases of platformdirs leave the "~" in place


ROOT = _root()
_dispatchers: dict[str, Dispatcher] = {}


@functools.cache
def _folder(leaf: str | None) -> Path | None:
    """The folder for one group of kernels, named after all that shapes their machine code."""
    if ROOT is None:
        return None
    versions = sys.version, numba.__version__, llvmlite.__version__, numpy.__version__
    options = [getattr(numba.config, name) for name in ("OPT", "BOUNDSCHECK", "ENABLE_AVX", "LOOP_VECTORIZE")]
    digest = hashlib.sha256(repr((versions, options, CPU_NAME, CPU_FEATURES, LANES)).encode())
    for path, source in _SOURCES.items():
        if path.parts[0] == leaf or path.parts[0] not in _LEAVES:
            digest.update(path.as_posix().encode() + source)
    return ROOT / digest.hexdigest()[:24]


@functools.cache
def _warn_once() -> None:
    where = f"in {ROOT}" if ROOT else "without a home folder"
    warnings.warn(
        f"Compiled kernels cannot be saved {where}, so each process compiles them again. "
        "Set ESL11BENCH_KERNEL_CACHE to a folder that can be written.",
        stacklevel=1,
    )


class KernelCache(NullCache):
    """Stands in for a Numba dispatcher's cache."""

    def __init__(self, name: str, dispatcher: Dispatcher) -> None:
        _dispatchers[name] = dispatcher
        self._name = name
        subject = name.removeprefix("esl11bench.kernels.").partition(".")[0]
        self._folder = _folder(subject if subject in _LEAVES else None)

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        if self._folder is None:
            return None
        export = Export(self._name, signature)
        try:
            stored = (self._folder / export.symbol).read_bytes()
        except OSError:
            return None
        checksum = stored[:_DIGEST_SIZE]
        payload = stored[_DIGEST_SIZE:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        called, parts = pickle.loads(payload)
        for callee in called:
            _dispatchers[callee.kernel].compile(callee.signature)
        compiled = CompileResult._rebuild(context, *parts)
        publish(compiled, export)
        return compiled

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds addresses of this process, so it cannot be cached")
        export = Export(self._name, signature)
        publish(compiled, export)
        if self._folder is None:
            _warn_once()
            return
        payload = dumps((compiled.library.called, compiled._reduce()))
        partial = self._folder / f"partial-{uuid.uuid4().hex}"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(self._folder / export.symbol)
        except OSError:
            _warn_once()
