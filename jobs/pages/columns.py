"""Where the parts of a column chart go, in percent, so that it fits any width and its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from jobs.reporting.charts import ticks
from jobs.reporting.course import Slot

_FEWEST_PLACES = 6
_MOST_TIMES = 4


@dataclass(frozen=True)
class Column:
    x: float
    height: float
    value: float
    slot: Slot


@dataclass(frozen=True)
class Columns:
    width: float
    columns: list[Column]
    levels: list[tuple[float, str]]  # from the top
    times: list[tuple[float, str]]


def columns(course: Sequence[Slot], name: str) -> Columns:
    """A pause of any length, such as the day between two nights, is one empty place."""
    places = [0]
    for before, slot in pairwise(course):
        places.append(places[-1] + 1 + (slot.started_at - before.started_at > timedelta(seconds=slot.seconds)))
    count = max(_FEWEST_PLACES, places[-1] + 1)
    values = [getattr(slot, name) or 0.0 for slot in course]
    levels = ticks(max(values), whole=False)
    span = course[-1].started_at - course[0].started_at
    form = "%d %b" if span > timedelta(days=6) else "%a %H:%M" if span > timedelta(hours=18) else "%H:%M"
    named = list(zip(places, course, strict=True))[:: math.ceil(count / _MOST_TIMES)]
    return Columns(
        width=round(85 / count, 2),
        columns=[
            Column(round(100 * place / count, 2), round(100 * value / levels[-1], 2), value, slot)
            for place, value, slot in zip(places, values, course, strict=True)
            if value
        ],
        levels=[(round(100 - 100 * level / levels[-1], 2), f"{level:,g}") for level in levels],
        times=[(round(100 * place / count, 2), f"{slot.started_at.astimezone():{form}}") for place, slot in named],
    )
