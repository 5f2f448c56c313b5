"""`python -m worker.node`: the Celery node under a supervisor, with one child per core set.

The first line of standard input is the plan, as JSON. Each later line names a queue to consume.
When standard input closes the supervisor is gone, and the node goes too.
"""

import json
import logging
import os
import signal
import threading
from typing import TYPE_CHECKING, Any

from billiard.process import current_process
from celery import signals

from jobs.queue.celery_app import SHIFT_TASK, make_app
from jobs.settings import parse_settings
from worker.host.placement import CoreSet, pin

if TYPE_CHECKING:
    from worker.child.process import Child


class _Node:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._settings = parse_settings(plan["settings"])
        self._core_sets = [CoreSet(tuple(cpus), node, kind) for cpus, node, kind in plan["core_sets"]]
        self._child: Child | None = None
        self._consumer: Any = None
        self._ready = threading.Event()

    def run(self) -> None:
        app = make_app(self._settings, self._plan["fingerprint"])

        @app.task(name=SHIFT_TASK)  # type: ignore[untyped-decorator]
        def shift(job_id: int) -> None:
            assert self._child is not None
            self._child.take_shift(int(job_id))

        signals.setup_logging.connect(self._set_up_logging)
        signals.worker_process_init.connect(self._start_child)
        signals.worker_ready.connect(self._note_ready)
        threading.Thread(target=self._follow_supervisor, daemon=True).start()
        app.Worker(
            hostname=f"nightmill-{self._plan['worker_id']}",
            concurrency=len(self._core_sets),
            pool_cls="prefork",
            queues=self._plan["queues"] or None,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def _set_up_logging(self, **_: object) -> None:
        logging.basicConfig(format="%(message)s", level=logging.WARNING)
        logging.getLogger("worker").setLevel(logging.INFO)
        # Celery tells of a dead child twice, the second time with a traceback of its own code.
        logging.getLogger("celery.worker.request").addFilter(
            lambda record: "WorkerLostError" not in record.getMessage()
        )

    def _start_child(self, **_: object) -> None:
        # Celery gives a replacement child the index of the one that died.
        core_set = self._core_sets[current_process().index]
        # Pin before loading: threads inherit the mask, and memory comes from the node that touches it first.
        if self._plan["can_pin"]:
            pin(core_set.cpus)
        # The engine is imported only after the fork, as a process forked after OpenMP has run hangs.
        from worker.child.process import Child

        self._child = Child(
            self._settings, self._plan["worker_id"], core_set, self._core_sets, self._plan["free_bytes"]
        )

    def _note_ready(self, sender: object, **_: object) -> None:
        self._consumer = sender
        self._ready.set()

    def _follow_supervisor(self) -> None:
        while line := _read_line():
            threading.Thread(target=self._consume, args=(line,), daemon=True).start()
        os.killpg(0, signal.SIGKILL)

    def _consume(self, queue: str) -> None:
        self._ready.wait()
        self._consumer.call_soon(self._consumer.add_task_queue, queue)


def _read_line() -> str:
    """Read a line of standard input unbuffered: a thread blocked in sys.stdin would hold its lock across forks."""
    return b"".join(iter(lambda: os.read(0, 1).strip(b"\n"), b"")).decode()


if __name__ == "__main__":
    _Node(json.loads(_read_line())).run()
