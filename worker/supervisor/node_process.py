"""The supervisor's handle on its Celery node."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import astuple

from jobs.settings import Settings
from jobs.urls import hide_passwords
from worker.host.placement import CoreSet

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
