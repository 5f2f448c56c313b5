"""Line charts as SVG, with nothing to load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

_WIDTH, _HEIGHT, _COLUMNS = 400, 260, 2
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 24, 40, 48
_STYLE = (
    "text{font:12px sans-serif;fill:#333}.title{font-weight:bold;font-size:13px}.grid{stroke:#ddd}"
    "polyline{fill:none;stroke:#2563a8;stroke-width:2}circle{fill:#2563a8}"
)


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    points: Sequence[tuple[float, float]]


def to_svg(charts: Sequence[Chart]) -> str:
    charts = [chart for chart in charts if chart.points]
    width, height = _WIDTH * min(_COLUMNS, len(charts)), _HEIGHT * math.ceil(len(charts) / _COLUMNS)
    panels = (
        f'<g transform="translate({number % _COLUMNS * _WIDTH},{number // _COLUMNS * _HEIGHT})">{_panel(chart)}</g>'
        for number, chart in enumerate(charts)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        f'<style>{_STYLE}</style><rect width="{width}" height="{height}" fill="#fff"/>{"".join(panels)}</svg>\n'
    )


def ticks(highest: float, whole: bool) -> list[float]:
    """Round numbers from 0 to just past it."""
    highest = highest or 1
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = max(next(unit * factor for factor in (1, 2, 5, 10) if highest / (unit * factor) <= 5), float(whole))
    return [step * number for number in range(math.ceil(highest / step) + 1)]


def _panel(chart: Chart) -> str:
    xs, ys = (
        ticks(max(values), all(isinstance(value, int) for value in values))
        for values in zip(*chart.points, strict=True)
    )
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def across(x: float) -> float:
        return round(_LEFT + (right - _LEFT) * x / xs[-1], 1)

    def up(y: float) -> float:
        return round(bottom - (bottom - _TOP) * y / ys[-1], 1)

    shapes = [
        f'<text class="title" x="{_LEFT}" y="{_TOP - 16}">{escape(chart.title)}</text>',
        f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 12}" text-anchor="middle">{escape(chart.x_label)}</text>',
        *(f'<line class="grid" x1="{_LEFT}" x2="{right}" y1="{up(y)}" y2="{up(y)}"/>' for y in ys),
        *(f'<text x="{_LEFT - 8}" y="{up(y) + 4}" text-anchor="end">{y:,g}</text>' for y in ys),
        *(f'<text x="{across(x)}" y="{bottom + 18}" text-anchor="middle">{x:,g}</text>' for x in xs),
        f'<polyline points="{" ".join(f"{across(x)},{up(y)}" for x, y in sorted(chart.points))}"/>',
        *(f'<circle cx="{across(x)}" cy="{up(y)}" r="3"/>' for x, y in chart.points),
    ]
    return "".join(shapes)
