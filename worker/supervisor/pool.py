"""A worker's cores and the node that runs on them. Both are held only while there is work."""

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
from functools import partial

import psutil

from jobs.errors import NightmillError, hide_passwords
from jobs.queue.celery_app import queue_name
from jobs.settings import Settings
from jobs.store.queries import LiveShift, WaitingJob
from worker.host.core_locks import CoreLocks
from worker.host.placement import CoreSet
from worker.host.topology import Machine
from worker.models.memory_fit import divided_for, fit_children

# The supervisor's handle on its Celery node.


log = logging.getLogger(__name__)
#: A child's line that begins so is for the user, who needs it once however many children say it.
NOTE = "Note: "


class NodeProcess:
    def __init__(
        self,
        settings: Settings,
        worker_id: int,
        fingerprint: str,
        core_sets: list[CoreSet],
        can_pin: bool,
        queues: set[str],
        on_note: Callable[[str], None],
    ) -> None:
        self.last_words = ""
        self._on_note = on_note
        self._queues = set(queues)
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
        plan = {
            "settings": settings.as_text(),
            "worker_id": worker_id,
            "fingerprint": fingerprint,
            "core_sets": [astuple(core_set) for core_set in core_sets],
            "can_pin": can_pin,
            "queues": sorted(queues),
        }
        self._tell(json.dumps(plan))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def failed_by_itself(self) -> bool:
        """It exited with an error. A node that was killed may well do better next time."""
        return (self._process.poll() or 0) > 0

    def consume(self, queue: str) -> None:
        if queue not in self._queues:
            self._queues.add(queue)
            self._tell(queue)

    def has_child(self, pid: int) -> bool:
        try:
            return os.getpgid(pid) == self._process.pid
        except ProcessLookupError:
            return False

    def kill_child(self, pid: int) -> None:
        """Celery starts another in its place."""
        if self.has_child(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill(self) -> None:
        """The node holds nothing that is not in the database, so there is no need to be gentle."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._relay.join(timeout=5)
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()

    def _tell(self, line: str) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the supervisor finds it dead at its next turn
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def _relay_log(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for raw in output:
                if line := hide_passwords(raw.decode(errors="replace").rstrip()):
                    self.last_words = line
                    if line.startswith(NOTE):
                        self._on_note(line.removeprefix(NOTE))
                    else:
                        log.info("%s", line)


ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # numpy would start a thread for every CPU
    "OMP_PROC_BIND": "false",  # placement is ours
    "GGML_NO_BACKTRACE": "1",  # or an abort waits for gdb
    "PYTHONWARNINGS": "ignore",
    "PYTHONUTF8": "1",
}


_MOST_FALSE_STARTS = 5


class ChildPool:
    def __init__(
        self,
        settings: Settings,
        worker_id: int,
        fingerprint: str,
        machine: Machine,
        wanted: list[CoreSet],
        on_note: Callable[[str], None],
    ) -> None:
        self.node: NodeProcess | None = None
        self.core_sets: list[CoreSet] = []
        self._settings = settings
        self._new_node = partial(NodeProcess, settings, worker_id, fingerprint)
        self._can_pin = machine.can_pin
        self._locks = CoreLocks(machine, wanted, settings.core_locks)
        self._locked: list[CoreSet] = []  # `core_sets` divide these, or are fewer where memory is short
        self._leading: set[str] = set()  # the models of the jobs that go first
        self._divided: list[CoreSet] = []  # as those want them
        self._on_note, self._noted = on_note, set[str]()
        self._false_starts = 0
        self._frozen_since: dict[int, float] = {}

    def start(self, jobs: Sequence[WaitingJob]) -> NodeProcess | None:
        """The running node. None while other workers hold all the cores."""
        models = {job.model for job in jobs}
        if not self.node:
            self._locked = self._locks.acquire()
            self._divide_for(_leading_models(jobs))
            self.core_sets = fit_children(self._settings, models, self._locked, self._divided)
        if not self.node and self.core_sets:
            queues = set(map(queue_name, models))
            self.node = self._new_node(self.core_sets, self._can_pin, queues, self._note)
        return self.node

    def _note(self, line: str) -> None:
        if line not in self._noted:
            self._noted.add(line)
            log.warning("%s", line)
            self._on_note(line)

    def why_restart(self, jobs: Sequence[WaitingJob]) -> str | None:
        """The node's children are fixed when it starts."""
        if not self.node:
            return None
        if self._locks.acquire() != self._locked:
            return "more cores are free"
        before, leading = self._divided, _leading_models(jobs)
        if leading and leading != self._leading:
            self._divide_for(leading)
        return (
            None
            if self._divided in (before, self.core_sets)
            else "the next job's model wants the cores divided another way"
        )

    def _divide_for(self, models: set[str]) -> None:
        self._leading, self._divided = models, divided_for(self._settings, models, self._locked)

    def stop(self, keep_cores: bool = False) -> None:
        """The children's memory goes with them."""
        if self.node:
            self.node.kill()
        self.node, self.core_sets = None, []
        if not keep_cores:
            self._locks.release()

    def dead_shifts(self, shifts: list[LiveShift]) -> list[LiveShift]:
        """Our own dead children need no lease to run out."""
        if shifts:
            self._false_starts = 0
        if self.node and not self.node.alive:
            node = self.node
            self.stop(keep_cores=True)
            log.warning("The Celery node died, and will be started again.")
            self._false_starts = self._false_starts + 1 if node.failed_by_itself else 0
            if self._false_starts >= _MOST_FALSE_STARTS:
                raise NightmillError(f"The Celery node cannot start: {node.last_words}")
        return [shift for shift in shifts if not (self.node and self.node.has_child(shift.pid))]

    def kill_frozen_children(self, shifts: list[LiveShift]) -> None:
        """A stopped child may hold SQLite's lock, and then nothing could rescue its steps while it lives."""
        now = time.monotonic()
        self._frozen_since = {s.pid: self._frozen_since.get(s.pid, now) for s in shifts if _is_stopped(s.pid)}
        for pid, since in self._frozen_since.items():
            if self.node and now - since > self._settings.lease_seconds:
                self.node.kill_child(pid)


def _leading_models(jobs: Sequence[WaitingJob]) -> set[str]:
    due = [job for job in jobs if job.ready_steps or job.live_shifts]
    highest = max((job.priority for job in due), default=0)
    return {job.model for job in due if job.priority == highest}


def _is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False
