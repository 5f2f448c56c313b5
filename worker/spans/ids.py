"""Finds what may be the number of an invoice, an order or a case."""

import re
from collections.abc import Iterator

from worker.spans import Span
from worker.spans.amounts import find_money
from worker.spans.dates import find_dates

# "4:27-cv-01234" is a case, and "1 BvR 2017/21" or "RE 2027 0041" has spaces.
_ID = re.compile(
    r"(?:(?<![\w@+./-])(?<!\d:)(?!(?i:n[or])\.\d)|(?<=\b[Nn][OoRr]\.))"
    r"(?:\d:)?[A-Za-z0-9]++(?:(?:[-/_]|\.(?=[A-Z0-9]))[A-Za-z0-9]++)*+(?![@%]|:\d)",
    re.ASCII,
)
_CONTINUED = re.compile(r"(?: \d{2,}+(?![\w.,:/-]\d)){1,3}")
_LETTERS_BEFORE = re.compile(r"(?<![\w/-])(?!NO|NR|ID|REF)[A-Z]{2,3} \Z")
_NO_ID = re.compile(r"\d+(?:st|nd|rd|th|[ap]m|kg|[cmk]m|ml|pcs?|x)|\d{1,2}(?:\.\d+)?|\d+\.\d\d", re.IGNORECASE)
# A time with its zone, a telephone number, a number in thousands, and an address on the web or for mail.
_OTHER = re.compile(
    r"\d\d?:\d\d(?::\d\d)?(?: ?[+-]\d{4})?(?!-)|(?i:\b(?:tel|fax|phone|mobile)\b)\W{1,4}[\d ()/-]{7,}|\+\d[\d ()-]{7,}"
    r"|(?<![\w-])\d{1,3}(?:,\d{3})+|(?:https?://|www\.)\S+|(?<![\w.+-])[\w.+-]++@\S+"
)
_LONGEST = 60


def find_ids(text: str) -> list[Span]:
    """Return the words that have a digit and are no date, time, sum, telephone number or address."""
    taken = bytearray(len(text))
    sums = (span for span in find_money(text) if not text[span.start : span.end].isdigit())
    for start, end in (*((span.start, span.end) for span in (*find_dates(text), *sums)), *_others(text)):
        taken[start:end] = b"\1" * (end - start)
    spans = []
    for word in _ID.finditer(text):
        start, end = word.span()
        if not any(map(str.isdigit, word[0])) or _NO_ID.fullmatch(word[0]) or all(taken[start:end]):
            continue
        prefix = _LETTERS_BEFORE.search(text, max(0, start - 4), start) if word[0][0].isdigit() else None
        more = _CONTINUED.match(text, end)
        # Only the model can tell whether the spaced letters or digits beside it belong to it.
        for first in {start, prefix.start() if prefix else start}:
            for last in {end, more.end() if more and not any(taken[end : more.end()]) else end}:
                spans.append(Span(first, last, text[first:last]))
    return sorted(
        (span for span in spans if span.end - span.start <= _LONGEST), key=lambda span: (span.start, span.end)
    )


def _others(text: str) -> Iterator[tuple[int, int]]:
    return (other.span() for other in _OTHER.finditer(text))
