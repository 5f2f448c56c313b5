"""Finding the function calls in an answer while it is being written."""

import codecs
import re

from jobs.completions.functions import ANSWER_HEAD, Calling, call_head, call_opening
from worker.engine.vocabulary import Vocabulary

# What models put before a call out of habit. White space is ignored.
_LEADS = ("", "[", "```", "```[", "```json", "```json[", "<tool_call>")
_MAY_OPEN = re.compile(r"[{\[`<]")
_MOST_HELD_CHARACTERS = 400
_CALL_MARKER = re.compile(r"[<\[|｜]+(tool.?calls?(.?(begin|start))?|python_tag)[>\]|｜]+", re.IGNORECASE)

Parts = list[dict[str, str]]  # as `Piece.calls`


def is_call_marker(vocabulary: Vocabulary, token: int) -> bool:
    """Return whether this is the token with which the model was trained to begin a call."""
    return token in vocabulary.markers and bool(_CALL_MARKER.fullmatch(vocabulary.text(token)))


class CallReader:
    """Parts an answer into text and calls. Once `begun` is set, it relies on the grammar for the form of the rest."""

    def __init__(self, calling: Calling) -> None:
        self.calling = calling
        #: How much of the first call was written before the grammar held. It is None while the answer is free text.
        self.begun: str | None = None if calling.begins_as_text else ""
        self.has_called = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._openings = {_squeezed(lead + call_opening(name)): name for lead in _LEADS for name in calling.names}
        self._names: dict[str, str | None] = {ANSWER_HEAD: None} | {call_head(name): name for name in calling.names}
        self._held = ""  # free text that may open a call, or else the head of a call so far
        self._depth = 0  # of brackets, counting the call's own once its head is read
        self._is_in_string = self._is_escaped = False

    def open(self) -> tuple[str, Parts]:
        """End the free text, as a call must follow."""
        text, self._held, self.begun = self._held + self._decoder.decode(b"", True), "", ""
        return text, []

    def add(self, data: bytes, is_last: bool) -> tuple[str, Parts]:
        """Add a token's bytes, and return the text that is now sure and what is new of the calls."""
        text = self._decoder.decode(data, is_last)
        return (self._free_text(text, is_last), []) if self.begun is None else self._within_grammar(text)

    def _free_text(self, new: str, is_last: bool) -> str:
        text, self._held = self._held + new, ""
        for mark in _MAY_OPEN.finditer(text, max(0, len(text) - _MOST_HELD_CHARACTERS)):
            rest = _squeezed(text[mark.start() :])
            for opening, name in self._openings.items():
                if rest.startswith(opening) and not is_last:
                    # The token that closes the name mostly brings the comma too.
                    self._held = self.begun = call_opening(name) + ("," if rest.endswith(",") else "")
                    return text[: mark.start()]
                if opening.startswith(rest) and not is_last:
                    self._held = text[mark.start() :]
                    return text[: mark.start()]
        return text

    def _within_grammar(self, text: str) -> tuple[str, Parts]:
        answer = ""
        parts: Parts = []
        for character in text:
            if not self._depth:
                self._held = (self._held + character).lstrip(", \n")
                if self._held in self._names:
                    if name := self._names[self._held]:
                        self.has_called = True
                        parts.append({"name": name, "arguments": ""})
                    self._held, self._depth = "", 1
            elif self._is_in_value(character):
                if not self.has_called:
                    answer += character
                elif parts:
                    parts[-1]["arguments"] += character
                else:
                    parts.append({"arguments": character})
        return answer, parts

    def _is_in_value(self, character: str) -> bool:
        """Follow the JSON, and return False at the brace that closes the call."""
        if self._is_escaped:
            self._is_escaped = False
        elif character == '"':
            self._is_in_string = not self._is_in_string
        elif self._is_in_string:
            self._is_escaped = character == "\\"
        else:
            self._depth += (character in "{[") - (character in "}]")
        return self._depth > 0


def _squeezed(text: str) -> str:
    return "".join(text.split())
