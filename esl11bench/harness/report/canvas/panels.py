"""Panels with axes, their layout on a canvas, legends, and the names of points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from esl11bench.harness.report.canvas.files import text_width
from esl11bench.harness.report.canvas.scales import Scale
from esl11bench.harness.report.canvas.shapes import WHITE, Box, Canvas, Line, Marker, Point, Polygon, Text

TICK = 2.5
TO_LABEL = 5  # from an axis to its ticks' labels
TITLE_ROOM, TICKS_ROOM = 13, 14  # above a panel, and below it
_LABEL_ROOM, _RIGHT_MARGIN = 13, 7
_GRID, _POINTER = "#e6e6e6", "#999999"
_KEY_WIDTH, _KEY_HEIGHT = 17, 9.5
_NAME_SIZE = 5.5
# Where a point's name may go: across and up, from the nearest places to those that need a line to it.
_DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7), (0.7, -0.7), (-0.7, -0.7)
_OFFSETS = [(distance * across, distance * up) for distance in (5, 12, 20) for across, up in _DIRECTIONS]


class Scales(NamedTuple):
    """What a panel shows, apart from its data."""

    x: Scale
    y: Scale
    title: str = ""


@dataclass(frozen=True)
class Panel:
    canvas: Canvas
    box: Box
    scales: Scales

    def across(self, x: float) -> float:
        return self.box.left + self.scales.x.share(x) * (self.box.right - self.box.left)

    def down(self, y: float) -> float:
        return self.box.bottom - self.scales.y.share(y) * (self.box.bottom - self.box.top)

    def place(self, x: float, y: float) -> Point:
        return self.across(x), self.down(y)

    def draw_axes(self, has_grid: bool = False) -> None:
        canvas, (left, top, right, bottom) = self.canvas, self.box
        for value, words in self.scales.x.ticks.items():
            x = self.across(value)
            canvas.add(Line([(x, bottom), (x, bottom + (TICK if words else 0.6 * TICK))]))
            if words:
                within = min(x, canvas.width - text_width(words) / 2)
                canvas.add(Text(words, (within, bottom + TO_LABEL + 3)))
            if words and has_grid:
                canvas.add(Line([(x, top), (x, bottom)], _GRID))
        for value, words in self.scales.y.ticks.items():
            y = self.down(value)
            canvas.add(Line([(left - TICK, y), (left, y)]), Text(words, (left - TO_LABEL, y), "end"))
            if has_grid:
                canvas.add(Line([(left, y), (right, y)], _GRID))
        canvas.add(Line([(left, top), (left, bottom), (right, bottom)]))
        if title := self.scales.title:
            within = min(self.box.centre[0], canvas.width - text_width(title, 7.5) / 2)
            canvas.add(Text(title, (within, top - TITLE_ROOM / 2), size=7.5))


def add_panels(
    canvas: Canvas, all_scales: Sequence[Scales], most_across: int, height: float, x_label: str, y_label: str
) -> list[Panel]:
    """Lay out a grid of panels, with one label for each direction. `height` is that of a row, with its margins."""
    n_columns = min(most_across, len(all_scales))
    width = (canvas.width - _LABEL_ROOM) / n_columns
    indent = TO_LABEL + max(
        (text_width(words) for scales in all_scales for words in scales.y.ticks.values()), default=0
    )
    panels = []
    for number, scales in enumerate(all_scales):
        row, column = divmod(number, n_columns)
        left, top = _LABEL_ROOM + column * width, canvas.height + row * height
        above = TITLE_ROOM if scales.title else 3
        box = Box(left + indent, top + above, left + width - _RIGHT_MARGIN, top + height - TICKS_ROOM)
        panels.append(Panel(canvas, box, scales))
    whole = Box(panels[0].box.left, panels[0].box.top, panels[n_columns - 1].box.right, panels[-1].box.bottom)
    size = min(7, 7 * (whole.bottom - whole.top) / text_width(y_label, 7))
    canvas.add(Text(y_label, (_LABEL_ROOM / 2 - 1, whole.centre[1]), size=size, angle=90))
    canvas.height = whole.bottom + TICKS_ROOM
    canvas.add_row(x_label, centre=whole.centre[0])
    return panels


def add_legend(canvas: Canvas, keys: Mapping[str, Marker], size: float = 6.5) -> None:
    """Add a legend below all that there is, in as few rows as will hold it."""
    names = list(keys)
    for n_columns in range(len(names), 0, -1):
        columns = [names[first::n_columns] for first in range(n_columns)]
        widths = [_KEY_WIDTH + max(text_width(name, size) for name in column) for column in columns]
        if sum(widths) <= canvas.width:
            break
    left = (canvas.width - sum(widths)) / 2
    for column, width in zip(columns, widths, strict=True):
        for row, name in enumerate(column):
            y = canvas.height + (row + 0.5) * _KEY_HEIGHT
            canvas.add(*keys[name].at((left + 7, y)), Text(name, (left + 12, y), "start", size))
        left += width
    canvas.height += len(columns[0]) * _KEY_HEIGHT + 2


class Name(NamedTuple):
    words: str
    at: Point
    id: str


def _beside(point: Point, offset: Point, width: float) -> Box:
    """The box of a name whose nearest side or corner is at that offset from its point."""
    (x, y), (across, up) = point, offset
    x += across and across + math.copysign(width / 2, across)
    y -= up and up + math.copysign(_NAME_SIZE / 2, up)
    return Box.around((x, y), width, _NAME_SIZE)


def name_points(panel: Panel, names: Sequence[Name], points: Sequence[Point]) -> None:
    """Put each name in the nearest place where it covers no point, pointer or other name, or else leave it out."""
    taken = [Box.around(point, 6, 6) for point in points]
    placed: list[tuple[Name, Box]] = []
    for name in names:
        width = text_width(name.words, _NAME_SIZE)
        for across, up in _OFFSETS:
            box = _beside(name.at, (across, up), width)
            end = name.at[0] + across, name.at[1] - up
            pointer = Box.around((end[0] - across / 2, end[1] + up / 2), abs(across), abs(up))
            is_crossing = any(pointer.overlaps(other) for _, other in placed)
            if panel.box.holds(box) and not any(map(box.overlaps, taken)) and not is_crossing:
                taken += [Box.around(box.centre, width + 2, _NAME_SIZE + 1.5), pointer]
                placed.append((name, box))
                panel.canvas.add(Line([name.at, end], _POINTER, 0.4, id=f"{name.id}-line"))
                break
    for name, box in placed:
        panel.canvas.add(Polygon(box.corners, WHITE, id=f"{name.id}-box"))
        panel.canvas.add(Text(name.words, box.centre, size=_NAME_SIZE, id=f"{name.id}-name"))
