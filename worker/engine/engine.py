"""A scheduler and a runner together: choose, run, record."""

from collections.abc import Callable, Mapping, Sequence

from jobs.store.records import Work
from worker.engine.request import Request
from worker.engine.runner import Runner
from worker.engine.scheduler import Scheduler


class Engine:
    """Serves requests that all begin with `prefix`. A new engine on the same runner ends the old one."""

    def __init__(self, runner: Runner, prefix: Sequence[int]) -> None:
        self.scheduler = Scheduler(runner.limits, len(prefix), runner.most_sharing)
        self.work = Work()
        self._runner = runner
        runner.restart(prefix)

    def turn(self, on_start: Callable[[Mapping[Request, float]], None] = lambda shares: None) -> list[Request]:
        """Run one batch and return the requests that it finished."""
        batch = self.scheduler.choose()
        on_start(batch.shares)
        logits, seconds = self._runner.run(batch)
        self.work += Work(0, batch.tokens, 0, seconds) if batch.decoding else Work(batch.tokens, 0, seconds, 0)
        return self.scheduler.record(batch, logits, seconds)
