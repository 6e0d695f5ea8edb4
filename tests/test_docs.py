"""The docs' examples run, and their links lead somewhere.

A comment above a block says what to do with it: `file: NAME` saves it, `run` runs a command, `not run` spares
a block of Python, and `long` leaves a block to the long tests. The quick tests only plan a study, with
`--dry-run`, unless a later example reads its results.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)```", re.DOTALL)


class Example(NamedTuple):
    note: str
    language: str
    code: str

    @property
    def is_file(self):
        return self.note.startswith("file: ")

    @property
    def words(self):
        """A command's, after the program's name."""
        return shlex.split(self.code, comments=True)[1:]


def examples(page):
    """One for each block, or for each command of a block."""
    found = []
    for note, language, code in BLOCK.findall(page.read_text("utf-8")):
        if note == "not run" or (not note and language != "python"):
            continue
        if language == "sh" and not note.startswith("file: "):
            found += [Example(note, language, line) for line in code.replace("\\\n", " ").splitlines()]
        else:
            found.append(Example(note, language, code))
    return found


def plan_suffices(words, later):
    if words[0] not in ("run", "compare") or "--dry-run" in words:
        return False
    folder = words[words.index("--out") + 1] if "--out" in words else "results/"
    return not any(folder in example.code for example in later)


def follow(chosen, folder, run_command):
    """Save the files and run the commands, and return a script of the blocks of Python."""
    shutil.copytree(ROOT / "datasets", folder / "datasets")
    script = ""
    for position, example in enumerate(chosen):
        if example.is_file:
            (folder / example.note.removeprefix("file: ")).write_text(example.code)
        elif example.language == "python":
            script += example.code
        elif example.code.startswith("python "):
            subprocess.run([sys.executable, *example.words], cwd=folder, check=True)
        else:
            run_command(example.words, chosen[position + 1 :])
    (folder / "example.py").write_text(script)
    return folder / "example.py"


WITH_EXAMPLES = [page for page in PAGES if examples(page)]


# tests/study/test_paper.py follows paper.md, cut down.
@pytest.mark.parametrize(
    "page", [page for page in WITH_EXAMPLES if page.name != "paper.md"], ids=lambda page: page.name
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_examples(page, project, monkeypatch):
    def run_command(words, later):
        if plan_suffices(words, later):
            words.append("--dry-run")
        project.run(*words)

    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    quick = [example for example in examples(page) if example.note != "long"]
    runpy.run_path(str(follow(quick, project.folder, run_command)), run_name="__main__")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
@pytest.mark.long
def test_examples_in_full(page, project):
    script = follow(examples(page), project.folder, lambda words, _: project.run(*words))
    done = subprocess.run([sys.executable, script], cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in anchors(path)


def test_the_manuals_front_page_links_to_every_other_page():
    front = (ROOT / "docs" / "index.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"({page.name})" not in front] == ["index.md"]


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`((?:\w+/)+\w+\.(?:py|toml))`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert named
    assert [name for name in named if not (ROOT / name).exists() and not (ROOT / "esl11bench" / name).exists()] == []
