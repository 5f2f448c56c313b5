"""One `nightmill worker`: dispatch, rescue, the power sampler, the night window and messages, over a Celery node.

These do not live in Celery's parent process, whose timer stalls with the broker and which forks.
"""

import logging
import os
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from sqlalchemy.exc import DBAPIError

from jobs.notify.notifier import Notifier
from jobs.queue.dispatch import assign, make_way, rank_chats
from jobs.settings import Settings
from jobs.store import energy, queries, registry, removal, shifts
from jobs.store.database import Database, SchemaChanged
from jobs.store.failures import cannot_use, explain, is_lasting, retry_through_outage
from jobs.store.queries import LiveShift, WaitingJob
from jobs.store.schema import check_revision
from jobs.store.shifts import rescue_silent
from jobs.store.states import Directive, WorkerState
from jobs.window import parse_window
from worker.host.core_locks import CoreLocks
from worker.host.placement import place
from worker.host.power import Sampler
from worker.host.topology import read_machine
from worker.models import library
from worker.supervisor.pool import ChildPool, Dispatcher

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.5
_LOOKS_PER_TURN = 8
_UPKEEP_SECONDS = 3.0
_SWEEP_SECONDS = 1.0
_GRACE_SECONDS = 6.0
_LINGER_SECONDS = 20.0  # An idle worker keeps its model and its cores for this long.


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        only_model: str | None = None,
        only_job_id: int | None = None,
        on_note: Callable[[str], None] = lambda line: None,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        #: A signal handler, or another thread, sets this to make the worker hand back its work and end.
        self.stop_requested = False
        self._settings = settings
        self._on_note = on_note
        self._now = now  # the time of day, for the window
        self._database = database
        self._window = parse_window(settings.window) if settings.window else None
        machine = read_machine()
        core_sets = place(machine, settings.cores)
        self._host = socket.gethostname()
        self._sampler = Sampler(settings, machine)
        cpus = [cpu for core_set in core_sets for cpu in core_set.cpus]
        register = partial(
            registry.register, database, self._host, os.getpid(), only_model, only_job_id, settings.window, cpus
        )
        self._id = retry_through_outage(register)
        fingerprint = retry_through_outage(self._read_fingerprint)
        self._dispatcher = Dispatcher(settings, fingerprint)
        plan = {"worker_id": self._id, "fingerprint": fingerprint, "can_pin": machine.can_pin}
        self._pool = ChildPool(settings, plan, CoreLocks(machine, core_sets, settings.core_locks), on_note)
        self.notifier = Notifier(database, settings, only_job_id)
        self._opens_at: datetime | None = None
        self._trouble: str | None = None
        self._last_shift_ids: set[int] = set()
        self._dismissed: set[int] = set()
        self._ending: list[int] = []  # the shifts that hold the last steps of their jobs
        self._upkeep_at = self._in_touch_since = self._needed_at = time.monotonic()
        log.info("Worker %d started, for CPUs %s.", self._id, " and ".join(map(str, core_sets)))
        log.info("Energy comes from: %s.", self._sampler.meter.name if self._sampler.meter else "an estimate")
        if not machine.can_pin:
            log.warning("This is not Linux, so threads are not pinned to cores.")

    def _read_fingerprint(self) -> str:
        with self._database.read() as connection:
            return queries.fingerprint(connection)

    def run(self, until_idle: bool, on_turn: Callable[[], None] = lambda: None) -> None:
        self.notifier.start()
        try:
            while not self.stop_requested:
                try:
                    has_work = self._turn()
                    on_turn()
                except DBAPIError as error:
                    if is_lasting(error):
                        log.error("Worker %d stops. %s", self._id, cannot_use(error))
                        self.notifier.tell_of_breakdown(explain(error))
                        raise
                    self._in_touch_since = time.monotonic()
                    if cannot_use(error) != self._trouble:
                        self._on_note(f"{cannot_use(error)} Still trying.")  # `status` cannot show it.
                    self._note_trouble(cannot_use(error))
                else:
                    if until_idle and not has_work:
                        break
                self._wait()
        finally:
            try:
                self._hand_back_work(WorkerState.STOPPING)
                self._record_progress(WorkerState.STOPPED)
            except DBAPIError as error:
                log.warning("%s The next worker rescues this one's steps.", cannot_use(error))
            except SchemaChanged:
                log.error("Worker %d stops, as a newer release has migrated its database.", self._id)
                raise
            finally:
                self._sampler.close()
                self.notifier.close(in_a_hurry=self.stop_requested)
        log.info("Worker %d stopped.", self._id)

    def _wait(self) -> None:
        """Wait for the next turn. It comes early if a job's last steps end, as a user or the next job is waiting."""
        ending, self._ending = self._ending, []
        looks = _LOOKS_PER_TURN if ending else 1
        for looks_left in reversed(range(looks)):
            time.sleep(_TURN_SECONDS / looks)
            try:
                if looks_left and shifts.has_any_ended(self._database, ending):
                    return
            except DBAPIError:  # The next turn reports it.
                return

    def _turn(self) -> bool:
        """Run one turn of the loop, and return whether any job that this worker serves is unfinished."""
        check_revision(self._database)  # A query that no longer fits the tables would pass for an outage.
        self._follow_window()
        jobs, live = self._read_work()
        self._pool.kill_frozen_children(live)
        dead = self._pool.dead_shifts(live)
        for shift in dead:
            # A signal to stop may reach the children too, and we may have killed them with the database down.
            crash = None if self.stop_requested or shift.id in self._dismissed else "the worker process died"
            if shifts.end(self._database, shift.id, crash) and crash:
                log.warning("Job %d: a worker process died. Its documents are queued again.", shift.job_id)
        ending = any(not job.has_work and not job.live_shifts for job in jobs)
        if dead or ending or time.monotonic() - self._upkeep_at >= _UPKEEP_SECONDS:
            self._rescue()
            self._record_progress(WorkerState.CLOSED if self._opens_at else WorkerState.RUNNING)
            removal.sweep(self._database, _SWEEP_SECONDS)
            if registry.expire_refusals(self._database, self._id) and not live:
                self._stop_pool()  # The children are then counted afresh, for the memory that is free now.
            jobs, live = self._read_work()
        if not (self._opens_at or self.stop_requested):
            self._dispatch(jobs, live)
        dry = {job.id for job in jobs if not (job.is_chat or job.ready_steps)}
        self._ending = [shift.id for shift in live if shift.job_id in dry]
        quiet = {job.id for job in jobs if job.is_chat and not job.has_work}
        return any(job.id not in quiet for job in jobs) or any(shift.job_id not in quiet for shift in live)

    def _read_work(self) -> tuple[list[WaitingJob], list[LiveShift]]:
        """Return the jobs that this worker may serve, and its live shifts."""
        with self._database.read() as connection:
            live = [shift for shift in queries.live_shifts(connection) if shift.worker_id == self._id]
            self._last_shift_ids = {shift.id for shift in live}
            return rank_chats(queries.active_jobs(connection, self._id)), live

    def _follow_window(self) -> None:
        opens_at = self._window.next_opening(self._now()) if self._window else None
        if opens_at == self._opens_at:
            return
        self._opens_at = opens_at
        if opens_at:
            log.info("The window is closed until %s.", opens_at.isoformat(timespec="minutes"))
            self._hand_back_work(WorkerState.CLOSED)
        else:
            log.info("The window is open.")
            self.notifier.night = None
            self._check_in(WorkerState.RUNNING)

    def _rescue(self) -> None:
        now = time.monotonic()
        lease_seconds = self._settings.lease_seconds
        if now - self._upkeep_at > _UPKEEP_SECONDS + lease_seconds:
            self._in_touch_since = now
        self._upkeep_at = now
        # After an outage or a pause of our own, every heartbeat looks stale. Give them a lease to return.
        if now - self._in_touch_since < lease_seconds:
            return
        for shift in rescue_silent(self._database, lease_seconds):
            log.warning("Job %d: a worker process fell silent. Its documents are queued again.", shift.job_id)
            if self._pool.node and shift.worker_id == self._id:
                self._pool.node.kill_child(shift.pid)

    def _check_in(self, state: WorkerState) -> None:
        cpus = [core_set.cpus for core_set in self._pool.core_sets]
        models = library.downloaded(self._settings.model_dir)
        registry.check_in(self._database, self._id, state, cpus, self._opens_at, self._trouble, models)

    def _record_progress(self, state: WorkerState) -> None:
        self._check_in(state)
        energy.add_reading(self._database, self._host, self._sampler.sample())
        energy.settle(self._database, self._host)
        energy.settle_abandoned(self._database, self._settings.lease_seconds + _UPKEEP_SECONDS)
        for job_id in shifts.finish_jobs(self._database):
            log.info("Job %d finished.", job_id)
        if self._window and self._opens_at:
            self.notifier.night = self._window.last_span(self._now())

    def _dispatch(self, jobs: list[WaitingJob], live: list[LiveShift]) -> None:
        next_due = assign(jobs, 1)
        if live and (len(live) >= len(self._pool.core_sets) or not next_due):
            self._dispatcher.note_answered()
        if live or next_due:
            self._needed_at = time.monotonic()
        elif not self._pool.node or time.monotonic() - self._needed_at > _LINGER_SECONDS:
            self._stop_pool()
            self._note_trouble(None)
            return
        reason = "they take no work" if self._dispatcher.unanswered else self._pool.why_restart(jobs)
        if reason:
            log.info("Restarting the worker's processes, as %s.", reason)
            self._hand_back_work(WorkerState.STOPPING, keep_cores=True)
            self._check_in(WorkerState.RUNNING)
            return
        node = self._pool.start(jobs)
        if node is None:
            self._note_trouble(f"Another worker on {self._host} holds the cores.")
            return
        idle_children = len(self._pool.core_sets) - len(live)
        order = make_way(jobs, live, self._settings.turn_seconds) if idle_children <= 0 else None
        if order:
            with self._database.read() as connection:
                is_short = queries.children_coming(connection, next_due[0].id) < next_due[0].ready_steps
            if is_short:
                shifts.direct(self._database, *order)
        self._dispatcher.send(node, assign(jobs, idle_children))
        self._note_trouble(self._dispatcher.trouble)

    def _note_trouble(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s. Still trying.", trouble.rstrip("."))
        elif self._trouble and not trouble:
            log.info("That trouble is over.")
        self._trouble = trouble

    def _stop_pool(self, keep_cores: bool = False) -> None:
        self._pool.stop(keep_cores)
        self._dispatcher.reset()

    def _hand_back_work(self, state: WorkerState, keep_cores: bool = False) -> None:
        """Hand back all work at no cost to it, and end the children. Only a running worker begins shifts."""
        self._dismissed = self._last_shift_ids
        try:
            self._check_in(state)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline and self._pool.node and self._pool.node.alive:
                _, live = self._read_work()
                if not live:
                    break
                for shift in live:
                    shifts.direct(self._database, shift.id, Directive.STOP)
                time.sleep(0.2)
        finally:
            self._stop_pool(keep_cores)
        for shift in self._read_work()[1]:
            shifts.end(self._database, shift.id)
