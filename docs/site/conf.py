"""Sphinx's settings for `make docs`.

The source folder is the whole repository, so that a link from a page to a file outside docs/ works as it does in a
clone. The pages are plain Markdown, and what only the site needs is added here as they are read.
"""

import logging
import re
import sys
from pathlib import Path

from sphinx.application import Sphinx

import esl11bench

sys.path.insert(0, str(Path(__file__).parent))
logging.getLogger("arviz").disabled = True  # it announces its settings on import

project = "esl11bench"
release = esl11bench.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc", "reference"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "datasets/README.md", "docs/*.md", "docs/generated/*"]
exclude_patterns = [".*", "build", "results"]
myst_heading_anchors = 6
smartquotes = False  # it would turn an option's two hyphens into a dash

default_role = "py:obj"  # what a docstring quotes in backticks is code, and a link if it is a public name
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"esl11bench {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_use_index = False
html_copy_source = False
html_show_copyright = False
templates_path = ["templates"]
html_additional_pages = {"index": "forward.html"}


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """Make the sidebar from the front page, with a part for each heading and an entry for each item of its list."""
    if name != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        entries = [f"{title} <{page}>" for title, page in re.findall(r"(?m)^- \[(.*?)\]\((.*?)\.md\)", section)]
        if entries:
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *entries, "```\n"])


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
