"""The report's page in a real browser. Only local files are loaded."""

import shutil

import numpy as np
import pytest

from esl11bench.harness.report.page import report_files
from tests.report.made_up import with_mistakes

playwright = pytest.importorskip("playwright.sync_api")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
SCRIPT = "<img src=x onerror=alert(1)>"
SECONDS = {"mine": 1.5, "forest-10": 1200.0, "forest-9": 9.0, SCRIPT: 0.00002, "broken": 1.0}


def written(study, folder):
    path = folder / "report.html"
    path.write_bytes(report_files(study)["report.html"])
    return path.as_uri()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its times would be in another order as text, and one data set has the name of a method."""
    mistakes = {"mine": [18] * 3, "forest-10": [4] * 3, "forest-9": [20] * 3, SCRIPT: [90] * 3, "broken": ["error"] * 3}
    study = with_mistakes(mistakes, ["one", "two", "mine"], folds=2, cpu_seconds=lambda cell: SECONDS[cell.method])
    study.manifest.methods["mine"].is_own = True
    return written(study, tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Its table of scores has too many columns for one part."""
    rng = np.random.default_rng(0)
    names = [f"a_long_name_with_nowhere_to_break_{number}" for number in range(32)]
    study = with_mistakes({name: rng.integers(1, 99, 13) for name in names}, [f"{name}s" for name in names[:13]])
    for cell in study.cells.values():
        cell.probabilities = None  # fewer figures to draw
    return written(study, tmp_path_factory.mktemp("wide"))


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page, and at the end checks that it raised no error and asked for nothing but itself."""
    pages, problems = [], []

    def open_page(address, width=1366, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def leaders(page):
    return [name.removesuffix(" *") for name in page.locator("#leaderboard td .name:visible").all_inner_texts()]


@pytest.mark.parametrize("scripts", [True, False])
def test_it_opens_on_the_leaderboard_beside_the_plot(visit, small, scripts):
    page = visit(small, java_script_enabled=scripts)
    assert leaders(page) == ["forest-10", "mine", "forest-9", SCRIPT, "broken"]
    table, plot = (page.locator(f"#leaderboard {part}").bounding_box() for part in ("table", "svg"))
    assert table["x"] + table["width"] <= plot["x"] and max(box["y"] + box["height"] for box in (table, plot)) < 800
    assert page.locator("#leaderboard tr:has(.yours) .name").all_inner_texts() == ["mine"]
    assert page.locator("#methods").is_visible() == scripts


def test_a_column_sorts_by_number_both_ways_with_blanks_last(visit, small):
    page = visit(small)
    heading = page.locator("#leaderboard th", has_text="Typical seconds")
    heading.click()
    assert leaders(page) == [SCRIPT, "mine", "forest-9", "forest-10", "broken"]
    heading.locator("button").press("Enter")
    assert leaders(page) == ["forest-10", "forest-9", "mine", SCRIPT, "broken"]
    assert heading.get_attribute("aria-sort") == "descending"
    page.locator("#leaderboard th", has_text="Method").click()
    assert leaders(page) == [SCRIPT, "broken", "forest-9", "forest-10", "mine"]
    assert page.locator("#leaderboard [aria-sort]").count() == 1


def test_the_parts_of_a_wide_table_sort_together(visit, wide):
    parts = visit(wide).locator("#results .grid").first.locator("table")
    parts.last.locator("th").nth(2).click()
    scores = [float(text.split()[0]) for text in parts.last.locator("tbody td:nth-child(3)").all_inner_texts()]
    first, last = (part.locator("tbody .name").all_inner_texts() for part in (parts.first, parts.last))
    assert parts.count() == 2 and len(scores) == 32 and scores == sorted(scores) and first == last


def test_a_hidden_method_leaves_rows_columns_and_the_plot_but_its_namesake_set_stays(visit, small):
    page = visit(small)
    page.locator("#methods summary").click()
    mentions = page.locator("main .name:visible", has_text="mine")
    n_mentions, point = mentions.count(), page.locator("#method-0-all")
    assert page.locator("th:visible .name", has_text="mine").count() and point.is_visible()
    page.locator("#methods label", has_text="mine").click()
    assert mentions.count() == 0 and not point.is_visible() and len(leaders(page)) == 4
    assert page.locator("td a:visible", has_text="mine").count()
    page.get_by_role("button", name="All", exact=True).click()
    assert mentions.count() == n_mentions and point.is_visible()


@pytest.mark.parametrize("scripts", [True, False])
def test_one_data_sets_details_are_a_click_away(visit, small, scripts):
    page = visit(small, java_script_enabled=scripts)
    assert not page.locator("#set-2 table").first.is_visible()
    page.locator("td a", has_text="two").first.click()
    assert "9.00" in page.locator("#set-2 tr.own").first.inner_text()
    assert not page.locator("#set-1 table").first.is_visible()


TOO_WIDE = """() => {
  document.querySelectorAll("details").forEach((details) => (details.open = true));
  const boxes = [document.documentElement, ...document.querySelectorAll(".grid")];
  return boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText.slice(0, 60));
}"""


@pytest.mark.parametrize("report", ["small", "wide"])
def test_no_table_runs_off_a_screen_or_a_sheet_of_paper(visit, request, report):
    page = visit(request.getfixturevalue(report))
    for media, width in ("screen", 1366), ("screen", 1130), ("screen", 850), ("screen", 360), ("print", 703):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(TOO_WIDE) == [], (media, width)


def test_what_is_folded_on_the_screen_is_printed(visit, small):
    page = visit(small, java_script_enabled=False)
    is_drawn = "table => table.checkVisibility()"
    assert not page.locator("#set-1 table").first.evaluate(is_drawn)
    page.emulate_media(media="print")
    assert page.locator("#set-1 table").first.evaluate(is_drawn)
