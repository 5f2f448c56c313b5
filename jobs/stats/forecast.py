"""When work will be done and what energy it will take, from what the hosts did before."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.completions import EMBEDDING_MODEL
from jobs.results.row import RECORDED
from jobs.stats.second import weight_to_come
from jobs.store.database import clock
from jobs.store.energy import energy_origin, join_sources
from jobs.store.queries import CHAT_PAUSE, IS_CHAT, is_alive, model_of, worked_with
from jobs.store.states import ACTIVE_JOB, UNDONE, JobKind, JobState
from jobs.store.tables import attempts, chats, jobs, refusals, shifts, steps, workers
from jobs.store.turns import JOB_SHARE
from jobs.task import Task
from jobs.window import Window, usable_windows

_RECENT_SHIFTS = 200
_ENOUGH_SECONDS = 600
_ENOUGH_ATTEMPTS = 500
_BETWEEN_CHATS = timedelta(seconds=5)  # a client that asks again within this time counts as still chatting

Workload = tuple[str, bool, bool]  # a model, whether it writes its answers, and whether they are a batch's
HORIZON = timedelta(days=3650)


@dataclass(frozen=True)
class Demand:
    """A job's work that is still to do."""

    model: str
    writes: bool
    weight: float
    priority: int = 0
    not_before: datetime | None = None
    job_id: int | None = None
    is_batch: bool = False  # its replies may be of any length, so its pace says little of a folder's
    then: "Demand | None" = None  # the second pass that is expected to follow

    def followed_by(self, second_model: str, weight: float) -> "Demand":
        return replace(self, then=replace(self, model=second_model, weight=weight)) if second_model else self

    @property
    def workload(self) -> Workload:
        return self.model, self.writes, self.is_batch


@dataclass(frozen=True)
class Forecast:
    eta_seconds: float | None = None
    expected_finish_at: datetime | None = None
    expected_energy_joules: float | None = None  # for what is left
    expected_energy_source: str | None = None
    expected_energy_scope: str | None = None
    eta_needs_worker: bool = False  # none is running that could take the job, and one is taken to start now
    eta_lacks_second_pass: bool = False  # the second model has done no work yet, so its pace is not known


@dataclass(frozen=True)
class WorkerRate:
    weight_per_second: float
    window: Window | None = None


@dataclass(frozen=True)
class _Pace:
    weight_per_core_second: float
    loading_seconds: float
    shifts: list[Row[Any]]


