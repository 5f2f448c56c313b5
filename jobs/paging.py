"""Where a text's pages begin."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

_BETWEEN = "\n\n"


def join_pages(pages: Iterable[str]) -> tuple[str, list[int]]:
    """The text, and the offset of each page in it. An empty page has that of the next."""
    texts, starts, offset = [], [], 0
    for page in pages:
        starts.append(offset)
        if page:
            texts.append(page)
            offset += len(page) + len(_BETWEEN)
    return _BETWEEN.join(texts), starts


def page_at(starts: Sequence[int] | None, offset: int | None) -> int | None:
    """From 1. None in a text without pages."""
    return bisect_right(starts, offset) if starts and offset is not None else None
