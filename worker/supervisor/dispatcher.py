"""Sending shifts to the broker, at a capped rate, and noticing when they lead to nothing."""

import time
from collections.abc import Sequence
from datetime import datetime

from jobs.queue.celery_app import BrokerDown, make_app, queue_name, send_shift
from jobs.settings import Settings
from jobs.store.queries import WaitingJob
from worker.supervisor.pool import NodeProcess

_RESEND_SECONDS = 3.0
_DEAF_SECONDS = 20.0

# A job, and its last shift: once another has begun, the messages sent for it are taken to be used up.
_Call = tuple[int, datetime | None]


class Dispatcher:
    def __init__(self, settings: Settings, fingerprint: str) -> None:
        self.trouble: str | None = None
        self._app = make_app(settings, fingerprint)
        self._restarts = 0  # in a row, for want of a shift
        self._sent: dict[_Call, tuple[float, float]] = {}  # when first, and when last

    def send(self, node: NodeProcess, due: Sequence[WaitingJob]) -> None:
        now = time.monotonic()
        calls = [(job.id, job.last_shift_at) for job in due]
        before = {call: times for call, times in self._sent.items() if call in calls}
        self._sent = dict(before)
        for job, call in zip(due, calls, strict=True):
            first, last = before.get(call, (now, -_RESEND_SECONDS))
            if now - last >= _RESEND_SECONDS:
                node.consume(queue_name(job.model))
                try:
                    send_shift(self._app, job.id, job.model)
                except BrokerDown as error:
                    self.trouble = f"The broker is unreachable: {error}"
                    self._sent = dict.fromkeys(calls, (time.monotonic(), time.monotonic()))
                    return
                self.trouble = "The worker's processes take no work; see worker.log" if self._restarts > 1 else None
                self._sent[call] = (first, now)

    @property
    def unanswered(self) -> bool:
        """The broker takes messages, a child is idle, and still no shift begins: Celery has stopped consuming."""
        wait_seconds = _DEAF_SECONDS * 2 ** min(self._restarts, 5)  # the node may only be slow to start
        return any(last - first > wait_seconds for first, last in self._sent.values())

    def note_answered(self) -> None:
        """No child is idle while work waits. One busy child is not enough, as each restart costs it its work."""
        self._restarts = 0

    def reset(self) -> None:
        self._restarts += self.unanswered
        self._sent, self.trouble = {}, None
