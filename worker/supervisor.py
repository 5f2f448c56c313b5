"""One `nightmill worker`: dispatch, rescue and the power sampler, over a Celery node.

These do not live in Celery's parent process, whose timer stalls with the broker and which forks.
"""

import logging
import os
import socket
import time
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from jobs.errors import NightmillError, first_line
from jobs.queue.app import BrokerDown, make_app, queue_name, send_shift
from jobs.queue.dispatch import assign, shift_to_drain
from jobs.queue.rescue import rescue_once
from jobs.settings import Settings
from jobs.store import energy, ledger, queries, roster
from jobs.store.database import Database
from jobs.store.records import LiveShift, WaitingJob
from jobs.store.states import Directive, WorkerState
from worker.host.placement import place
from worker.host.power import Sampler
from worker.host.topology import read_machine
from worker.node_process import NodeProcess

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.5
_UPKEEP_SECONDS = 3.0
_RESEND_SECONDS = 3.0
_GRACE_SECONDS = 6.0
_MOST_QUICK_DEATHS = 5


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        only_model: str | None = None,
        only_job_id: int | None = None,
    ) -> None:
        #: Set by a signal handler, or by anything else that wants the worker to hand back its work and end.
        self.stop_requested = False
        self._settings = settings
        self._database = database
        self._machine = read_machine()
        self._core_sets = place(self._machine, settings.cores)
        self._host = socket.gethostname()
        self._app = make_app(settings)
        self._sampler = Sampler(settings, self._machine)
        self._node: NodeProcess | None = None
        self._node_deaths: list[float] = []
        self._sent: dict[int, tuple[float, object]] = {}
        self._upkept_at = self._in_touch_since = time.monotonic()
        self._trouble = ""
        cpus = [core_set.cpus for core_set in self._core_sets]
        self._id = roster.enrol(database, self._host, os.getpid(), cpus, only_model, only_job_id)

    def run(self, until_idle: bool, on_turn: Callable[[], None] = lambda: None) -> None:
        log.info("Worker %d started on CPUs %s.", self._id, " and ".join(map(str, self._core_sets)))
        if not self._machine.can_pin:
            log.warning("This is not Linux, so threads are not pinned to cores.")
        try:
            while not self.stop_requested:
                try:
                    has_work = self._turn()
                    on_turn()
                except DBAPIError as error:
                    self._in_touch_since = time.monotonic()
                    self._note_trouble(f"The database is out of reach: {first_line(error.orig or error)}")
                else:
                    if until_idle and not has_work:
                        break
                time.sleep(_TURN_SECONDS)
        finally:
            self._shut_down()
        log.info("Worker %d stopped.", self._id)

    def _turn(self) -> bool:
        """Returns whether any job that this worker serves is unfinished."""
        jobs, shifts = self._look()
        ending = any(not job.queued_steps and not job.live_shifts for job in jobs)
        if self._tend_node(shifts) or ending or time.monotonic() - self._upkept_at >= _UPKEEP_SECONDS:
            self._rescue()
            self._keep_books(WorkerState.RUNNING)
            jobs, shifts = self._look()
        self._dispatch(jobs, shifts)
        return bool(jobs or shifts)

    def _look(self) -> tuple[list[WaitingJob], list[LiveShift]]:
        with self._database.read() as connection:
            own = [shift for shift in queries.live_shifts(connection) if shift.worker_id == self._id]
            return queries.active_jobs(connection, self._id), own

    def _tend_node(self, shifts: list[LiveShift]) -> bool:
        """Our own dead children need no lease to run out. Returns whether there were any."""
        if self._node and not self._node.alive:
            node, self._node = self._node, None
            node.kill()
            log.warning("The Celery node died, and will be started again.")
            now = time.monotonic()
            self._node_deaths = [at for at in self._node_deaths if now - at < 60] + [now]
            if len(self._node_deaths) >= _MOST_QUICK_DEATHS and not shifts:
                raise NightmillError(f"The Celery node keeps dying: {node.last_words}")
        dead = [shift for shift in shifts if not (self._node and self._node.has_child(shift.pid))]
        for shift in dead:
            log.warning("Job %d: the child of shift %d died. Its steps are queued again.", shift.job_id, shift.id)
            ledger.end_shift(self._database, shift.id, "the child process died")
        return bool(dead)

    def _rescue(self) -> None:
        now, lease_seconds = time.monotonic(), self._settings.lease_seconds
        if now - self._upkept_at > _UPKEEP_SECONDS + lease_seconds / 2:
            self._in_touch_since = now
        self._upkept_at = now
        # After an outage or a pause of our own, every heartbeat looks stale. Give them a lease to return.
        if now - self._in_touch_since < lease_seconds:
            return
        for shift in rescue_once(self._database, lease_seconds):
            log.warning("Job %d: shift %d fell silent. Its steps are queued again.", shift.job_id, shift.id)
            if self._node and shift.worker_id == self._id:
                self._node.kill_child(shift.pid)

    def _keep_books(self, state: WorkerState) -> None:
        roster.check_in(self._database, self._id, state)
        energy.add_reading(self._database, self._host, self._sampler.sample())
        energy.settle(self._database, self._host)
        energy.settle_abandoned(self._database, self._settings.lease_seconds + _UPKEEP_SECONDS)
        for job_id in ledger.finish_jobs(self._database):
            log.info("Job %d finished.", job_id)

    def _dispatch(self, jobs: list[WaitingJob], shifts: list[LiveShift]) -> None:
        idle_children = len(self._core_sets) - len(shifts)
        if not idle_children and (shift_id := shift_to_drain(jobs, shifts, self._settings.turn_seconds)):
            ledger.direct(self._database, shift_id, Directive.DRAIN)
        due = assign(jobs, idle_children)
        if due and not self._node:
            queues = {queue_name(job.model) for job in jobs}
            self._node = NodeProcess(self._settings, self._id, self._core_sets, self._machine.can_pin, queues)
        # Again only after a while, unless a shift has begun since and so used the last message up.
        now = time.monotonic()
        self._sent = {job_id: sent for job_id, sent in self._sent.items() if now - sent[0] < _RESEND_SECONDS}
        for job in [job for job in due if self._sent.get(job.id, (0, 0))[1] != job.last_shift_at]:
            assert self._node is not None
            self._node.consume(queue_name(job.model))
            self._sent[job.id] = (now, job.last_shift_at)
            try:
                send_shift(self._app, job.id, job.model)
            except BrokerDown as error:
                self._note_trouble(f"The broker is out of reach: {error}")
                return
            self._trouble = ""

    def _note_trouble(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s Still trying.", trouble)
        self._trouble = trouble

    def _shut_down(self) -> None:
        try:
            self._ask_children_to_stop()
        finally:
            if self._node:
                self._node.kill()
        for shift in self._look()[1]:
            ledger.end_shift(self._database, shift.id)
        self._keep_books(WorkerState.STOPPED)

    def _ask_children_to_stop(self) -> None:
        roster.check_in(self._database, self._id, WorkerState.STOPPING)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and self._node and self._node.alive and (shifts := self._look()[1]):
            for shift in shifts:
                ledger.direct(self._database, shift.id, Directive.STOP)
            time.sleep(0.2)
