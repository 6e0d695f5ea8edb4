"""A Sphinx extension that writes the reference, from the public names' docstrings and the commands' `--help`."""

import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from sphinx.application import Sphinx
from typer.main import get_command
from typer.testing import CliRunner

import esl11bench
import esl11bench.network
from esl11bench.cli.app import app as command_line

# Users meet these as what a public call returns, and never import them.
RETURNED = [
    "esl11bench.harness.results.stored.Results",
    "esl11bench.harness.refitting.model.RefittedModel",
    "esl11bench.harness.refitting.model.RefittedClassifier",
    "esl11bench.harness.refitting.model.RefittedRegressor",
    "esl11bench.harness.data.dataset.Dataset",
]
# What scikit-learn gives to every estimator is in its own manual.
FOREIGN_BASES = "BaseEstimator, _MetadataRequester, _SetOutputMixin, ValueError, BaseException, tuple, object"


def heading(text: str, rule: str) -> str:
    return f"{text}\n{rule * len(text)}\n\n"


def commands(command: object, words: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The words that call this command, and each one below it."""
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


def page_of_commands() -> str:
    page = heading("Commands", "=")
    for words in commands(get_command(command_line)):
        shown = CliRunner().invoke(command_line, [*words, "--help"], prog_name="esl11bench", catch_exceptions=False)
        page += heading(" ".join(["esl11bench", *words]), "-")
        page += f".. code-block:: text\n\n{textwrap.indent(shown.output, '   ')}\n"
    return page


def page_of_name(address: str) -> str:
    page = heading(address.rpartition(".")[2], "=")
    documented = pkgutil.resolve_name(address)
    if not inspect.isclass(documented):
        return f"{page}.. autofunction:: {address}\n"
    requests = ", ".join(name for name in dir(documented) if name.startswith("set_") and name.endswith("_request"))
    options = [":members:", ":undoc-members:", f":inherited-members: {FOREIGN_BASES}", f":exclude-members: {requests}"]
    return f"{page}.. autoclass:: {address}\n" + "".join(f"   {option}\n" for option in options)


def page_of_group(title: str, addresses: list[str]) -> str:
    summaries = "".join(f"   ~{address}\n" for address in addresses)
    pages = "".join(f"   {address}\n" for address in addresses)
    return (
        f"{heading(title, '=')}.. autosummary::\n   :nosignatures:\n\n{summaries}\n.. toctree::\n   :hidden:\n\n{pages}"
    )


def groups() -> dict[str, list[str]]:
    names = [f"esl11bench.{name}" for name in esl11bench.__all__]
    classes = [name for name in names if inspect.isclass(pkgutil.resolve_name(name))]
    return {
        "Functions": [name for name in names if name not in classes],
        "Classes": classes,
        "Networks": [f"esl11bench.network.{name}" for name in esl11bench.network.__all__],
        "Returned objects": RETURNED,
    }


def parts() -> dict[str, str]:
    """The pages that docs/reference.md lists, by file name."""
    listed = {title.lower().replace(" ", "-"): page_of_group(title, names) for title, names in groups().items()}
    return {"commands": page_of_commands()} | listed


def write_pages(app: Sphinx) -> None:
    folder = Path(app.srcdir) / "docs" / "generated"
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    pages = parts() | {address: page_of_name(address) for names in groups().values() for address in names}
    for name, text in pages.items():
        (folder / f"{name}.rst").write_text(text, "utf-8")


def list_pages(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "docs/reference":
        entries = "".join(f"generated/{part}\n" for part in parts())
        source[0] += f"\n## Contents\n\n```{{toctree}}\n:maxdepth: 2\n\n{entries}```\n"


def skip_fields(_app: Sphinx, _kind: str, _name: str, member: object, _skip: bool, _options: object) -> bool | None:
    """The class's docstring lists its fields, and any properties that have no docstring of their own."""
    is_explained_property = isinstance(member, property | cached_property) and member.__doc__
    return None if callable(member) or is_explained_property else True


def adapt_docstring(_app: Sphinx, _kind: str, _name: str, member: object, _options: object, lines: list[str]) -> None:
    if (getattr(member, "__module__", None) or "").startswith("sklearn."):
        # The rest links to pages of scikit-learn's own manual.
        summary = " ".join(takewhile(bool, lines))
        lines[:] = [re.sub(r":\w+:`(.*?) <.*?>`", r"\1", summary), "", "This is scikit-learn's method.", ""]
    # In a shape such as (n_samples, k_), the underscore would make a link.
    lines[:] = [re.sub(r"of shape \(.*?\)", lambda shape: re.sub(r"_\b", r"\\_", shape[0]), line) for line in lines]
    # A docstring names a page by its file, which suits `help()`.
    lines[:] = [re.sub(r"\b(docs/\w+)\.md\b", r":doc:`/\1`", line) for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("autodoc-process-docstring", adapt_docstring, priority=400)  # before numpydoc reads the sections
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_pages)
