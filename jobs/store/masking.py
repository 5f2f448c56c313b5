"""Keeping an answer without the document's words in it. Each is stored as its place in the text."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

_PIECES = "$pieces"
_CASES: dict[str, Callable[[str], str]] = {"same": str, "upper": str.upper, "lower": str.lower, "title": str.capitalize}


class OtherText(Exception):
    """A scan is known by its bytes, and another Tesseract may read other words from them."""


def mask(answer: Any, text: str) -> dict[str, Any]:
    def piece(part: str) -> Any:
        if (at := text.find(part)) >= 0:
            return [at, at + len(part), "same"]
        found = re.search(re.escape(part), text, re.IGNORECASE)
        cases = (name for name, change in _CASES.items() if found and change(found[0]) == part)
        return [*found.span(), case] if found and (case := next(cases, None)) else part

    def pieces(string: str) -> dict[str, Any]:
        return {_PIECES: list(map(piece, [string] if string in text else re.findall(r"\w+|\W+", string)))}

    return {"text": _checksum(text), "masked": _each_string(answer, pieces)}


def unmask(stored: dict[str, Any], text: str) -> Any:
    if stored["text"] != _checksum(text):
        raise OtherText

    def spelled(piece: Any) -> str:
        return piece if isinstance(piece, str) else _CASES[piece[2]](text[piece[0] : piece[1]])

    return _each_string(stored["masked"], lambda string: "".join(map(spelled, string[_PIECES])))


def _each_string(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) or (isinstance(value, dict) and _PIECES in value):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_string(inner, change) for key, inner in value.items()}
    return [_each_string(inner, change) for inner in value] if isinstance(value, list) else value


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
