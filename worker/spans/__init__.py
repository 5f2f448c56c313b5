"""Finds stretches of a document's text: dates, amounts and passages. Nothing here asks the model."""

import re
import unicodedata
from dataclasses import dataclass

ARABIC_POINT = "٫"
# Arabic's thousands mark becomes an apostrophe, which unlike a comma is never a decimal mark.
_PLAIN = str.maketrans(f"，．／－：￥￦＄{ARABIC_POINT}٬\xa0\u200e\u200f\u061c", ",./-:¥₩$.'    ") | {
    code: ord(str(unicodedata.decimal(chr(code))))
    for code in (*range(0x600, 0x1100), *range(0xFF10, 0xFF1A))
    if chr(code).isdecimal()
}
_BARE_COMMA = re.compile(r'"[^"\n]*"|(,)')
_BETWEEN_CELLS = re.compile(r"[^\W\d],\S|\S,[^\W\d]")


@dataclass(frozen=True)
class Span:
    """A stretch of the text that holds a value."""

    start: int
    end: int
    value: str | float | None
    currency: str | None = None
    doubt: str | None = None  # why the value may be another
    #: Other ways in which a model may write it, though it was asked to copy.
    spellings: tuple[str, ...] = ()
    #: The currency sign, such as "$", if the currency was inferred from the rest of the text.
    shared_sign: str = ""


def plain_figures(text: str) -> str:
    """Return the text with ASCII digits, and tabs between CSV cells, where 2,150 is two numbers. Offsets are kept."""
    return ("\n".join(map(_with_tabs, text.split("\n"))) if is_csv(text) else text).translate(_PLAIN)


def _with_tabs(line: str) -> str:
    return _BARE_COMMA.sub(lambda match: "\t" if match[1] else match[0], line)


def is_csv(text: str) -> bool:
    lines = list(filter(None, text.split("\n")))
    cells = [_with_tabs(line).count("\t") - line.count("\t") for line in lines]
    return len(lines) > 1 and bool(_BETWEEN_CELLS.search(lines[0])) and cells.count(cells[0]) > 0.7 * len(lines)
