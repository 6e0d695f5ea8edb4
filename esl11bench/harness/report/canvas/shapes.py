"""What a figure is made of. Lengths are in points, and places are measured from the top left corner."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

Point = tuple[float, float]
Filling = Literal["full", "none", "left", "bottom"]

BLACK, WHITE = "#000000", "#ffffff"
INCH = 72


@dataclass(frozen=True)
class Line:
    points: list[Point]
    colour: str = BLACK
    width: float = 0.6
    _: KW_ONLY
    is_dashed: bool = False
    id: str = ""  # by which the page finds it


@dataclass(frozen=True)
class Polygon:
    points: list[Point]
    fill: str | None
    edge: str | None = None
    _: KW_ONLY
    width: float = 0.7
    id: str = ""


@dataclass(frozen=True)
class Text:
    """One line of text. `at` is half way up its digits, and at its start, middle or end."""

    words: str
    at: Point
    anchor: Literal["start", "middle", "end"] = "middle"
    size: float = 6.5
    _: KW_ONLY
    colour: str = BLACK
    angle: float = 0  # in degrees, anticlockwise
    id: str = ""


Shape = Line | Polygon | Text


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, centre: Point, width: float, height: float) -> "Box":
        x, y = centre
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @property
    def centre(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def corners(self) -> list[Point]:
        return [(self.left, self.top), (self.right, self.top), (self.right, self.bottom), (self.left, self.bottom)]

    def holds(self, other: "Box") -> bool:
        return all(self.left <= x <= self.right and self.top <= y <= self.bottom for x, y in other.corners)

    def overlaps(self, other: "Box") -> bool:
        overlaps_across = self.left < other.right and other.left < self.right
        return overlaps_across and self.top < other.bottom and other.top < self.bottom


def _round(radii: list[float], first_angle: float = 0) -> list[Point]:
    """Corners at those distances from the centre, evenly spaced clockwise from the top."""
    angles = [math.radians(first_angle + 360 * number / len(radii)) for number in range(len(radii))]
    return [(radius * math.sin(angle), -radius * math.cos(angle)) for radius, angle in zip(radii, angles, strict=True)]


# Of unit width, by Matplotlib's names, so that a method has one marker in every figure.
_OUTLINES = {
    "o": _round([0.5] * 20),
    "s": _round([0.7] * 4, 45),
    "D": _round([0.7] * 4),
    "^": [(0, -0.5), (0.5, 0.5), (-0.5, 0.5)],
    "v": [(0, 0.5), (0.5, -0.5), (-0.5, -0.5)],
    "P": _round([0.55, 0.55, 0.22] * 4, -15),
    "X": _round([0.6, 0.6, 0.24] * 4, 30),
    "*": _round([0.6, 0.24] * 5),
}


def _half(outline: list[Point], side: Filling) -> list[Point]:
    """The part of an outline to the left of its centre, or below it."""
    depths = [-x if side == "left" else y for x, y in outline]
    half = []
    for number, (x, y) in enumerate(outline):
        depth, last_depth = depths[number], depths[number - 1]
        if (depth < 0) != (last_depth < 0):
            share = depth / (depth - last_depth)
            last_x, last_y = outline[number - 1]
            half.append((x + share * (last_x - x), y + share * (last_y - y)))
        if depth >= 0:
            half.append((x, y))
    return half


@dataclass(frozen=True)
class Marker:
    marker: str
    color: str  # spelt as in a `Look`
    size: float = 3.5
    edge: str | None = None  # by default, the same colour
    filling: Filling = "full"

    def at(self, centre: Point, id: str = "") -> list[Polygon]:
        def placed(outline: list[Point]) -> list[Point]:
            return [(centre[0] + self.size * x, centre[1] + self.size * y) for x, y in outline]

        outline = _OUTLINES[self.marker]
        whole = Polygon(placed(outline), self.color if self.filling == "full" else None, self.edge or self.color, id=id)
        if self.filling in ("full", "none"):
            return [whole]
        return [Polygon(placed(_half(outline, self.filling)), self.color), whole]


@dataclass
class Canvas:
    """A figure, which grows downwards as its parts are added. Later shapes cover earlier ones."""

    width: float
    height: float = 2
    shapes: list[Shape] = field(default_factory=list)

    def add(self, *shapes: Shape) -> None:
        """Add those of the shapes that have a place, which an undefined score has not."""
        for shape in shapes:
            points: Iterable[Point] = [shape.at] if isinstance(shape, Text) else shape.points
            if all(math.isfinite(x + y) for x, y in points):
                self.shapes.append(shape)

    def add_row(self, words: str, size: float = 7, centre: float | None = None) -> None:
        """Add a line of text below all that there is."""
        self.add(Text(words, (self.width / 2 if centre is None else centre, self.height + 0.8 * size), size=size))
        self.height += 1.7 * size
