"""A text made ready for finding figures in. Every character keeps its place."""

import re

_HALF_WIDTH = str.maketrans("０１２３４５６７８９，．／－：￥￦＄", "0123456789,./-:¥₩$")
_BARE_COMMA = re.compile(r'"[^"\n]*"|(,)')
_BETWEEN_CELLS = re.compile(r"[^\W\d],\S|\S,[^\W\d]")


def plain_figures(text: str) -> str:
    """With ordinary digits, and with tabs between the cells of CSV, where 2,150 is two numbers."""
    return ("\n".join(map(_with_tabs, text.split("\n"))) if _is_csv(text) else text).translate(_HALF_WIDTH)


def _with_tabs(line: str) -> str:
    return _BARE_COMMA.sub(lambda found: "\t" if found[1] else found[0], line)


def _is_csv(text: str) -> bool:
    lines = list(filter(None, text.split("\n")))
    cells = [_with_tabs(line).count("\t") - line.count("\t") for line in lines]
    return len(lines) > 1 and bool(_BETWEEN_CELLS.search(lines[0])) and cells.count(cells[0]) > 0.7 * len(lines)
