"""In a worker: noting each import, whether by a statement or by a computed name, and running the shipped sources."""

import builtins
import linecache
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType, ModuleType

from esl11bench.harness.execution.processes import serving
from esl11bench.harness.execution.usage.journal import ABSENT, Event, Kind, short_digest, signature
from esl11bench.harness.study.shipping import PACKAGE, Locator, SourceFile, place_of, top_name

KERNELS = f"{PACKAGE}.kernels"
# Their own settings, and the packages that they try to import, are not the user's doing.
_WELL_KNOWN = {PACKAGE, "numpy", "scipy", "pandas", "sklearn", "numba", "xgboost", "catboost"}

_noted: set[Event] = set()


def note(kind: Kind, name: str, detail: str = "") -> None:
    event = Event(kind, name, detail)
    if event not in _noted:
        _noted.add(event)
        serving.write_journal(event.to_line())


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def caller() -> FrameType:
    """The innermost frame that belongs neither to the standard library nor to the watching."""
    frame = sys._getframe()
    while frame.f_back:
        name = module_of(frame)
        if top_name(name) not in sys.stdlib_module_names and not name.startswith(__package__):
            break
        frame = frame.f_back
    return frame


@cache
def _is_in_library(locator: Locator, file: str) -> bool:
    return locator.is_in_library(Path(file))


class _CopiedSource(SourceFileLoader):
    """Runs the very bytes that were noted. Python would reuse bytecode after a quick edit of equal length."""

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


class ImportWatcher(MetaPathFinder):
    """In a shared template it notes only how our own modules import each other. `follow_method` widens that."""

    def __init__(self) -> None:
        self.locator: Locator | None = None
        self._sources: Mapping[str, SourceFile] = {}
        self._named: set[str] = set()
        self._seen: set[object] = set()

    def install(self) -> None:
        plain_statement = builtins.__import__
        bootstrap = vars(sys.modules["importlib._bootstrap"])
        plain_by_name = bootstrap["_gcd_import"]  # which `import_module` calls, however it was itself imported

        def statement(
            name: str,
            globals: Mapping[str, object] | None = None,
            locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> ModuleType:
            module = plain_statement(name, globals, locals, fromlist, level)  # type: ignore[arg-type]
            # Libraries repeat some imports thousands of times in a timed fit, so each is looked at only once.
            frame = sys._getframe(1)
            key = frame.f_globals.get("__name__"), name, tuple(fromlist or ()), level
            if key not in self._seen:
                self._seen.add(key)
                self._imported(frame, name, fromlist, level)
            return module

        def by_name(name: str, package: str | None = None, level: int = 0) -> ModuleType:
            module = plain_by_name(name, package, level)
            if self.locator:
                self._requested(resolve_name("." * level + name, package), caller())
            return module

        builtins.__import__ = statement
        bootstrap["_gcd_import"] = by_name
        sys.meta_path.insert(0, self)

    def follow_method(self, locator: Locator, sources: Mapping[str, SourceFile], modules: Sequence[str]) -> None:
        self.locator = locator
        self._sources = sources
        self._seen.clear()
        self._named = {top_name(module) for module in modules} - _WELL_KNOWN

    def is_users(self, frame: FrameType) -> bool:
        """Whether the code is in the user's own files, or in an installed package that the method names."""
        top = top_name(module_of(frame))
        if self.locator is None or top in _WELL_KNOWN or top in sys.stdlib_module_names:
            return False
        return top in self._named or not _is_in_library(self.locator, frame.f_code.co_filename)

    def _imported(self, frame: FrameType, name: str, fromlist: Sequence[str] | None, level: int) -> None:
        importer = module_of(frame)
        # Compiled code, such as pickle's, passes a list. What it imports is no standing need of its caller's.
        is_our_statement = top_name(importer) == PACKAGE and not isinstance(fromlist, list)
        if not is_our_statement and (self.locator is None or top_name(importer) in _WELL_KNOWN - {PACKAGE}):
            return
        if level:
            name = resolve_name("." * level + name, frame.f_globals.get("__package__") or importer)
        members = [f"{name}.{item}" for item in fromlist or ()]
        for module in name, *filter(sys.modules.__contains__, members):
            if not is_our_statement:
                self._requested(module, frame)
            elif top_name(module) not in sys.stdlib_module_names:
                note(Kind.IMPORT, module if top_name(module) == PACKAGE else top_name(module), importer)

    def _requested(self, module: str, frame: FrameType) -> None:
        """The finder does not hear of a module that a template had already imported."""
        top = top_name(module)
        if top == PACKAGE:
            note(Kind.IMPORT, module)
        elif top not in sys.stdlib_module_names and self.is_users(frame):
            note(Kind.IMPORT, top)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname == KERNELS and self.locator and serving.is_worker():
            serving.notify(serving.Notice.NEEDS_KERNELS)
            os._exit(0)
        if fullname in self._sources:
            return self._copied(fullname, self._sources[fullname], by_name=True)
        is_ours = top_name(fullname) == PACKAGE
        if not is_ours and self.locator is None:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None)
        if is_ours and spec and isinstance(spec.loader, SourceFileLoader):
            note(Kind.MODULE, fullname, short_digest(Path(spec.loader.path).read_bytes()))
        if is_ours or self.locator is None:
            return spec
        return self._noted(fullname, spec, self.locator)

    def _noted(self, name: str, spec: ModuleSpec | None, locator: Locator) -> ModuleSpec | None:
        if spec is None:
            if self.is_users(caller()) and locator.find(name) is None:
                note(Kind.MODULE, name, ABSENT)
            return None
        place = place_of(spec)
        if place is None or (place.is_relative_to(STANDARD_LIBRARY) and not locator.is_in_library(place)):
            return spec
        # A module that was reached by changing sys.path cannot be found again by its name, so it counts as a file.
        expected = locator.find(name)
        by_name = expected is not None and place_of(expected) == place
        if by_name and locator.is_installed(spec):
            note(Kind.IMPORT, top_name(name))
            return spec
        if type(spec.loader) is SourceFileLoader and not locator.is_installed(spec):
            folders = list(spec.submodule_search_locations or ())
            return self._copied(name, SourceFile(str(place), place.read_bytes(), folders), by_name)
        note(Kind.FILE, str(place.absolute()), signature(str(place)))
        return spec

    def _copied(self, name: str, source: SourceFile, by_name: bool) -> ModuleSpec | None:
        if by_name:
            note(Kind.IMPORT, top_name(name))
            note(Kind.MODULE, name, short_digest(source.content))
        if source.path is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = source.folders
            return spec
        if by_name:
            note(Kind.PLACE, name, source.path)
        else:
            note(Kind.FILE, str(Path(source.path).absolute()), signature(source.path))
        loader = _CopiedSource(name, source.path, source.content)
        folders = source.folders or None
        return spec_from_file_location(name, source.path, loader=loader, submodule_search_locations=folders)


STANDARD_LIBRARY = Path(os.__file__).parent
watcher = ImportWatcher()
