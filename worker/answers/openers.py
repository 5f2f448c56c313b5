"""Answers in bold, italics or quotes. The mark that opens one takes the chance that its first word would have had."""

import re

import numpy as np
from numpy.typing import NDArray

from worker.engine.vocabulary import Vocabulary

_OPENERS = [mark.encode() for mark in ("**", "*", "***", '"', "“", '**"', "**“", '*"', '"**', "`")]
#: The pieces with which a model may end an answer that it has opened.
CLOSERS = frozenset(
    f"{before}{mark}{after}".encode()
    for before in ("", ".", ",")
    for mark in ("**", "*", "***", '"', "”", '"**', "”**", '"*', '**"', "`")
    for after in ("", ".", ",", ";", ":", "\n", "\n\n", ".\n", ".\n\n")
)
# Nothing behind a less likely opener would count as an answer, so it is not worth a token.
_LEAST_CHANCE = 0.02
# An answer may be stopped before its closing mark. A lone star is taken for such an opener only at the very start.
_EMPHASIS = re.compile(
    r"(?<![A-Za-z0-9*])\*{1,3}(?![\s*])([^*\n]+)(?<!\s)\*{1,3}|(?:(?<![A-Za-z0-9*])\*{2,3}|\A ?\*(?=\w))(?![\s*])"
)


def opener_above(
    vocabulary: Vocabulary, chances: NDArray[np.float64], rivals: float, space: bytes = b" "
) -> int | None:
    """Return the likeliest token that opens an answer, if its chance outweighs that of all its rivals together."""
    tokens = [token for mark in _OPENERS for token in vocabulary.by_lower_piece.get(space + mark, ())]
    opener = max(tokens, key=chances.item, default=None)
    return opener if opener is not None and chances[opener] > max(rivals, _LEAST_CHANCE) else None


def without_emphasis(written: str) -> str:
    """Return the model's words without Markdown's stars for bold and italics."""
    return _EMPHASIS.sub(r"\1", written)
