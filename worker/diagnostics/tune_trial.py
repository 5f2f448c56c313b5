"""`python -m worker.diagnostics.tune_trial PLAN`: one child's work on made-up articles, until it is killed.

It prints a line of JSON when it is ready, and one for each stretch of reading or writing.
"""

import json
import math
import random
import signal
import sys
import time
from pathlib import Path

from jobs.settings import parse_settings
from worker.engine.loading import load_model
from worker.engine.pool import PREFIX_SEQUENCE
from worker.engine.request import Batch, Chunk, Feed, Request
from worker.engine.runner import Runner
from worker.engine.scheduler import Scheduler
from worker.host.placement import pin
from worker.models.sizing import Limits

#: A news article with its questions, a summary of two sentences, and the room that a worker reserves for both.
PROMPT_TOKENS, OUTPUT_TOKENS, _RESERVED_TOKENS = 600, 75, 880
_WRITING_STEPS = 6


def streams(limits: Limits) -> int:
    """Return how many articles a child would have in flight."""
    return max(1, min(limits.slots, limits.context_tokens // _RESERVED_TOKENS))


class _Trial:
    def __init__(self, runner: Runner, vocabulary_size: int) -> None:
        self._runner = runner
        self._vocabulary_size = vocabulary_size
        self._length = min(PROMPT_TOKENS, runner.limits.context_tokens - _WRITING_STEPS)
        self._random = random.Random(0)

    def run(self) -> None:
        self._runner.restart(self._tokens(32))  # This brings the weights into memory.
        print(json.dumps({"phase": "ready"}), flush=True)
        signal.raise_signal(signal.SIGSTOP)  # Its side's first turn resumes it.
        while True:
            self._write(self._read())

    def _read(self) -> Chunk:
        """Prefill as many articles as a worker would put into one batch, and return the last chunk."""
        limits = self._runner.limits
        since = time.monotonic()
        scheduler = Scheduler(limits, 0)
        count = min(streams(limits), math.ceil(limits.fill_tokens / self._length))
        self._runner.restart([])
        for _ in range(count):
            scheduler.add(Request(Feed(self._tokens(self._length), lambda _logits: []), self._length))
        while not scheduler.idle:
            batch = scheduler.choose()
            scheduler.record(batch, *self._runner.run(batch))
        _report("reading", count * self._length, since)
        return batch.chunks[-1]

    def _write(self, read: Chunk) -> None:
        """Decode a few steps. Copies stand in for the other articles, whose prefill would take most of the time."""
        limits = self._runner.limits
        others = [number for number in range(limits.sequences) if number not in (PREFIX_SEQUENCE, read.sequence)]
        copies = others[: streams(limits) - 1]
        self._runner.replicate(read.sequence, copies)
        for position in range(self._length, self._length + _WRITING_STEPS):
            chunks = [Chunk(read.request, seq, position, self._tokens(1), True) for seq in (read.sequence, *copies)]
            since = time.monotonic()
            self._runner.run(Batch([], [], chunks))
            _report("writing", len(chunks), since)

    def _tokens(self, count: int) -> list[int]:
        return [self._random.randrange(self._vocabulary_size) for _ in range(count)]


def _report(phase: str, tokens: int, since: float) -> None:
    print(json.dumps({"phase": phase, "tokens": tokens, "since": since, "until": time.monotonic()}), flush=True)


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    if plan["can_pin"]:
        pin(plan["cpus"])
    model = load_model(parse_settings(plan["settings"]), Path(plan["path"]), print, repack=plan["repack"])
    _Trial(Runner(model, Limits(**plan["limits"]), len(plan["cpus"])), model.vocabulary.size).run()
