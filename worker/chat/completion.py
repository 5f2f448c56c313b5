"""One answer, written token by token."""

import codecs
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from jobs.completions import ApiError
from jobs.completions.requests import Ask
from jobs.completions.responses import Piece, Usage
from jobs.store.step_types import Cost
from worker.chat.calls import CallReader, is_call_marker
from worker.chat.sampling import Sampler
from worker.engine.request import Feed, Logits, Request
from worker.engine.vocabulary import Vocabulary

# Most answers are far shorter than their limit, so cells are reserved as they are needed.
_RESERVED_AT_ONCE = 256


class StreamedText:
    """Decodes tokens' bytes into text that ends before the first stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self.has_stopped = False
        self._stops = stops
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def add(self, data: bytes, is_last: bool) -> str:
        """Add bytes and return the text that is now sure. Half a character, or the possible start of a stop, waits."""
        text = self._held + self._decoder.decode(data, is_last)
        matches = [(text.find(stop) + len(stop), text.find(stop)) for stop in self._stops if stop in text]
        if matches:
            self.has_stopped = True
            return text[: min(matches)[1]]
        unsure = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        sure = len(text) if is_last or not self._stops else next(unsure, len(text))
        self._held = text[sure:]
        return text[:sure]


class Completion:
    """One answer in progress. `written` are the tokens that another child chose before it handed the request back."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        ask: Ask,
        prompt: list[int],
        most_tokens: int,
        urgent: bool,
        written: Sequence[int] = (),
    ) -> None:
        self.pieces: list[Piece] = []
        self.error: ApiError | None = None
        self._vocabulary = vocabulary
        self._ask = ask
        self._prompt = prompt
        self._most_tokens = most_tokens
        self._urgent = urgent
        barred = vocabulary.controls if ask.options.ignore_eos else frozenset()
        self._sampler = Sampler(ask.options, vocabulary.size, barred)
        self._text = StreamedText(ask.options.stop)
        self._matcher = self._matcher_for(ask.grammar) if ask.grammar else None
        self._calls = CallReader(ask.calling) if ask.calling else None
        self._requests: list[Request] = []
        self._started_at = time.monotonic()
        self._first_token_seconds: float | None = None
        for token in written:
            self._accept(token, None)
        self.renew()

    @property
    def request(self) -> Request:
        return self._requests[-1]

    @property
    def progress(self) -> float:
        return min(0.98, len(self.pieces) / self._most_tokens)

    @property
    def usage(self) -> Usage:
        return Usage(len(self._prompt), min(len(self._prompt), self._requests[0].cached_tokens), len(self.pieces))

    def cost(self) -> Cost:
        """Return the tokens and time spent. Call it as the request finishes, since it reads the clock."""
        return Cost(
            prompt_tokens=sum(request.prompt_tokens for request in self._requests),
            cached_tokens=self.usage.cached_tokens,
            output_tokens=len(self.pieces),
            prefill_seconds=sum(request.prefill_seconds for request in self._requests),
            decode_seconds=sum(request.decode_seconds for request in self._requests),
            first_token_seconds=self._first_token_seconds,
            last_token_seconds=time.monotonic() - self._started_at,
        )

    def renew(self) -> None:
        """Make a request that goes on from what is written, as the last was evicted."""
        tokens = [*self._prompt, *(piece.token for piece in self.pieces)]
        self._requests.append(Request(Feed(tokens, self._next), self._reserved(), standalone=True, urgent=self._urgent))

    def _reserved(self) -> int:
        return len(self._prompt) + min(self._most_tokens, len(self.pieces) + _RESERVED_AT_ONCE)

    def _next(self, logits: Logits) -> list[Feed]:
        self._first_token_seconds = self._first_token_seconds or time.monotonic() - self._started_at
        token = self._pick(logits)
        if self._has_failed():
            return []
        self._accept(token, logits)
        if self.error or self.pieces[-1].finish_reason:
            return []
        if len(self._prompt) + len(self.pieces) > self.request.reserved_tokens:
            self.request.reserved_tokens = self._reserved()
        return [Feed([token], self._next, generated=True)]

    def _pick(self, logits: Logits) -> int:
        allowed = self._allowed()
        may_end = self._calls and self._matcher and self._matcher.is_accepting()
        if may_end and allowed is not None and not allowed[logits.argmax()]:
            return self._vocabulary.eos  # The model wants to go on with something else, and not with another call.
        return self._sampler.pick(logits, allowed)

    def _matcher_for(self, grammar: str, begun: str = "") -> LLMatcher:
        tokenizer = self._vocabulary.for_grammars
        matcher = LLMatcher(tokenizer, grammar, log_level=0)
        if begun:
            matcher.consume_tokens(tokenizer.greedy_tokenize(begun))
        return matcher

    def _allowed(self) -> NDArray[np.bool_] | None:
        if not self._matcher:
            return None
        mask = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: self._vocabulary.size] > 0
        if not self._matcher.is_accepting():  # llguidance takes some controls for text, which a JSON string may hold.
            mask[list(self._vocabulary.controls)] = False
        return mask if mask.any() else None

    def _has_failed(self) -> bool:
        if self._matcher and self._matcher.is_error():
            param = "tools" if self._calls else "response_format"
            self.error = ApiError("This schema proved too complex to keep.", param, "invalid_json_schema")
        return self.error is not None

    def _accept(self, token: int, logits: Logits | None) -> None:
        opens_call = bool(self._calls and not self._matcher and is_call_marker(self._vocabulary, token))
        is_text = not opens_call and token not in self._vocabulary.controls
        self._sampler.accept(token)
        if self._matcher and is_text:
            self._matcher.consume_token(token)
        if self._has_failed():
            return
        is_whole = not (is_text or opens_call) or bool(self._matcher and self._matcher.is_stopped())
        is_last = is_whole or len(self.pieces) + 1 >= self._most_tokens
        data = self._vocabulary.piece(token) if is_text else b""
        data, calls = self._take_calls(data, is_last, opens_call)
        text = self._text.add(data, is_last)
        reason = "stop" if is_whole or self._text.has_stopped else "length" if is_last else None
        if is_whole and self._calls and self._calls.has_called:
            reason = "tool_calls"
        top = self._ask.top_logprobs
        logprobs = [self._logprobs(token, logits, top)] if is_text and logits is not None and top is not None else []
        self.pieces.append(Piece(token, text, logprobs, reason, calls))

    def _take_calls(self, data: bytes, is_last: bool, opens_call: bool) -> tuple[bytes, list[dict[str, str]]]:
        """Part a token's bytes into the answer's text and its calls. From the first call on, the grammar holds."""
        if not self._calls:
            return data, []
        text, calls = self._calls.open() if opens_call else self._calls.add(data, is_last)
        if not self._matcher and self._calls.begun is not None:
            self._matcher = self._matcher_for(self._calls.calling.grammar, self._calls.begun)
        return text.encode(), calls

    def _logprobs(self, token: int, logits: Logits, top: int) -> dict[str, Any]:
        """Return the model's log probabilities, before any temperature, penalty or schema."""
        total = float(logits.max() + np.log(np.exp(logits - logits.max()).sum(dtype=np.float64)))

        def entry(candidate: int) -> dict[str, Any]:
            data = self._vocabulary.piece(candidate)
            logprob = min(0.0, max(-9999.0, float(logits[candidate]) - total))
            return {"token": data.decode(errors="backslashreplace"), "logprob": logprob, "bytes": list(data)}

        likeliest = np.argpartition(-logits, top)[:top]
        return entry(token) | {"top_logprobs": list(map(entry, likeliest[np.argsort(-logits[likeliest])].tolist()))}
