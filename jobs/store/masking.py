"""Keeping an answer without the document's words in it. Each is stored as its place in the text."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

_PIECES = "$pieces"


class OtherText(Exception):
    """A scan is known by its bytes, and another Tesseract may read other words from them."""


def mask(answer: Any, text: str) -> dict[str, Any]:
    def pieces(string: str) -> dict[str, Any]:
        parts = [string] if string in text else re.findall(r"\w+|\W+", string)
        return {_PIECES: [part if (at := text.find(part)) < 0 else [at, at + len(part)] for part in parts]}

    return {"text": _checksum(text), "masked": _each_string(answer, pieces)}


def unmask(stored: dict[str, Any], text: str) -> Any:
    if stored["text"] != _checksum(text):
        raise OtherText
    return _each_string(
        stored["masked"],
        lambda string: "".join(part if isinstance(part, str) else text[slice(*part)] for part in string[_PIECES]),
    )


def _each_string(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) or (isinstance(value, dict) and _PIECES in value):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_string(inner, change) for key, inner in value.items()}
    return [_each_string(inner, change) for inner in value] if isinstance(value, list) else value


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
