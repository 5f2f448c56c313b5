"""An answer in OpenAI's forms: whole, and as the chunks of a stream."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jobs.completions.requests import Ask


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0  # with the cached ones, as OpenAI counts
    cached_tokens: int = 0
    output_tokens: int = 0

    def body(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.output_tokens,
            "total_tokens": self.prompt_tokens + self.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }


@dataclass(frozen=True, repr=False)
class Piece:
    """What one token adds to an answer. Text that may yet turn out to be a `stop` comes with a later piece."""

    token: int
    text: str = ""
    logprobs: list[dict[str, Any]] = field(default_factory=list)  # in the form of a chat's
    finish_reason: str | None = None


class Response:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._model = ask.options.model
        self._id = f"{'chatcmpl' if ask.is_chat else 'cmpl'}-{secrets.token_hex(12)}"
        self._created = int(time.time())
        self._offset = len(ask.prompt or "")
        self._has_begun = False

    def whole(self, pieces: Sequence[Piece], usage: Usage) -> dict[str, Any]:
        text = "".join(piece.text for piece in pieces)
        message = {"message": {"role": "assistant", "content": text, "refusal": None}}
        choice = self._choice(pieces, message if self._ask.is_chat else {"text": text})
        return self._body("chat.completion", [choice]) | {"usage": usage.body()}

    def chunk(self, pieces: Sequence[Piece], usage: Usage) -> dict[str, Any]:
        text = "".join(piece.text for piece in pieces)
        delta = {"content": text} if self._has_begun else {"role": "assistant", "content": text}
        self._has_begun = True
        choice = self._choice(pieces, {"delta": delta} if self._ask.is_chat else {"text": text})
        body = self._body("chat.completion.chunk", [choice])
        streaming = self._ask.options.stream_options
        if streaming.continuous_usage_stats or streaming.include_usage:
            body["usage"] = usage.body() if streaming.continuous_usage_stats else None
        return body

    def usage_chunk(self, usage: Usage) -> dict[str, Any]:
        return self._body("chat.completion.chunk", []) | {"usage": usage.body()}

    def _body(self, chat_kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        kind = chat_kind if self._ask.is_chat else "text_completion"
        return {"id": self._id, "object": kind, "created": self._created, "model": self._model, "choices": choices}

    def _choice(self, pieces: Sequence[Piece], content: dict[str, Any]) -> dict[str, Any]:
        logprobs = None
        if self._ask.top_logprobs is not None:
            entries = [entry for piece in pieces for entry in piece.logprobs]
            logprobs = {"content": entries, "refusal": None} if self._ask.is_chat else self._text_logprobs(entries)
        return {"index": 0, **content, "logprobs": logprobs, "finish_reason": pieces[-1].finish_reason}

    def _text_logprobs(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        offsets = []
        for entry in entries:
            offsets.append(self._offset)
            self._offset += sum(byte & 0xC0 != 0x80 for byte in entry["bytes"])  # This counts UTF-8 lead bytes.
        return {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [
                {top["token"]: top["logprob"] for top in (*entry["top_logprobs"], entry)} for entry in entries
            ],
            "text_offset": offsets,
        }
