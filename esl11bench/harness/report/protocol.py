"""The report's sentences, which the templates write: its protocol, captions and conclusion."""

import hashlib
import operator
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import platformdirs

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import footnote_signs
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.ranks import ALPHA

TEMPLATES = Path(__file__).with_name("templates")


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Kept in the user's cache, as compiling the templates takes longer than filling them. It may be lost or locked."""

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), "%s")
        # The options and filters that these modules give to Jinja are compiled in.
        code = b"".join(path.read_bytes() for path in sorted(TEMPLATES.parent.glob("*.py")))
        self._compiler = f"{jinja2.__version__} {hashlib.sha256(code).hexdigest()}"

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return f"{name}.{sys.implementation.cache_tag}"

    def get_source_checksum(self, source: str) -> str:
        return super().get_source_checksum(self._compiler + source)

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(Exception):  # a damaged file can raise almost anything
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _compiled_templates() -> _CompiledTemplates | None:
    with suppress(RuntimeError):  # there is no home folder
        folder = platformdirs.user_cache_path("esl11bench") / "templates"
        if folder.is_absolute():  # an older platformdirs leaves the "~"
            return _CompiledTemplates(folder)
    return None


def template_environment(**options: Any) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    return jinja2.Environment(loader=loader, bytecode_cache=_compiled_templates(), **options)


@cache
def _environment() -> jinja2.Environment:
    """For templates of plain text. Each value is put on one line, so that no name can start a paragraph."""
    environment = template_environment(undefined=jinja2.StrictUndefined, finalize=text.one_line)
    environment.globals.update(text=text, ALPHA=ALPHA, footnote_signs=footnote_signs)
    environment.filters.update(listing=text.listing, counted=text.counted, apply=lambda items, how: map(how, items))
    environment.tests.update(contains=operator.contains, passes=lambda value, test: test(value))
    return environment


@cache
def macros(template: str) -> jinja2.environment.TemplateModule:
    return _environment().get_template(f"{template}.j2").module


def paragraphs(template: str, macro: str, *arguments: object) -> list[str]:
    """Call a macro that writes one paragraph on each line."""
    lines = getattr(macros(template), macro)(*arguments).splitlines()
    return [text.one_line(line) for line in lines if line.strip()]


def caption(macro: str, *arguments: object) -> str:
    """Call a macro of captions.j2."""
    return " ".join(paragraphs("captions", macro, *arguments))


def protocol_text(study: StoredStudy) -> str:
    return " ".join(paragraphs("protocol", "protocol", study))


def reference_text(study: StoredStudy) -> str:
    """Say which scores shipped with the package. The text is empty if none did."""
    return " ".join(paragraphs("protocol", "reference", study))


def caveats(study: StoredStudy) -> list[str]:
    return list(dict.fromkeys(paragraphs("protocol", "caveats", study)))
