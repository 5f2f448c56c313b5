"""The order in which a person reads the boxes on a slide. A file keeps them in the order in which they were added."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

_MAX_LABEL_CHARACTERS = 40
_OVERLAP = 0.15  # Boxes are drawn larger than their text, so this share of each side may lie under a neighbour.
_MAX_DEPTH = 8
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    width: float
    height: float
    text: str = ""

    @property
    def is_label(self) -> bool:
        return len(self.text) <= _MAX_LABEL_CHARACTERS and "\n" not in self.text


_Numbered = list[tuple[int, Box]]


def reading_order(boxes: Sequence[Box | None]) -> list[int]:
    """Return the boxes' indexes in reading order. Those without a place, which stands for a title too, come first."""
    placed = [(index, box) for index, box in enumerate(boxes) if box]
    text = "".join(box.text for _, box in placed)
    if 2 * len(_RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text)):
        placed = [(index, replace(box, left=-box.left - box.width)) for index, box in placed]
    return [index for index, box in enumerate(boxes) if not box] + _ordered(placed, _MAX_DEPTH)


def around(boxes: Sequence[Box]) -> Box:
    left, top = min(box.left for box in boxes), min(box.top for box in boxes)
    right, bottom = max(box.left + box.width for box in boxes), max(box.top + box.height for box in boxes)
    return Box(left, top, right - left, bottom - top, "\n".join(box.text for box in boxes))


def _ordered(boxes: _Numbered, depth: int) -> list[int]:
    """Read row by row, but column by column where a row of headings has prose below it."""
    if len(boxes) < 2 or not depth:
        return [index for index, _ in sorted(boxes, key=lambda item: (item[1].top, item[1].left))]
    parts: list[_Numbered] = []
    for _, alike in groupby(_rows(boxes), lambda row: len(_columns(row))):
        rows = list(alike)
        columns = _columns([item for row in rows for item in row])
        has_headings = all(box.is_label for _, box in rows[0]) and not all(box.is_label for _, box in columns[0])
        parts += columns if has_headings and len(columns) > 1 else [part for row in rows for part in _columns(row)]
    return [index for part in parts for index in _ordered(part, depth - 1 if len(parts) > 1 else 0)]


def _rows(boxes: _Numbered) -> list[_Numbered]:
    return _split(boxes, lambda box: (box.top + _OVERLAP * box.height, box.top + (1 - _OVERLAP) * box.height))


def _columns(boxes: _Numbered) -> list[_Numbered]:
    return _split(boxes, lambda box: (box.left + _OVERLAP * box.width, box.left + (1 - _OVERLAP) * box.width))


def _split(boxes: _Numbered, extent: Callable[[Box], tuple[float, float]]) -> list[_Numbered]:
    """Split the boxes at every gap along one axis."""
    parts: list[_Numbered] = []
    reached = 0.0
    for item in sorted(boxes, key=lambda item: extent(item[1])):
        start, end = extent(item[1])
        if not parts or start > reached:
            parts.append([])
            reached = end
        parts[-1].append(item)
        reached = max(reached, end)
    return parts
