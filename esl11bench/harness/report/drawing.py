"""What all figures share: style, sizes, colours and files.

Matplotlib is imported only when a figure is made with it. Those that every report has are drawn on a `Canvas`.
"""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, TypedDict
from warnings import catch_warnings

from esl11bench.harness.report.canvas.files import to_pdf, to_svg
from esl11bench.harness.report.canvas.shapes import INCH, Canvas
from esl11bench.harness.report.protocol import TEMPLATES
from esl11bench.harness.report.text import label
from esl11bench.harness.results.study import StoredStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# Okabe and Ito's colours, then Tol's. Each method has a marker too, so colour is never the only cue.
COLOURS = [
    "#0072B2", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#000000",
    "#56B4E9", "#882255", "#999933", "#332288", "#777777", "#44AA99", "#661100",
]  # fmt: skip
GREY = "#999999"
# In inches: a column of a paper set in two, and both together.
COLUMN_WIDTH, PAGE_WIDTH = 3.15, 6.5
SMALL = 6  # points
_MARKERS = "osD^vPX*"
_FIRST_METHODS = ["bayesian-net", "boosted-trees", "boosted-nets", "random-forest", "bagged-nets"]
_styles: ContextVar[ExitStack] = ContextVar("styles")


class Look(TypedDict):
    color: str
    marker: str


def _fix_layout(figure: Figure) -> None:
    """Lay the figure out now and for good, rather than again for each file."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) if not axis.get_label_text()):
        axis.set_label_coords(0.5, 0.5)  # or each drawing would measure every tick, to place a label that is not there
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


@dataclass(frozen=True)
class Picture:
    name: str  # of its files, so never from a user's text
    title: str
    caption: str
    figure: Canvas | Figure

    @property
    def is_narrow(self) -> bool:
        return isinstance(self.figure, Canvas) or self.figure.get_figwidth() <= COLUMN_WIDTH

    def files(self) -> dict[str, bytes]:
        if isinstance(self.figure, Canvas):
            return {"svg": to_svg(self.figure), "pdf": to_pdf(self.figure)}
        _fix_layout(self.figure)
        found = {}
        for kind, date in ("svg", "Date"), ("pdf", "CreationDate"):
            content = io.BytesIO()
            self.figure.savefig(content, format=kind, metadata={date: None, "Creator": None})
            found[kind] = content.getvalue()
        return found


@cache
def _add_font() -> None:
    from matplotlib.font_manager import fontManager

    fontManager.addfont(TEMPLATES / "latin.ttf")


@contextmanager
def _matplotlib_style() -> Iterator[None]:
    import matplotlib as mpl

    with mpl.rc_context(), catch_warnings(action="ignore", category=UserWarning):  # of glyphs that the font lacks
        _add_font()
        mpl.rcdefaults()
        mpl.rc_file(TEMPLATES / "figures.mplstyle", use_default_template=False)
        yield


@contextmanager
def report_style() -> Iterator[None]:
    """Within this, `panels` gives Matplotlib the report's style. The caller's own comes back at the end."""
    with ExitStack() as styles:
        styles.callback(_styles.reset, _styles.set(styles))
        yield


def looks_of(families: Mapping[str, str]) -> dict[str, Look]:
    """Give each method the colour and marker of its family. The five main methods keep theirs in every report."""
    numbers = {name: number for number, name in enumerate(_FIRST_METHODS) if name in families.values()}
    free = [number for number in range(len(families) + len(_FIRST_METHODS)) if number not in numbers.values()]
    numbers |= dict(zip(sorted(set(families.values()) - set(numbers)), free, strict=False))
    return {
        method: Look(color=COLOURS[numbers[family] % len(COLOURS)], marker=_MARKERS[numbers[family] % len(_MARKERS)])
        for method, family in families.items()
    }


def looks(study: StoredStudy) -> dict[str, Look]:
    return looks_of({method: about.family for method, about in study.manifest.methods.items()})


def column_canvas() -> Canvas:
    return Canvas(COLUMN_WIDTH * INCH)


def panels(
    count: int,
    most_across: int,
    height: float,
    extra_height: float = 0.3,
    *,
    width: float = COLUMN_WIDTH,
    sharex: bool = False,
    sharey: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Make a Matplotlib figure with a grid of that many panels. `height` is that of one row, in inches."""
    from matplotlib.figure import Figure

    if styles := _styles.get(None):
        styles.enter_context(_matplotlib_style())
    n_rows = math.ceil(count / most_across)
    figure = Figure((width, n_rows * height + extra_height), layout="constrained")
    grid = figure.subplots(n_rows, math.ceil(count / n_rows), squeeze=False, sharex=sharex, sharey=sharey)
    axes = list(grid.flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def add_legend(figure: Figure, lines: Mapping[str, Line2D]) -> None:
    """Add a legend above the panels, which keep their size."""
    names = [label(name, 26) for name in lines]
    n_columns = max(1, min(len(names), int(figure.get_figwidth() / (0.3 + 0.055 * max(map(len, names))))))
    figure.set_figheight(figure.get_figheight() + 0.13 * math.ceil(len(names) / n_columns) + 0.1)
    figure.legend(
        list(lines.values()), names, loc="outside upper center", ncols=n_columns, columnspacing=1, handlelength=1.5
    )


def plain_log_ticks(axis: Axis, most: int = 7) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    low, high = axis.get_view_interval()
    decades = math.log10(high / low)
    choices = (1, 1.2, 1.5, 2, 3, 4, 5, 7), (1, 2, 5), (1, 3)
    steps = next((steps for steps in choices if len(steps) * decades <= most), (1,))
    axis.set_major_locator(LogLocator(subs=steps, numticks=most if steps == (1,) else 99))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
