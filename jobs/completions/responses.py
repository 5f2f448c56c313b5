"""An answer in OpenAI's forms: whole, and as the chunks of a stream."""

import operator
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

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))

    def body(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.output_tokens,
            "total_tokens": self.prompt_tokens + self.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.cached_tokens},
        }


@dataclass(frozen=True, repr=False)
class Piece:
    """What one token adds to an answer. Text that may yet turn out to be a `stop` or a call comes with a later piece.

    A piece of embeddings is one text's: `token` counts its tokens, and `text` is its vector in Base64.
    """

    token: int
    text: str = ""
    logprobs: list[dict[str, Any]] = field(default_factory=list)  # in the form of a chat's
    finish_reason: str | None = None
    #: Each has `arguments`. One with a `name` begins a call, and one without goes on with the last.
    calls: list[dict[str, str]] = field(default_factory=list)


class Response:
    """The answer to one request. It has a choice for each of the request's asks, which differ only in their prompts."""

    def __init__(self, *asks: Ask) -> None:
        self._ask = asks[0]
        self._id = f"{'chatcmpl' if self._ask.is_chat else 'cmpl'}-{secrets.token_hex(12)}"
        self._created = int(time.time())
        self._offsets = [len(ask.prompt or "") for ask in asks]
        self._has_begun = False
        self._call_count = 0

    def whole(self, choices: Sequence[Sequence[Piece]], usage: Usage) -> dict[str, Any]:
        listed = [self._choice(index, pieces, self._whole_content(pieces)) for index, pieces in enumerate(choices)]
        return self._body("chat.completion", listed) | {"usage": usage.body()}

    def chunk(self, index: int, pieces: Sequence[Piece], usage: Usage) -> dict[str, Any]:
        text = "".join(piece.text for piece in pieces)
        delta: dict[str, Any] = {"content": text} if self._has_begun else {"role": "assistant", "content": text}
        self._has_begun = True
        if calls := self._calls(pieces):
            delta["tool_calls"] = [{"index": number, **call} for number, call in calls.items()]
        choice = self._choice(index, pieces, {"delta": delta} if self._ask.is_chat else {"text": text})
        body = self._body("chat.completion.chunk", [choice])
        streaming = self._ask.options.stream_options
        if streaming.continuous_usage_stats or streaming.include_usage:
            body["usage"] = usage.body() if streaming.continuous_usage_stats else None
        return body

    def usage_chunk(self, usage: Usage) -> dict[str, Any]:
        return self._body("chat.completion.chunk", []) | {"usage": usage.body()}

    def _whole_content(self, pieces: Sequence[Piece]) -> dict[str, Any]:
        text = "".join(piece.text for piece in pieces)
        if not self._ask.is_chat:
            return {"text": text}
        message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
        if calls := self._calls(pieces):
            message |= {"content": text.strip() or None, "tool_calls": list(calls.values())}
        return {"message": message}

    def _calls(self, pieces: Sequence[Piece]) -> dict[int, dict[str, Any]]:
        """Return what the pieces add to each call, by its index."""
        calls: dict[int, dict[str, Any]] = {}
        for part in (part for piece in pieces for part in piece.calls):
            if "name" in part:
                function = {"name": part["name"], "arguments": ""}
                calls[self._call_count] = {"id": f"call_{secrets.token_hex(12)}", "type": "function"}
                calls[self._call_count]["function"] = function
                self._call_count += 1
            call = calls.setdefault(self._call_count - 1, {"function": {"arguments": ""}})
            call["function"]["arguments"] += part["arguments"]
        return calls

    def _body(self, chat_kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        kind, model = chat_kind if self._ask.is_chat else "text_completion", self._ask.options.model
        return {"id": self._id, "object": kind, "created": self._created, "model": model, "choices": choices}

    def _choice(self, index: int, pieces: Sequence[Piece], content: dict[str, Any]) -> dict[str, Any]:
        logprobs = None
        if self._ask.top_logprobs is not None:
            entries = [entry for piece in pieces for entry in piece.logprobs]
            is_chat = self._ask.is_chat
            logprobs = {"content": entries, "refusal": None} if is_chat else self._text_logprobs(index, entries)
        return {"index": index, **content, "logprobs": logprobs, "finish_reason": pieces[-1].finish_reason}

    def _text_logprobs(self, index: int, entries: list[dict[str, Any]]) -> dict[str, Any]:
        offsets = []
        for entry in entries:
            offsets.append(self._offsets[index])
            self._offsets[index] += sum(byte & 0xC0 != 0x80 for byte in entry["bytes"])  # This counts UTF-8 lead bytes.
        return {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [
                {top["token"]: top["logprob"] for top in (*entry["top_logprobs"], entry)} for entry in entries
            ],
            "text_offset": offsets,
        }
