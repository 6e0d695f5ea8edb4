"""The report's sentences, which the templates write: its protocol, captions and conclusion."""

import operator
from functools import cache
from pathlib import Path

import jinja2

from esl11bench.harness.report import text
from esl11bench.harness.report.analysis import footnote_signs
from esl11bench.harness.results.study import StoredStudy
from esl11bench.harness.stats.ranks import ALPHA

TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> jinja2.Environment:
    """For templates of plain text. Each value is put on one line, so that no name can start a paragraph."""
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, finalize=text.one_line)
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
