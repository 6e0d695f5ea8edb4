"""Finding the user's modules without running them, and copying their source for the workers.

A worker runs the copies, so that it needs no shared disk, and an edit during a study does not reach its later cells.
"""

import ast
import linecache
import pickletools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

PACKAGE = "esl11bench"
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class _CopyLoader(SourceFileLoader):
    """Runs the copied bytes, whatever the file or its cached bytecode now holds."""

    def __init__(self, name: str, path: str, content: bytes) -> None:
        super().__init__(name, path)
        self._content = content

    def get_source(self, fullname: str) -> str:
        return decode_source(self._content)

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._content, self.path, "exec", dont_inherit=True)
        # So that tracebacks show these lines, though the file be absent or edited.
        linecache.cache[self.path] = len(self._content), None, self.get_source(fullname).splitlines(True), self.path
        return code


class SourceFile(NamedTuple):
    """A copy of one of the user's modules."""

    path: str | None  # None for a package without an __init__.py
    content: bytes
    folders: list[str]  # not empty for a package

    def spec(self, name: str) -> ModuleSpec | None:
        """Tell the import system how to import this copy."""
        if self.path is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = self.folders
            return spec
        loader = _CopyLoader(name, self.path, self.content)
        return spec_from_file_location(name, self.path, loader=loader, submodule_search_locations=self.folders or None)


def top_name(module: str) -> str:
    return module.partition(".")[0]


def place_of(spec: ModuleSpec) -> Path | None:
    """The module's file, or the first folder of a package that has none."""
    if spec.has_location and spec.origin:
        return Path(spec.origin)
    return next((Path(folder) for folder in spec.submodule_search_locations or ()), None)


class Locator:
    """Finds what an import would, without running the module or its parents.

    Parameters
    ----------
    folders : sequence of str
        The user's own, which are searched before `sys.path`.
    loaded : mapping
        Modules that are already imported, perhaps from a folder that is not on the path.
    """

    def __init__(self, folders: Sequence[str], loaded: Mapping[str, ModuleType]) -> None:
        others = [str(Path(folder).absolute()) for folder in sys.path]
        self.search_path = list(dict.fromkeys([*folders, *others]))
        self.library_folders = [Path(folder) for folder in others if folder not in folders and _has_libraries(folder)]
        self._loaded = loaded
        self._finders = [finder for finder in sys.meta_path if _is_editable_install(finder)]
        self._found: dict[str, ModuleSpec | None] = {}

    def find(self, name: str) -> ModuleSpec | None:
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def is_in_library(self, path: Path) -> bool:
        return bool(_LIBRARY_FOLDERS.intersection(path.parts)) or any(map(path.is_relative_to, self.library_folders))

    def is_installed(self, spec: ModuleSpec) -> bool:
        place = place_of(spec)
        return place is None or self.is_in_library(place)

    def _search(self, name: str) -> ModuleSpec | None:
        loaded = getattr(self._loaded.get(name), "__spec__", None)
        if loaded and loaded.name == name:
            return loaded
        parent, _, last = name.rpartition(".")
        if parent:
            above = self.find(parent)
            folders = list(above.submodule_search_locations or ()) if above else []
        else:
            folders = self.search_path
        spec = PathFinder.find_spec(last, folders) if folders and last else None
        if spec:
            spec.name = name
            if spec.submodule_search_locations is not None:  # a namespace's would follow sys.path
                spec.submodule_search_locations = list(spec.submodule_search_locations)
            return spec
        others = (finder.find_spec(name, folders if parent else None) for finder in self._finders)
        return next(filter(None, others), None)


def _has_libraries(folder: str) -> bool:
    return Path(folder).name in _LIBRARY_FOLDERS or any(Path(folder).glob("*.dist-info"))


def _is_editable_install(finder: object) -> bool:
    return "editable" in getattr(finder, "__module__", "").lower()


def texts_in_pickle(pickled: bytes) -> set[str]:
    return {argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)}


def modules_in_pickle(pickled: bytes) -> set[str]:
    """Find the texts in a pickle that name modules imported here, which include all that it refers to."""
    return texts_in_pickle(pickled) & set(sys.modules)


def gather_sources(modules: Iterable[str], locator: Locator, sources: dict[str, SourceFile]) -> None:
    """Add those of the modules that are the user's own to `sources`, with those that they may import later on."""
    waiting = list(modules)
    while waiting:
        name = waiting.pop()
        if name in sources or top_name(name) in (PACKAGE, "__main__", ""):
            continue
        spec = locator.find(name)
        if spec is None or locator.is_installed(spec) or top_name(name) in sys.stdlib_module_names:
            continue
        if spec.origin and not spec.origin.endswith(".py"):
            continue
        folders = list(spec.submodule_search_locations or ())
        parent = name.rpartition(".")[0]
        with suppress(OSError, SyntaxError, ValueError, ImportError):  # the worker will meet the fault, and name it
            content = Path(spec.origin).read_bytes() if spec.origin else b""
            sources[name] = SourceFile(spec.origin, content, folders)
            waiting += [parent, *named_imports(content, name if folders else parent)]


def named_imports(source: bytes, package: str) -> Iterator[str]:
    """The modules that some source may import, as far as can be told without running it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and node.args and isinstance(first := node.args[0], ast.Constant):
            called = getattr(node.func, "attr", getattr(node.func, "id", ""))
            if called in ("import_module", "__import__"):
                yield str(first.value)
