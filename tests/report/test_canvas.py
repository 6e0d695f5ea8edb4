"""The figures that are drawn without Matplotlib, and the cache of compiled templates."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

from esl11bench.harness.report import protocol
from esl11bench.harness.report.canvas.files import text_width, to_pdf, to_svg
from esl11bench.harness.report.canvas.panels import Name, Scales, add_panels, name_points
from esl11bench.harness.report.canvas.scales import linear_scale, log_scale
from esl11bench.harness.report.canvas.shapes import Box, Canvas, Line, Marker, Polygon, Text
from esl11bench.harness.report.exhibits import ranking_figures
from esl11bench.harness.report.exhibits.score_figures import score_figures
from tests.report.made_up import only, with_mistakes


def check_ticks(scale, values):
    labels = {tick: label for tick, label in scale.ticks.items() if label}
    assert 2 <= len(labels) <= 10 and len(set(labels.values())) == len(labels)
    assert all(float(label.replace(",", "")) == pytest.approx(tick, rel=1e-11, abs=0) for tick, label in labels.items())
    assert all(scale.low * (1 - 1e-12 * np.sign(scale.low)) <= tick for tick in labels)
    assert all(tick <= scale.high * (1 + 1e-12 * np.sign(scale.high)) for tick in labels)
    assert all(0 < scale.share(value) < 1 for value in values)


def test_ticks_say_where_they_are_at_any_size():
    rng = np.random.default_rng(0)
    for _ in range(300):
        size, spread = 10 ** rng.uniform(-30, 30), 10 ** rng.uniform(-14, 1)
        values = size * (rng.choice([-1, 0, 1]) + spread * rng.normal(size=rng.integers(1, 4)))
        check_ticks(linear_scale(values, 0.05, rng.integers(2, 9)), values)
        seconds = 10 ** (rng.uniform(-3, 3) + 10 ** rng.uniform(-3, 0.5) * rng.normal(size=rng.integers(1, 4)))
        check_ticks(log_scale(seconds, 0.1), seconds)


@pytest.mark.parametrize("values", [[0], [1e-320], [-1.7e308, 1.7e308], [2, math.inf, math.nan]])
def test_extreme_scores_have_a_scale(values):
    scale = linear_scale(values, 0.05, 3)
    check_ticks(scale, [])
    assert scale.share(math.inf) == 1 and math.isnan(scale.share(math.nan))


@pytest.mark.parametrize("words", ["nearest-neighbours (10.25)", "\N{GREEK SMALL LETTER LAMDA} = 0.1, \u0416"])
def test_text_is_as_wide_as_matplotlib_finds_it(words):
    width, _, _ = TextToPath().get_text_width_height_descent(words, FontProperties(family="DejaVu Sans", size=7), False)
    assert text_width(words, 7) == pytest.approx(width, rel=0.03)


def test_any_name_stays_text_and_every_font_is_embedded():
    names = ['</text><a href="x">&amp;', "(\\) Tj", "\u03bb\u4e2d\N{ROCKET}", ""]
    canvas = Canvas(100, 50)
    canvas.add(*(Text(name, (50, 20)) for name in names), Line([(0, 0), (math.nan, 1)]))
    _background, *elements = ElementTree.fromstring(to_svg(canvas))
    assert [element.text or "" for element in elements] == names
    pdf = to_pdf(canvas)
    assert pdf.count(b"/FontFile2") == pdf.count(b"/BaseFont") == 2 and pdf == to_pdf(canvas)


@pytest.mark.parametrize("shape", "osD^vPX*")
def test_a_half_filled_marker_is_filled_on_its_side(shape):
    def area(polygon):
        x, y = np.transpose(polygon.points)
        return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))

    left, whole = Marker(shape, "#000000", filling="left").at((0, 0))
    assert area(left) == pytest.approx(area(whole) / 2) and max(x for x, _ in left.points) < 1e-9


def test_names_cover_no_point_and_no_other_name():
    scale, canvas = linear_scale([0, 1], 0.1, 4), Canvas(220)
    [panel] = add_panels(canvas, [Scales(scale, scale)], 1, 200, "x", "y")
    points = [panel.place(x, y) for x, y in np.random.default_rng(0).random((40, 2))]
    name_points(panel, [Name("boosted-trees", point, "point") for point in points], points)
    boxes = np.array([Box(*shape.points[0], *shape.points[2]) for shape in canvas.shapes if isinstance(shape, Polygon)])
    others = np.r_[boxes, np.tile(points, 2)]
    overlaps = (boxes[:, None, :2] < others[:, 2:]).all(2) & (others[:, :2] < boxes[:, None, 2:]).all(2)
    assert len(boxes) > 20 and overlaps.sum(1).tolist() == [1] * len(boxes)


def test_scores_and_ranks_stand_over_their_ticks():
    def across(picture, words):
        return next(shape.at[0] for shape in picture.figure.shapes if isinstance(shape, Text) and shape.words == words)

    def markers(picture):
        return [np.mean(shape.points, 0)[0] for shape in picture.figure.shapes if isinstance(shape, Polygon)]

    scores = only(score_figures, with_mistakes({"a": [20], "b": [40]}))
    assert markers(scores) == pytest.approx([across(scores, "10"), across(scores, "20")])
    ranks = only(ranking_figures.critical_difference_figure, with_mistakes({"a": [9] * 8, "b": [1] * 8, "c": [5] * 8}))
    assert markers(ranks) == pytest.approx([across(ranks, rank) for rank in "123"])
    assert re.findall(r">(\w) \((\d)", ranks.files()["svg"].decode()) == [("b", "1"), ("c", "2"), ("a", "3")]


def test_compiled_templates_follow_their_source_and_may_be_damaged_or_locked(tmp_path, monkeypatch):
    def rendered(source, cache):
        (tmp_path / "one.j2").write_text(source)
        monkeypatch.setattr(protocol, "_compiled_templates", lambda: protocol._CompiledTemplates(cache))
        return protocol.template_environment().get_template("one.j2").render()

    monkeypatch.setattr(protocol, "TEMPLATES", tmp_path)
    assert rendered("{{ 1 + 1 }}", tmp_path / "cache") == "2" and rendered("{{ 1 + 2 }}", tmp_path / "cache") == "3"
    [kept] = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:20])
    assert rendered("{{ 1 + 2 }}", tmp_path / "cache") == "3" == rendered("{{ 1 + 2 }}", kept / "not a folder")
