"""A scheduler and a runner together: choose, run, record."""

import time
from collections.abc import Callable, Mapping, Sequence

from worker.engine.model import Model
from worker.engine.request import Request
from worker.engine.runner import Runner
from worker.engine.scheduler import Limits, Scheduler

_KV_BYTES = 1_250_000_000
_SLOTS = 16
# Recurrent layers keep a fixed state per sequence, 57 MB in Granite 4 Tiny, however short the text.
_RECURRENT_SLOTS = 8


def default_context_tokens(kv_bytes_per_token: int) -> int:
    """With the compute buffers, this keeps a child within 2 GB of its model file."""
    affordable = _KV_BYTES // max(1, kv_bytes_per_token) // 1024 * 1024
    return max(4096, min(16_384, affordable))


def limits_for(model: Model, context_tokens: int | None, batch_tokens: int, slots: int | None) -> Limits:
    context_tokens = context_tokens or default_context_tokens(model.kv_bytes_per_token)
    slots = slots or (_RECURRENT_SLOTS if model.has_recurrent_state else _SLOTS)
    return Limits(slots, context_tokens, min(batch_tokens, context_tokens))


class Engine:
    """Serves requests that all begin with `prefix`. A new engine on the same runner ends the old one."""

    def __init__(self, runner: Runner, prefix: Sequence[int]) -> None:
        self.scheduler = Scheduler(runner.limits, len(prefix))
        self._runner = runner
        runner.restart(prefix)

    def turn(self, on_start: Callable[[Mapping[Request, float]], None] = lambda shares: None) -> list[Request]:
        """Run one batch and return the requests that it finished."""
        batch = self.scheduler.choose()
        on_start(batch.shares)
        started = time.perf_counter()
        logits = self._runner.run(batch)
        return self.scheduler.record(batch, logits, time.perf_counter() - started)
