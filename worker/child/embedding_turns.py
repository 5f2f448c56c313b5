"""When callers' embeddings may go ahead of a shift's job. They get the same share of the time as chat does."""

import time

from worker.child.desk import Desk
from worker.child.heartbeat import Heartbeat
from worker.engine.scheduler import ChatAllowance


class EmbeddingTurns:
    def __init__(self, desk: Desk, heartbeat: Heartbeat, has_job: bool) -> None:
        self._desk, self._heartbeat, self._has_job = desk, heartbeat, has_job
        self._allowance = ChatAllowance()
        self._started = time.monotonic()
        self._earned_until = 0.0  # in the job's seconds

    @property
    def job_seconds(self) -> float:
        """Return the shift's time so far without the callers', as forecasts use the job's own speed."""
        return time.monotonic() - self._started - self._heartbeat.chat.engine_seconds

    def take(self) -> None:
        """Embed for as long as the job can spare, or with no job for one window, so that a chat's token comes next."""
        job_seconds = self.job_seconds
        self._allowance.earn(job_seconds - self._earned_until)
        self._earned_until = job_seconds
        while self._desk.is_embedding and (self._allowance.seconds > 0 or not self._has_job):
            started = time.monotonic()
            self._desk.embed()
            if not self._has_job:
                return
            self._desk.receive()
            self._allowance.seconds -= time.monotonic() - started
