"""A worker's cores, the Celery node that runs on them while there is work, and the sending of shifts to it."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple
from datetime import datetime
from typing import Any

import psutil

from jobs.errors import NightmillError, hide_passwords
from jobs.queue.celery_app import BrokerDown, make_app, queue_name, send_shift
from jobs.settings import Settings
from jobs.store.queries import LiveShift, WaitingJob
from worker.host import memory
from worker.host.core_locks import CoreLocks
from worker.host.placement import CoreSet
from worker.models.memory_fit import divided_for, fit_children

log = logging.getLogger(__name__)
#: A child's line with this prefix is for the user, who needs it once however many children print it.
NOTE = "Note: "
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # numpy would start a thread for every CPU.
    "OMP_PROC_BIND": "false",  # Nightmill pins the threads itself.
    "GGML_NO_BACKTRACE": "1",  # An abort would wait for gdb.
    "PYTHONWARNINGS": "ignore",
    "PYTHONUTF8": "1",
}
_MOST_FALSE_STARTS = 5
_RESEND_SECONDS = 3.0
_UNANSWERED_SECONDS = 20.0


class NodeProcess:
    def __init__(self, plan: dict[str, Any], on_note: Callable[[str], None]) -> None:
        self.last_line = ""
        self._on_note = on_note
        self._queues = set(plan["queues"])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
        self._process = subprocess.Popen(
            [sys.executable, "-Pm", "worker.node"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Celery imports from its working directory, where a user's jobs.py or worker.py may lie.
            cwd="/",
            # Ctrl-C reaches the supervisor alone, and one signal to the group ends the node and its children.
            start_new_session=True,
            env=environment | ENVIRONMENT,
        )
        self._relay = threading.Thread(target=self._relay_log, daemon=True)
        self._relay.start()
        self._write_line(json.dumps(plan))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def failed_by_itself(self) -> bool:
        """Return whether the node exited with an error. One that was killed may well do better next time."""
        return (self._process.poll() or 0) > 0

    def consume(self, queue: str) -> None:
        if queue not in self._queues:
            self._queues.add(queue)
            self._write_line(queue)

    def has_child(self, pid: int) -> bool:
        try:
            return os.getpgid(pid) == self._process.pid
        except ProcessLookupError:
            return False

    def kill_child(self, pid: int) -> None:
        """Kill a child of this node. Celery starts another in its place."""
        if self.has_child(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill(self) -> None:
        """Kill the node and its children outright, as they hold nothing that is not in the database."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._relay.join(timeout=5)
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def _write_line(self, line: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # The supervisor finds the node dead at its next turn.
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def _relay_log(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for raw in output:
                line = hide_passwords(raw.decode(errors="replace").rstrip())
                self.last_line = line or self.last_line
                if line.startswith(NOTE):
                    self._on_note(line.removeprefix(NOTE))
                elif line:
                    log.info("%s", line)


class ChildPool:
    def __init__(
        self, settings: Settings, plan: dict[str, Any], locks: CoreLocks, on_note: Callable[[str], None]
    ) -> None:
        self.node: NodeProcess | None = None
        self.core_sets: list[CoreSet] = []
        self._settings = settings
        self._plan = plan  # the part of the node's plan that never changes
        self._locks = locks
        self._locked: list[CoreSet] = []  # `core_sets` divide these, or are fewer where memory is short.
        self._leading: set[str] = set()  # the models of the jobs that go first
        self._divided: list[CoreSet] = []  # the locked cores, as those models want them divided
        self._on_note = on_note
        self._noted: set[str] = set()
        self._job_models: dict[int, str] = {}  # what each job has needed since the node started
        self._false_starts = 0
        self._frozen_since: dict[int, float] = {}

    def start(self, jobs: Sequence[WaitingJob]) -> NodeProcess | None:
        """Return the node, started if need be, or None while other workers hold all the cores."""
        if self.node:
            return self.node
        models = {job.model for job in jobs}
        self._job_models = {job.id: job.model for job in jobs}
        self._locked = self._locks.acquire()
        self._divide_for(_leading_models(jobs))
        self.core_sets = fit_children(self._settings, models, self._locked, self._divided)
        if self.core_sets:
            plan = {
                "settings": self._settings.as_text(),
                "core_sets": list(map(astuple, self.core_sets)),
                "free_bytes": memory.free_bytes(self._settings),
            }
            self.node = NodeProcess({**self._plan, **plan, "queues": sorted(set(map(queue_name, models)))}, self._note)
        return self.node

    def _note(self, line: str) -> None:
        if line not in self._noted:
            self._noted.add(line)
            log.warning("%s", line)
            self._on_note(line)

    def why_restart(self, jobs: Sequence[WaitingJob]) -> str | None:
        """Return why the node must restart, if it must. Its children and their cores are fixed when it starts."""
        if not self.node:
            return None
        if self._locks.acquire() != self._locked:
            return "more cores are free"
        has_turned = any(self._job_models.setdefault(job.id, job.model) != job.model for job in jobs)
        # An idle child would keep the first model beside the second, and fewer children may fit now, or more.
        if has_turned and len(self._divided) > 1:
            return "a job goes on with its other model"
        before = self._divided
        leading = _leading_models(jobs)
        if leading and leading != self._leading:
            self._divide_for(leading)
        if self._divided in (before, self.core_sets):
            return None
        return "the next job's model wants the cores divided another way"

    def _divide_for(self, models: set[str]) -> None:
        self._leading = models
        self._divided = divided_for(self._settings, models, self._locked)

    def stop(self, keep_cores: bool = False) -> None:
        if self.node:
            self.node.kill()
        self.node, self.core_sets = None, []
        if not keep_cores:
            self._locks.release()

    def dead_shifts(self, shifts: list[LiveShift]) -> list[LiveShift]:
        """Return the shifts whose child has died, so that they can be ended before their leases run out."""
        if shifts:
            self._false_starts = 0
        if self.node and not self.node.alive:
            node = self.node
            self.stop(keep_cores=True)
            log.warning("The Celery node died, and will be started again.")
            self._false_starts = self._false_starts + 1 if node.failed_by_itself else 0
            if self._false_starts >= _MOST_FALSE_STARTS:
                raise NightmillError(f"The Celery node cannot start: {node.last_line}")
        return [shift for shift in shifts if not (self.node and self.node.has_child(shift.pid))]

    def kill_frozen_children(self, shifts: list[LiveShift]) -> None:
        """Kill children that have been stopped for a lease: one may hold SQLite's lock, which would block a rescue."""
        now = time.monotonic()
        frozen = [shift.pid for shift in shifts if _is_stopped(shift.pid)]
        self._frozen_since = {pid: self._frozen_since.get(pid, now) for pid in frozen}
        for pid, since in self._frozen_since.items():
            if self.node and now - since > self._settings.lease_seconds:
                self.node.kill_child(pid)


class Dispatcher:
    """Sends shifts to the broker at a capped rate, and notices when no child takes them."""

    def __init__(self, settings: Settings, fingerprint: str) -> None:
        self.trouble: str | None = None
        self._app = make_app(settings, fingerprint)
        self._restarts = 0  # in a row, each because no shift began
        # This holds the first and last time of sending, by job and last shift: a new shift uses up the messages.
        self._sent: dict[tuple[int, datetime | None], tuple[float, float]] = {}

    def send(self, node: NodeProcess, due: Sequence[WaitingJob]) -> None:
        now = time.monotonic()
        keys = [(job.id, job.last_shift_at) for job in due]
        before = {key: times for key, times in self._sent.items() if key in keys}
        self._sent = dict(before)
        for job, key in zip(due, keys, strict=True):
            first, last = before.get(key, (now, -_RESEND_SECONDS))
            if now - last >= _RESEND_SECONDS:
                node.consume(queue_name(job.model))
                try:
                    send_shift(self._app, job.id, job.model)
                except BrokerDown as error:
                    self.trouble = f"The broker is unreachable: {error}"
                    self._sent = dict.fromkeys(keys, (time.monotonic(), time.monotonic()))
                    return
                self.trouble = "The worker's processes take no work; see worker.log" if self._restarts > 1 else None
                self._sent[key] = (first, now)

    @property
    def unanswered(self) -> bool:
        """Return whether Celery has stopped consuming: the broker takes messages, yet no idle child begins a shift."""
        wait_seconds = _UNANSWERED_SECONDS * 2 ** min(self._restarts, 5)  # The node may only be slow to start.
        return any(last - first > wait_seconds for first, last in self._sent.values())

    def note_answered(self) -> None:
        """Note that no child is idle while work waits. One busy child is not enough, as restarts cost it its work."""
        # A slow start would otherwise be judged again by the shorter wait, and its node restarted as it begins work.
        self._restarts, self._sent = 0, {}

    def reset(self) -> None:
        self._restarts += self.unanswered
        self._sent, self.trouble = {}, None


def _leading_models(jobs: Sequence[WaitingJob]) -> set[str]:
    due = [job for job in jobs if job.ready_steps or job.live_shifts]
    highest = max((job.priority for job in due), default=0)
    return {job.model for job in due if job.priority == highest}


def _is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False
