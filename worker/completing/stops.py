"""Tokens' bytes as text that ends before the first `stop`."""

import codecs
from collections.abc import Sequence


class TextSoFar:
    def __init__(self, stops: Sequence[str]) -> None:
        self.has_stopped = False
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def add(self, data: bytes, is_last: bool) -> str:
        """The text that is now sure. Half a character, and what may be the start of a stop, wait for more."""
        text = self._held + self._decoder.decode(data, is_last)
        if found := [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.has_stopped = True
            return text[: min(found)[1]]
        unsure = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        sure = len(text) if is_last or not self._stops else next(unsure, len(text))
        self._held = text[sure:]
        return text[:sure]
