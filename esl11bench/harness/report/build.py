"""Writing a study's report into its folder."""

import hashlib
import json
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from rich.console import Console

from esl11bench.harness.console import say
from esl11bench.harness.report.protocol import macros
from esl11bench.harness.results.manifest import SCRATCH
from esl11bench.harness.results.store import Store
from esl11bench.harness.results.study import StoredStudy

_STAMP = f"{SCRATCH}/report.json"
_PACKAGE = Path(__file__).parents[1]


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _inputs_digest(study: StoredStudy) -> str:
    """Digest all that a report depends on. A cell that is run again has other times, so those stand for it."""
    sources = [path for name in ("report", "results", "stats") for path in sorted((_PACKAGE / name).rglob("*.*"))]
    code = [path.read_bytes() for path in sources if path.suffix in (".py", ".j2", ".css", ".js", ".toml", ".mplstyle")]
    cells = [(cell.status, cell.finished, cell.fit_seconds) for cell in study.run_cells.values()]
    selections = [(found.status, found.finished, found.seconds) for found in study.selections.values()]
    return _digest([*code, study.manifest.to_bytes(), repr([cells, selections]).encode()])


def prepare_report() -> None:
    """Import and compile what every report needs, which can be done while its cells run."""
    import_module("esl11bench.harness.report.page")
    macros("captions")


def write_report(study: StoredStudy, store: Store, console: Console) -> None:
    from esl11bench.harness.report.page import report_files  # which a report that is up to date does not need

    say(console, "Writing the report.")
    files = report_files(study)
    store.replace_outputs(files)
    stamp = {"inputs": _inputs_digest(study), "files": list(files), "outputs": _digest(files.values())}
    store.write(_STAMP, json.dumps(stamp).encode())


def _is_current(study: StoredStudy, folder: Path) -> bool:
    try:
        stamp = json.loads((folder / _STAMP).read_bytes())
        if stamp["inputs"] != _inputs_digest(study):
            return False
        return bool(stamp["outputs"] == _digest((folder / name).read_bytes() for name in stamp["files"]))
    except (OSError, ValueError, KeyError, TypeError):
        return False


def refresh_report(study: StoredStudy, store: Store, console: Console) -> None:
    """Write the report unless the folder already holds this very one."""
    if not _is_current(study, store.folder):
        write_report(study, store, console)
