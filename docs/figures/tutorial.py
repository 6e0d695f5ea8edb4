"""Follow the tutorial up to its report, and take that page's pictures: `python -m docs.figures.tutorial`.

It needs the `dev` extra, and Chromium on the PATH.
"""

import shutil
import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.report.test_page import OFFLINE
from tests.test_docs import examples, follow

FIGURES = Path(__file__).parent


def make_report(folder: Path) -> Path:
    def run_command(words: list[str], _later: object) -> None:
        subprocess.run([sys.executable, "-m", "esl11bench", *words], cwd=folder, check=True)

    steps = examples(FIGURES.parent / "tutorial.md")
    comparing = next(position for position, step in enumerate(steps) if step.code.startswith("esl11bench compare"))
    follow(steps[: comparing + 1], folder, run_command)
    return folder / "results" / "tumours" / "report.html"


def save(screenshot: bytes, name: str) -> None:
    """With a palette, which keeps the file small."""
    picture = Image.open(BytesIO(screenshot)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(FIGURES / name, optimize=True)


def photograph(report: Path) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1200, "height": 690}, device_scale_factor=1.25)
        page.goto(report.as_uri())
        save(page.screenshot(), "report.png")
        calibration = page.locator("details", has_text="figures/calibration-all").locator("img, svg").first
        save(calibration.screenshot(), "calibration.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photograph(make_report(Path(scratch)))
