"""Synthetic work for the engine: random tokens in, random tokens out, as llama-bench does it."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from worker.engine.request import Feed, Logits, Request
from worker.engine.runner import Engine, Runner


@dataclass
class Answered:
    """One request. Its times are from when it was sent."""

    first_token_seconds: float = 0.0
    last_token_seconds: float = 0.0
    tokens: int = 0


class Loads:
    def __init__(self, runner: Runner, vocabulary_size: int, on_turn: Callable[[], None]) -> None:
        self._runner = runner
        self._vocabulary_size = vocabulary_size
        self._on_turn = on_turn
        self._random = random.Random(0)

    def prompt_processing(self, tokens: int) -> float:
        """Tokens a second, of one prompt in an empty context."""
        return tokens / self._alone(self._request(tokens, 1, Answered()))

    def text_generation(self, tokens: int) -> float:
        """Tokens a second, one at a time from an empty context, with no sampling."""
        return tokens / self._alone(self._request(1, tokens, Answered()))

    def streams(
        self, count: int, prompt_tokens: int, output_tokens: int, more: Callable[[int], bool]
    ) -> Iterator[tuple[Engine, list[Answered]]]:
        """Keeps `count` requests in flight while `more`, given how many were sent, says so. Yields at every batch."""
        engine, sent = Engine(self._runner, []), 0
        flying: dict[Request, Answered] = {}
        while True:
            while len(flying) < count and more(sent):
                answered, sent = Answered(), sent + 1
                request = self._request(prompt_tokens, output_tokens, answered)
                flying[request] = answered
                engine.scheduler.add(request)
            if not flying:
                return
            finished = engine.turn()
            self._on_turn()
            yield engine, [flying.pop(request) for request in finished]

    def _alone(self, request: Request) -> float:
        engine = Engine(self._runner, [])
        engine.scheduler.add(request)
        while not engine.scheduler.idle:
            engine.turn()
            self._on_turn()
        return request.prefill_seconds + request.decode_seconds

    def _request(self, prompt_tokens: int, output_tokens: int, answered: Answered) -> Request:
        sent_at = time.perf_counter()

        def then(_logits: Logits) -> list[Feed]:
            answered.tokens += 1
            answered.last_token_seconds = time.perf_counter() - sent_at
            answered.first_token_seconds = answered.first_token_seconds or answered.last_token_seconds
            return [Feed(self._tokens(1), then, generated=True)] if answered.tokens < output_tokens else []

        return Request(Feed(self._tokens(prompt_tokens), then), prompt_tokens + output_tokens)

    def _tokens(self, count: int) -> list[int]:
        return [self._random.randrange(self._vocabulary_size) for _ in range(count)]
