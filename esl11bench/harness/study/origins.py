"""Where a study's code and data came from, recorded so that `history` can name a run and `refit` can find them."""

import inspect
import json
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from esl11bench.harness.results.manifest import Commit, DataOrigin, Manifest, Recipe
from esl11bench.harness.study.building import Foreign, Method, addresses, locate
from esl11bench.harness.study.methods import GivenEstimator
from esl11bench.harness.study.shipping import Locator, SourceFile, gather_sources, modules_in_pickle
from esl11bench.harness.study.spec import Reading, Settings, Source, Study

_GIT_TIMEOUT = 20
# Results get shared, so an object's parameters are not stored if they may hold a password, or are as long as data.
_CREDENTIAL = re.compile(r'(?i)(key|token|secret|password|passwd|auth|authorization|credentials?)": ["{\[]|://')
_LONGEST_PARAMETERS = 20_000


def _git(folder: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=_GIT_TIMEOUT)
    return done.stdout.decode(errors="surrogateescape").strip()


def find_commit(files: Sequence[Path], folder: Path) -> Commit | None:
    """That of the first repository that holds one of the user's source files, or else holds `folder`."""
    for place in dict.fromkeys([*(file.parent for file in files), folder]):
        with suppress(OSError, subprocess.SubprocessError):  # there may be no git, no repository or no commit
            root = Path(_git(place, "rev-parse", "--show-toplevel"))
            name, time = _git(root, "log", "-1", "--no-show-signature", "--format=%H %ct").split()
            changes = _git(root, "status", "--porcelain", "--untracked-files=no")
            # Of the files that git does not track, only the code counts, and not the results that lie beside it.
            if inside := [str(file) for file in files if file.is_relative_to(root)]:
                changes += _git(root, "ls-files", "--others", "--", *inside)
            n_ancestors = int(_git(root, "rev-list", "--count", "HEAD")) - 1
            return Commit(hash=name, time=int(time), n_ancestors=n_ancestors, is_dirty=bool(changes))
    return None


def _source_files(methods: Sequence[Method], folders: Sequence[str]) -> list[Path]:
    """The files of the user's own modules that the methods name, found without importing them."""
    sources: dict[str, SourceFile] = {}
    locator, scripts = Locator(folders, sys.modules), []
    for method in methods:
        named = [method.spec.estimator or "", *addresses([method.spec.params, method.spec.before])]
        modules = modules_in_pickle(method.pickled) if method.pickled else set()
        gather_sources([*sorted(modules), *(address.partition(":")[0] for address in named)], locator, sources)
        if "__main__" in modules:
            scripts.append(getattr(sys.modules["__main__"], "__file__", None))
    return [Path(path).resolve() for path in (*scripts, *(source.path for source in sources.values())) if path]


def as_tuple(items: list[object]) -> tuple[object, ...]:
    """What a stored recipe calls to make a tuple, which JSON lacks."""
    return tuple(items)


def _address(named: Foreign) -> str:
    address = f"{named.__module__}:{named.__qualname__}"
    if locate(address) is not named:
        raise ValueError(f"{address} names something else")
    return address


def _as_json(value: Foreign) -> Foreign:
    """A form from which `building.made` makes an equal value. It raises if there is none."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        items = [_as_json(item) for item in value]
        return items if isinstance(value, list) else {"make": _address(as_tuple), "items": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _as_json(item) for key, item in value.items()}
    if inspect.isclass(value) or inspect.isfunction(value):
        return {"make": "pkgutil:resolve_name", "name": _address(value)}
    import joblib
    from sklearn.base import clone

    params = value.get_params(deep=False)
    if joblib.hash(clone(type(value)(**params))) != joblib.hash(clone(value)):  # as after `set_output`
        raise ValueError(f"{value} has settings beside its parameters")
    return {"make": _address(type(value)), **_as_json(params)}


def _method_table(method: Method, given: object) -> Settings | None:
    """The method as a study file would give it. None if it holds an object that only a pickle could keep."""
    try:
        table = _as_json(method.spec.model_dump(exclude_defaults=True))
        if inspect.isclass(given) or inspect.isfunction(given):
            table["estimator"] = _address(given)
        elif given is not None:
            params = _as_json(given)
            if len(text := json.dumps(params)) > _LONGEST_PARAMETERS or _CREDENTIAL.search(text):
                return None
            table["estimator"] = params.pop("make")
            table["params"] = params | table.get("params", {})
    except Exception:  # the user's objects may raise anything, and the study does not depend on this
        return None
    return dict(table)


def record_code(
    manifest: Manifest, study: Study, methods: Sequence[Method], estimators: Sequence[GivenEstimator], folder: Path
) -> None:
    """Add the git commit, and how to make each method again. `folder` is that of the study's file."""
    folders = list(dict.fromkeys(str(place.absolute()) for place in (Path(), folder)))
    if manifest.cells:  # shipped scores alone owe nothing to the user's code
        manifest.commit = find_commit(_source_files(methods, folders), folder)
    families = dict.fromkeys(method.family for method in methods if method.pickled)
    objects = [given.estimator for given in estimators if not isinstance(given.estimator, str)]
    by_family = dict(zip(families, objects, strict=True))
    for method in methods:
        manifest.methods[method.name].recipe = Recipe(
            table=_method_table(method, by_family.get(method.family)),
            is_builtin=method.is_builtin,
            selection=study.selection.model_dump(exclude_defaults=True),
            folders=[] if method.is_builtin else folders,
        )


def record_sources(manifest: Manifest, sources: Mapping[str, Reading], folder: Path, data_dir: Path | None) -> None:
    """Add how each data set was read and, if it is a `Source`, from where. Relative paths start from `folder`."""
    for name in sources.keys() & manifest.datasets.keys():
        about, source = manifest.datasets[name], sources[name]
        about.origin = DataOrigin(reading=source.model_dump(include=set(Reading.model_fields), exclude_defaults=True))
        if isinstance(source.weights, str):
            about.weights = source.weights
        if isinstance(source, Source):
            paths = [folder / path.expanduser() for path in (source.path, source.test) if path]
            about.origin.files = [str(path.absolute()) for path in paths]
            about.origin.is_in_catalogue = not paths
            about.origin.data_dir = str(data_dir.absolute()) if data_dir and not paths else None
