"""Charts as SVG, with nothing to load: lines, and the columns of a job's page."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from xml.sax.saxutils import escape

from jobs.stats.timeline import Interval

_WIDTH, _HEIGHT, _COLUMNS = 400, 260, 2
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 24, 40, 48
_STYLE = (
    "text{font:12px sans-serif;fill:#333}.title{font-weight:bold;font-size:13px}.grid{stroke:#ddd}"
    "polyline{fill:none;stroke:#2563a8;stroke-width:2}circle{fill:#2563a8}"
)
_FEWEST_PLACES = 6
_MOST_TIMES = 4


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
    return svg_document(width, height, panels)


def svg_document(width: int, height: int, shapes: Iterable[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        f'<style>{_STYLE}</style><rect width="{width}" height="{height}" fill="#fff"/>{"".join(shapes)}</svg>\n'
    )


def ticks(highest: float, whole: bool) -> list[float]:
    """Return round numbers for an axis, from 0 to just past `highest`."""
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


@dataclass(frozen=True)
class Column:
    x: float
    height: float
    value: float
    interval: Interval


@dataclass(frozen=True)
class Columns:
    """Where the parts of a column chart go, in percent, so that it fits any width and its text keeps its size."""

    width: float
    columns: list[Column]
    levels: list[tuple[float, str]]  # from the top
    times: list[tuple[float, str]]


def columns(activity: Sequence[Interval], name: str) -> Columns:
    """Lay out a column chart of one figure. A pause of any length, such as a day, takes one empty place."""
    places = [0]
    for before, interval in pairwise(activity):
        places.append(places[-1] + 1 + (interval.started_at - before.started_at > timedelta(seconds=interval.seconds)))
    count = max(_FEWEST_PLACES, places[-1] + 1)
    values = [getattr(interval, name) or 0.0 for interval in activity]
    levels = ticks(max(values), whole=False)
    span = activity[-1].started_at - activity[0].started_at
    form = "%d %b" if span > timedelta(days=6) else "%a %H:%M" if span > timedelta(hours=18) else "%H:%M"
    named = list(zip(places, activity, strict=True))[:: math.ceil(count / _MOST_TIMES)]
    return Columns(
        width=round(85 / count, 2),
        columns=[
            Column(round(100 * place / count, 2), round(100 * value / levels[-1], 2), value, interval)
            for place, value, interval in zip(places, values, activity, strict=True)
            if value
        ],
        levels=[(round(100 - 100 * level / levels[-1], 2), f"{level:,g}") for level in levels],
        times=[
            (round(100 * place / count, 2), f"{interval.started_at.astimezone():{form}}") for place, interval in named
        ],
    )
