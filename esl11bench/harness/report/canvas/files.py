"""A canvas as SVG and as PDF, and the room that its text takes in both."""

import html
import io
from functools import cache, lru_cache
from pathlib import Path
from unicodedata import east_asian_width

from reportlab.lib.colors import HexColor
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas as Pdf

from esl11bench.harness.report.canvas.shapes import WHITE, Box, Canvas, Line, Point, Polygon, Shape, Text
from esl11bench.harness.report.protocol import TEMPLATES

_FAMILIES = "DejaVu Sans, Verdana, sans-serif"  # the first two are much alike
_BASELINE = 0.36  # below the middle of a digit, as a share of the font's size
_DASH, _GAP = 2.6, 1.2
_colour = lru_cache(256)(HexColor)


@cache
def _font(path: Path) -> TTFont:
    font = TTFont(f"esl11bench {path.stem}", path, asciiReadable=False)
    registerFont(font)
    return font


@lru_cache(4096)
def _font_for(words: str) -> TTFont:
    latin = _font(TEMPLATES / "latin.ttf")
    if all(ord(character) in latin.face.charWidths for character in words):
        return latin
    from matplotlib import get_data_path

    return _font(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


@lru_cache(4096)
def text_width(words: str, size: float = 6.5) -> float:
    """In points. A browser finds Chinese or Japanese letters in another font, where each is a square."""
    font = _font_for(words)
    return sum(size if east_asian_width(letter) == "W" else font.stringWidth(letter, size) for letter in words)


def _background(canvas: Canvas) -> Polygon:
    return Polygon(Box(0, 0, canvas.width, canvas.height).corners, WHITE)


def _listed(points: list[Point]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)


def _element(shape: Shape) -> str:
    name = f' id="{html.escape(shape.id)}"' if shape.id else ""
    match shape:
        case Line():
            dashes = f' stroke-dasharray="{_DASH} {_GAP}"' if shape.is_dashed else ""
            stroke = f'stroke="{shape.colour}" stroke-width="{shape.width}"{dashes}'
            return f'<polyline{name} points="{_listed(shape.points)}" fill="none" {stroke}/>'
        case Polygon():
            stroke = f' stroke="{shape.edge}" stroke-width="{shape.width}"' if shape.edge else ""
            return f'<polygon{name} points="{_listed(shape.points)}" fill="{shape.fill or "none"}"{stroke}/>'
        case Text():
            x, y = shape.at
            turn = f' transform="rotate({-shape.angle} {x:.2f} {y:.2f})"' if shape.angle else ""
            place = f'x="{x:.2f}" y="{y + _BASELINE * shape.size:.2f}" text-anchor="{shape.anchor}"{turn}'
            # So that it takes the same room in whichever font the reader has.
            length = f'textLength="{text_width(shape.words, shape.size):.2f}" lengthAdjust="spacingAndGlyphs"'
            look = f'font-size="{shape.size:.3g}" fill="{shape.colour}"'
            return f"<text{name} {place} {length} {look}>{html.escape(shape.words)}</text>"


def to_svg(canvas: Canvas) -> bytes:
    width, height = f"{canvas.width:.2f}", f"{canvas.height:.2f}"
    size = f'width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}"'
    style = f'font-family="{_FAMILIES}" text-rendering="geometricPrecision" stroke-linejoin="round"'
    elements = "\n".join(map(_element, [_background(canvas), *canvas.shapes]))
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>\n{elements}\n</svg>\n'.encode()


def _trace(pdf: Pdf, shape: Line | Polygon, height: float) -> None:
    stroke, fill = (shape.colour, None) if isinstance(shape, Line) else (shape.edge, shape.fill)
    if stroke:
        pdf.setStrokeColor(_colour(stroke))
        pdf.setLineWidth(shape.width)
    if fill:
        pdf.setFillColor(_colour(fill))
    if isinstance(shape, Line) and shape.is_dashed:
        pdf.setDash(_DASH, _GAP)
    path = pdf.beginPath()
    for number, (x, y) in enumerate(shape.points):
        (path.lineTo if number else path.moveTo)(x, height - y)
    if isinstance(shape, Polygon):
        path.close()
    pdf.drawPath(path, stroke=bool(stroke), fill=bool(fill))


def _write(pdf: Pdf, text: Text, height: float) -> None:
    pdf.translate(text.at[0], height - text.at[1])
    if text.angle:
        pdf.rotate(text.angle)
    pdf.setFont(_font_for(text.words).fontName, text.size)
    pdf.setFillColor(_colour(text.colour))
    draw = {"start": pdf.drawString, "middle": pdf.drawCentredString, "end": pdf.drawRightString}[text.anchor]
    draw(0, -_BASELINE * text.size, text.words)


def to_pdf(canvas: Canvas) -> bytes:
    """Every font is embedded as TrueType, as publishers ask, and the same canvas gives the same bytes."""
    content = io.BytesIO()
    pdf = Pdf(content, (canvas.width, canvas.height), invariant=True, initialFontName=_font_for("").fontName)
    pdf.setLineJoin(1)
    for shape in _background(canvas), *canvas.shapes:
        pdf.addLiteral("q")  # saves the pen's state, in a tenth of the time that `saveState` takes
        if isinstance(shape, Text):
            _write(pdf, shape, canvas.height)
        else:
            _trace(pdf, shape, canvas.height)
        pdf.addLiteral("Q")
    pdf.save()
    return content.getvalue()