class Forecaster:
    """Forecasts jobs from one snapshot of the database, and caches the look-ups that they share."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._now = clock(connection)
        self._demand_by_job: dict[int, Demand] = {}
        self._rates = cache(self._find_rates)
        self._rivals = cache(self._find_rivals)
        self._worker = cache(self._read_worker)
        self._history = cache(self._read_history)
        self._pace = cache(self._read_pace)
        self._energy = cache(self._read_energy)

    def forecast(self, demand: Demand) -> Forecast:
        """Forecast a job, if some host has used its model. With no worker running, the last is assumed to start now."""
        first = self._forecast_pass(demand)
        if not (demand.then and first.expected_finish_at):
            return first
        first_ends_at = self._now + timedelta(seconds=first.eta_seconds or 0)
        second = self._forecast_pass(replace(demand.then, not_before=first_ends_at))
        if not second.expected_finish_at:
            return replace(first, eta_lacks_second_pass=True)
        needs_worker = first.eta_needs_worker or second.eta_needs_worker
        if first.expected_energy_joules is None or second.expected_energy_joules is None:
            return Forecast(second.eta_seconds, second.expected_finish_at, eta_needs_worker=needs_worker)
        return replace(
            second,
            expected_energy_joules=first.expected_energy_joules + second.expected_energy_joules,
            expected_energy_source=join_sources(first.expected_energy_source, second.expected_energy_source),
            expected_energy_scope=join_sources(first.expected_energy_scope, second.expected_energy_scope),
            eta_needs_worker=needs_worker,
        )

    def _forecast_pass(self, demand: Demand) -> Forecast:
        workload, now = demand.workload, self._now
        due_at = max(now, demand.not_before or now)
        history = self._history(workload)
        if not history or due_at - now > HORIZON:
            return Forecast()
        alive = tuple(
            worker.id for worker in self._alive.values() if self._may_take(worker, demand.job_id, demand.model)
        )
        ahead = self._weight_ahead(demand, alive, due_at)
        able = alive or (history[0].worker_id,)
        rates, host = self._rates(workload, able), self._worker(able[0]).host
        share = self.share_beside_chat(demand)
        rates = [replace(rate, weight_per_second=share * rate.weight_per_second) for rate in rates]
        # What is ahead is worked on while this job waits for its time.
        ahead = max(0.0, ahead - weight_done(rates, now, due_at))
        is_at_work = any(shift.job_id == demand.job_id and shift.ended_at is None for shift in history)
        loading = timedelta(seconds=0 if is_at_work else self._pace(workload, host).loading_seconds)
        finish_at = finish(rates, due_at + loading, demand.weight + ahead)
        if finish_at is None:
            return Forecast()
        when = Forecast(
            round((finish_at - now).total_seconds(), 1), finish_at.replace(microsecond=0), eta_needs_worker=not alive
        )
        energy = self._energy(workload, host)
        if energy is None:
            return when
        joules_per_weight, fixed_joules, source, scope = energy
        joules = joules_per_weight * demand.weight + (0 if is_at_work else fixed_joules)
        return replace(when, expected_energy_joules=joules, expected_energy_source=source, expected_energy_scope=scope)

    def share_beside_chat(self, demand: Demand) -> float:
        """Return the part of its workers' time that a job gets if the present chats go on without a pause."""
        if not self._chats or (demand.not_before or self._now) > self._now:
            return 1.0
        able = [worker for worker in self._alive.values() if self._may_take(worker, demand.job_id, demand.model)]
        awake = [worker for worker in able if not worker.opens_at]
        taken_children = 0.0
        for chat in self._chats:
            if chat.model != demand.model:  # it holds a child through its pauses too
                taken_children += any(self._may_take(worker, chat.id, chat.model) for worker in awake)
            elif awake and (chat.open_chats or chat.touched_at > self._now - _BETWEEN_CHATS):
                taken_children += (1 - JOB_SHARE) * max(1, chat.open_chats)
        children = sum(len(worker.core_sets) for worker in awake)
        return max(JOB_SHARE, 1 - taken_children / max(1, children))

    @cached_property
    def _chats(self) -> Sequence[Row[Any]]:
        recent = select(jobs).where(IS_CHAT, jobs.c.touched_at > self._now - CHAT_PAUSE)
        return self._connection.execute(recent).all()

    @cached_property
    def weights_left(self) -> defaultdict[int, float]:
        """Return the weight that each unfinished job has left, by its id."""
        unfinished = select(jobs.c.id).where(jobs.c.state.in_([*ACTIVE_JOB, JobState.PAUSED]))
        queued = select(steps.c.job_id, func.sum(steps.c.weight)).group_by(steps.c.job_id)
        queued = queued.where(steps.c.job_id.in_(unfinished), steps.c.state.in_(UNDONE))
        left = defaultdict(float, {job_id: float(weight) for job_id, weight in self._connection.execute(queued)})
        for shift in self._connection.execute(select(shifts).where(shifts.c.ended_at.is_(None))):
            left[shift.job_id] = max(0.0, left[shift.job_id] - shift.work_in_flight)
        return left

    def _read_history(self, workload: Workload) -> list[Row[Any]]:
        """Return the model's recent shifts, newest first. Those with the same workload are preferred."""
        chat_seconds = func.coalesce(chats.c.engine_seconds, 0)
        worked = (
            select(shifts, *jobs.c["kind", "sentences", "labels", "options"], chat_seconds.label("chat_seconds"))
            .join_from(shifts, jobs)
            .outerjoin(chats, chats.c.id == shifts.c.id)
            .where(worked_with(workload[0]))
        )
        newest = worked.where(shifts.c.work_done > 0).order_by(shifts.c.id.desc()).limit(_RECENT_SHIFTS)
        recent = list(self._connection.execute(newest))
        tasks = ((shift, Task.of_job(shift)) for shift in recent)
        return [shift for shift, task in tasks if (task.writes, shift.kind == JobKind.BATCH) == workload[1:]] or recent

    def _read_pace(self, workload: Workload, host: str | None) -> _Pace:
        used, seconds = [], 0.0
        for shift in [shift for shift in self._history(workload) if shift.host == host] or self._history(workload):
            used.append(shift)
            seconds += shift.work_seconds
            if seconds >= _ENOUGH_SECONDS:
                break
        core_seconds = sum(shift.work_seconds * _count_cores(shift) for shift in used)
        # The quickest load counts, as the first shift may have downloaded the model.
        loading = min(
            (shift.heartbeat_at - shift.started_at).total_seconds() - shift.work_seconds - shift.chat_seconds
            for shift in used
        )
        return _Pace(sum(shift.work_done for shift in used) / max(core_seconds, 1e-3), max(0.0, loading), used)

    def _read_energy(self, workload: Workload, host: str) -> tuple[float, float, str | None, str | None] | None:
        """Return the joules for a unit of weight and for a start, with their source and scope."""
        used = self._pace(workload, host).shifts
        rows: list[Row[Any]] = []
        for shift in used:
            recorded = select(steps.c.weight, *attempts.c["energy_joules", "energy_source", "energy_scope"])
            recorded = recorded.join_from(attempts, steps).where(attempts.c.shift_id == shift.id, RECORDED)
            newest = recorded.where(attempts.c.energy_source.is_not(None)).order_by(attempts.c.id.desc())
            rows += self._connection.execute(newest.limit(_ENOUGH_ATTEMPTS))
            if len(rows) >= _ENOUGH_ATTEMPTS:
                break
        weight = sum(row.weight for row in rows)
        if not weight:
            return None
        source, scope = energy_origin(rows)
        return (
            sum(row.energy_joules for row in rows) / weight,
            min(shift.overhead_joules for shift in used),
            source,
            scope,
        )

    @cached_property
    def _alive(self) -> dict[int, Row[Any]]:
        alive = select(workers).where(is_alive(self._now)).order_by(workers.c.id)
        return {worker.id: worker for worker in self._connection.execute(alive)}

    def _read_worker(self, worker_id: int) -> Row[Any]:
        return self._connection.execute(select(workers).where(workers.c.id == worker_id)).one()

    @cached_property
    def _refusals(self) -> set[tuple[int, int]]:
        return {(row.worker_id, row.job_id) for row in self._connection.execute(select(refusals))}

    @cached_property
    def _demands(self) -> list[Demand]:
        active = self._connection.execute(select(jobs).where(jobs.c.state.in_(ACTIVE_JOB))).all()
        return list(map(self.demand_of, active))

    def demand_of(self, job: Row[Any]) -> Demand:
        if job.id not in self._demand_by_job:
            task, weight = Task.of_job(job), self.weights_left[job.id]
            scheduling = (job.priority, job.not_before, job.id, job.kind == JobKind.BATCH)
            demand = Demand(model_of(job), task.writes, weight, *scheduling)
            if task.second_opinion and not job.second_model:
                demand = demand.followed_by(task.second_opinion, weight_to_come(self._connection, job, task, weight))
            self._demand_by_job[job.id] = demand
        return self._demand_by_job[job.id]

    def _may_take(self, worker: Row[Any], job_id: int | None, model: str) -> bool:
        has_model = model == EMBEDDING_MODEL or worker.only_model in (None, model)
        serves = has_model and worker.only_job_id in (None, job_id)
        return serves and (worker.id, job_id) not in self._refusals

    def _find_rates(self, workload: Workload, able: tuple[int, ...]) -> list[WorkerRate]:
        """Return each worker's rate. Where two workers want the same cores at the same hours, the cores count once."""
        rates = []
        taken: set[object] = set()
        for worker in sorted(map(self._worker, able), key=lambda worker: not worker.core_sets):
            pace = self._pace(workload, worker.host)
            cpus = (
                [cpu for cpus in worker.core_sets for cpu in cpus] or worker.cpus or range(_count_cores(pace.shifts[0]))
            )
            free_cpus = {(worker.host, cpu, worker.opens_at) for cpu in cpus} - taken
            taken |= free_cpus
            rates.append(
                WorkerRate(pace.weight_per_core_second * len(free_cpus), *usable_windows([worker.night_window]))
            )
        return rates

    def _weight_ahead(self, demand: Demand, able: tuple[int, ...], due_at: datetime) -> float:
        """Return the work that comes first: all of a higher priority, and what equals get done in their turns."""
        higher, equals = self._rivals(demand.workload, demand.priority, able, due_at)
        ahead = higher + sum([weight if weight < demand.weight else demand.weight for weight in equals.values()])
        return ahead - min(equals.get(demand.job_id, 0.0), demand.weight)

    def _find_rivals(
        self, measure: Workload, priority: int, able: tuple[int, ...], due_at: datetime
    ) -> tuple[float, dict[int | None, float]]:
        """Return the weight of all jobs of a higher priority, and that of each equal, in the units of `measure`."""
        higher, equals = 0.0, dict[int | None, float]()
        for job in filter(None, (each for demand in self._demands for each in (demand, demand.then))):
            is_due = job.priority >= priority and (job.not_before or due_at) <= due_at
            if is_due and (
                not able or any(self._may_take(self._alive[worker_id], job.job_id, job.model) for worker_id in able)
            ):
                workload, weight = job.workload, job.weight
                if workload != measure and self._history(workload):
                    weight *= (
                        self._pace(measure, None).weight_per_core_second
                        / self._pace(workload, None).weight_per_core_second
                    )
                if job.priority > priority:
                    higher += weight
                else:
                    equals[job.job_id] = equals.get(job.job_id, 0.0) + weight
        return higher, equals


def _count_cores(shift: Row[Any]) -> int:
    spans = ([int(cpu) for cpu in span.split("-")] for span in shift.cores.split(","))
    return sum(span[-1] - span[0] + 1 for span in spans)


def finish(rates: Sequence[WorkerRate], start: datetime, weight: float) -> datetime | None:
    """Return when workers at these rates will have done the weight, or None if that is over ten years off."""
    at = start
    while at - start < HORIZON:
        speed, until = _speed_until(rates, at)
        if speed and weight <= speed * (until - at).total_seconds():
            return at + timedelta(seconds=weight / speed)
        weight, at = weight - speed * (until - at).total_seconds(), until
    return None


def weight_done(rates: Sequence[WorkerRate], start: datetime, end: datetime) -> float:
    weight = 0.0
    while start < end:
        speed, until = _speed_until(rates, start)
        weight, start = weight + speed * (min(until, end) - start).total_seconds(), until
    return weight


def _speed_until(rates: Sequence[WorkerRate], at: datetime) -> tuple[float, datetime]:
    """Return the speed of the workers whose windows are open, and when a window next opens or closes."""
    spans = [rate.window.next_span(at) if rate.window else (at, at + HORIZON) for rate in rates]
    speed = sum(rate.weight_per_second for rate, (opens, _) in zip(rates, spans, strict=True) if opens <= at)
    return speed, min(closes if opens <= at else opens for opens, closes in spans)
