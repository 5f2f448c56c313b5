"""A job's tokens, throughput, energy and cost. The field names are the keys of `stats --json`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from statistics import quantiles
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, Row, func, select

from jobs.results.filters import needs_review
from jobs.results.row import COSTS, RECORDED
from jobs.settings import Settings
from jobs.stats.fast import FastStats, fast_stats
from jobs.stats.label_warnings import LabelWarning, label_warnings
from jobs.stats.second import count_opinions
from jobs.stats.status import count_documents
from jobs.stats.timeline import Period, covered_seconds, job_timeline, machine_seconds, ratio, span_of
from jobs.store.energy import energy_origin
from jobs.store.queries import due_at, job_row
from jobs.store.states import State, StepKind
from jobs.store.tables import attempts, documents, shifts, steps
from jobs.task import Task

JOULES_PER_KWH = 3.6e6


@dataclass(frozen=True)
class Prices:
    per_kwh: float | None = None
    per_hour: float | None = None  # of one machine
    currency: str = "$"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.price_per_kwh, settings.price_per_hour, settings.currency)

    def cost(self, joules: float, machine_seconds: float) -> float | None:
        """Return the cost of the energy plus that of the machine's time, or None if neither has a price."""
        if self.per_kwh is None and self.per_hour is None:
            return None
        return (self.per_kwh or 0) * joules / JOULES_PER_KWH + (self.per_hour or 0) * machine_seconds / 3600


def per_million(cost: float | None, tokens: int) -> float | None:
    return 1e6 * cost / tokens if cost is not None and tokens else None


@dataclass(frozen=True)
class Spread:
    median: float
    p95: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Self | None:
        samples = list(values)
        if not samples:
            return None
        twentieths = quantiles(samples, n=20, method="inclusive") if len(samples) > 1 else samples * 19
        return cls(twentieths[9], twentieths[18])


def token_times(requests: Sequence[Sequence[Any]]) -> dict[str, Spread | None]:
    """Return TTFT, ITL and TPOT as GuideLLM defines them, from each request's token times and count of tokens."""
    return {
        "ttft_seconds": Spread.of(first for first, _, _ in requests),
        "itl_seconds": Spread.of((last - first) / (count - 1) for first, last, count in requests if count > 1),
        "tpot_seconds": Spread.of(last / count for _, last, count in requests if count),
    }


def job_times(connection: Connection, job: Row[Any]) -> dict[str, Any]:
    recorded = (steps.c.job_id == job.id, RECORDED)
    spans = connection.execute(
        select(func.min(attempts.c.started_at), func.max(attempts.c.ended_at))
        .select_from(steps.join(attempts).join(documents))
        .where(*recorded, documents.c.state == State.SUCCEEDED, ~documents.c.reused)
        .where(documents.c.shortcut.is_(None), steps.c.kind != StepKind.SKIM, ~steps.c.is_second)
        .group_by(steps.c.document_id)
    ).all()
    requests = connection.execute(
        select(*attempts.c["first_token_seconds", "last_token_seconds", "output_tokens"])
        .join_from(steps, attempts)
        .where(*recorded, attempts.c.first_token_seconds.is_not(None))
    ).all()
    due = due_at(job)
    return token_times(requests) | {
        "queue_wait_seconds": job.started_at and max(0.0, (job.started_at - due).total_seconds()),
        "document_wait_seconds": Spread.of((started - due).total_seconds() for started, _ in spans),
        "latency_seconds": Spread.of((ended - started).total_seconds() for started, ended in spans),
    }


@dataclass(frozen=True)
class Figures:
    """The figures of any set of shifts: a job's, one worker's part of it, or all with one model."""

    read_documents: int
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    prefill_seconds: float
    decode_seconds: float
    ocr_seconds: float
    embedding_seconds: float
    busy_seconds: float
    wall_seconds: float
    machine_seconds: float
    documents_per_hour: float
    prefill_tokens_per_second: float
    decode_tokens_per_second: float
    energy_joules: float
    above_idle_joules: float | None
    overhead_joules: float
    unrecorded_joules: float
    energy_source: str
    energy_scope: str
    joules_per_token: float | None
    joules_per_output_token: float | None
    watt_hours_per_document: float | None
    cost: float | None
    cost_per_million_output_tokens: float | None
    currency: str
    peak_memory_bytes: int


@dataclass(frozen=True)
class WorkerStats(Figures):
    id: int
    host: str
    cores: list[str]


@dataclass(frozen=True)
class ModelStats(Figures):
    model: str
    jobs: list[int]


@dataclass(frozen=True)
class Stats(Figures):
    id: int
    state: str
    model: str
    submitted_at: datetime
    documents: dict[str, int]
    reused_documents: int
    review_documents: int
    label_warnings: list[LabelWarning]
    fast: FastStats | None
    second_opinions: dict[str, int] | None
    models: list[ModelStats]  # the job's own, and then that of any second opinions
    queue_wait_seconds: float | None
    document_wait_seconds: Spread | None
    latency_seconds: Spread | None
    ttft_seconds: Spread | None
    itl_seconds: Spread | None
    tpot_seconds: Spread | None
    workers: list[WorkerStats]
    timeline: list[Period]


@dataclass(frozen=True)
class _Spent:
    """One shift, and its attempts' sums by whether they were recorded and by where their energy came from."""

    shift: Row[Any]
    groups: list[Row[Any]]
    read_documents: int  # those whose last step it did
    read_in_pass: int  # those whose last step with its model it did
    machine_seconds: float


def job_stats(connection: Connection, job_id: int, prices: Prices | None = None) -> Stats:
    job = job_row(connection, job_id)
    spent, prices = _spent(connection, job_id), prices or Prices()
    by_worker = [list(of_worker) for _, of_worker in groupby(spent, lambda use: use.shift.worker_id)]
    counts = count_documents(connection, job_id)
    return Stats(
        **vars(_figures(spent, prices)),
        id=job.id,
        state=job.state,
        model=job.model,
        submitted_at=job.submitted_at,
        documents=counts.by_state,
        reused_documents=counts.reused,
        review_documents=count_to_review(connection, job),
        label_warnings=label_warnings(connection, job),
        fast=fast_stats(connection, job),
        second_opinions=count_opinions(connection, job),
        models=[_of_model(model, {job.id: uses}, prices) for model, uses in _by_model(job, spent).items()],
        **job_times(connection, job),
        workers=[
            WorkerStats(
                **vars(_figures(of_worker, prices)),
                id=of_worker[0].shift.worker_id,
                host=of_worker[0].shift.host,
                cores=sorted({use.shift.cores for use in of_worker}),
            )
            for of_worker in by_worker
        ],
        timeline=job_timeline(connection, job_id),
    )


def count_to_review(connection: Connection, job: Row[Any]) -> int:
    succeeded = select(func.count()).where(documents.c.job_id == job.id, documents.c.state == State.SUCCEEDED)
    return connection.execute(succeeded.where(needs_review(Task.of_job(job)))).scalar_one()


def job_figures(connection: Connection, job_id: int, prices: Prices) -> Figures:
    """Return a job's figures without the times of single documents, which take far longer to gather."""
    return _figures(_spent(connection, job_id), prices)


def model_stats(connection: Connection, of_jobs: Sequence[Stats], prices: Prices) -> list[ModelStats]:
    by_model: dict[str, dict[int, list[_Spent]]] = {}
    for job in of_jobs:
        for model, uses in _by_model(job_row(connection, job.id), _spent(connection, job.id)).items():
            by_model.setdefault(model, {})[job.id] = uses
    return [_of_model(model, by_model[model], prices) for model in sorted(by_model)]


def _by_model(job: Row[Any], spent: Sequence[_Spent]) -> dict[str, list[_Spent]]:
    """Divide a job's shifts by model. A document that both models have read counts for each."""
    by_model: dict[str, list[_Spent]] = {job.model: []}
    for use in spent:
        model = use.shift.second_model or job.model
        by_model.setdefault(model, []).append(replace(use, read_documents=use.read_in_pass))
    return by_model


def _of_model(model: str, by_job: dict[int, list[_Spent]], prices: Prices) -> ModelStats:
    spent = [use for uses in by_job.values() for use in uses]
    return ModelStats(**vars(_figures(spent, prices)), model=model, jobs=list(by_job))


def _spent(connection: Connection, job_id: int) -> list[_Spent]:
    """Return what each of the job's shifts has used, in order of worker."""
    keys = (attempts.c.shift_id, RECORDED.label("recorded"), *attempts.c["energy_source", "energy_scope"])
    groups: dict[int, list[Row[Any]]] = {}
    for group in connection.execute(
        select(*keys, *(func.sum(attempts.c[name]).label(name) for name in (*COSTS, "above_idle_joules")))
        .add_columns(func.count().filter(attempts.c.above_idle_joules.is_(None)).label("without_idle"))
        .join_from(steps, attempts)
        .where(steps.c.job_id == job_id)
        .group_by(attempts.c.shift_id, "recorded", *attempts.c["energy_source", "energy_scope"])
    ):
        groups.setdefault(group.shift_id, []).append(group)
    job_shifts = connection.execute(select(shifts).where(shifts.c.job_id == job_id).order_by(shifts.c.worker_id)).all()
    seconds = machine_seconds(connection, job_shifts)
    read = in_pass = _count_read(connection, job_id)
    if any(shift.second_model for shift in job_shifts):
        in_pass = _count_read(connection, job_id, steps.c.is_second)
    return [
        _Spent(shift, groups.get(shift.id, []), read.get(shift.id, 0), in_pass.get(shift.id, 0), seconds[shift.id])
        for shift in job_shifts
    ]


def _count_read(connection: Connection, job_id: int, *apart: ColumnElement[Any]) -> dict[int, int]:
    """Count each document for the shift that did its last step, or its last of each kind that `apart` tells."""
    lasts = (
        select(func.max(attempts.c.id))
        .select_from(steps.join(attempts).join(documents))
        .where(steps.c.job_id == job_id, RECORDED, documents.c.state == State.SUCCEEDED, ~documents.c.reused)
        .where(~steps.c.is_second | documents.c.second_model.is_not(None))
        .group_by(steps.c.document_id, *apart)
        .correlate(None)
    )
    by_shift = select(attempts.c.shift_id, func.count()).where(attempts.c.id.in_(lasts)).group_by(attempts.c.shift_id)
    return dict(connection.execute(by_shift).all())


def _figures(spent: Sequence[_Spent], prices: Prices) -> Figures:
    its_shifts, groups = [use.shift for use in spent], [group for use in spent for group in use.groups]
    cost = {name: sum(float(getattr(group, name)) for group in groups if group.recorded) for name in COSTS}
    prompt_tokens, output_tokens = int(cost["prompt_tokens"]), int(cost["output_tokens"])
    unrecorded_joules = sum(group.energy_joules for group in groups if not group.recorded)
    overhead_joules = unrecorded_joules + sum(shift.overhead_joules for shift in its_shifts)
    joules, read = cost["energy_joules"] + overhead_joules, sum(use.read_documents for use in spent)
    metered = [row for row in (*groups, *its_shifts) if row.energy_source]
    knows_idle = not any(row.above_idle_joules is None or getattr(row, "without_idle", 0) for row in metered)
    wall_seconds, rented_seconds = covered_seconds(map(span_of, its_shifts)), sum(use.machine_seconds for use in spent)
    money = prices.cost(joules, rented_seconds)
    source, scope = energy_origin(metered)
    return Figures(
        read_documents=read,
        prompt_tokens=prompt_tokens,
        cached_tokens=int(cost["cached_tokens"]),
        output_tokens=output_tokens,
        prefill_seconds=cost["prefill_seconds"],
        decode_seconds=cost["decode_seconds"],
        ocr_seconds=cost["ocr_seconds"],
        embedding_seconds=cost["embedding_seconds"],
        busy_seconds=sum(cost[f"{work}_seconds"] for work in ("prefill", "decode", "ocr", "embedding")),
        wall_seconds=wall_seconds,
        machine_seconds=rented_seconds,
        documents_per_hour=ratio(3600 * read, wall_seconds) or 0.0,
        prefill_tokens_per_second=ratio(prompt_tokens, cost["prefill_seconds"]) or 0.0,
        decode_tokens_per_second=ratio(output_tokens, cost["decode_seconds"]) or 0.0,
        energy_joules=joules,
        above_idle_joules=sum(row.above_idle_joules for row in metered) if knows_idle else None,
        overhead_joules=overhead_joules,
        unrecorded_joules=unrecorded_joules,
        energy_source=source,
        energy_scope=scope,
        joules_per_token=ratio(joules, prompt_tokens + output_tokens),
        joules_per_output_token=ratio(joules, output_tokens),
        watt_hours_per_document=ratio(joules / 3600, read),
        cost=money,
        cost_per_million_output_tokens=per_million(money, output_tokens),
        currency=prices.currency,
        peak_memory_bytes=max((shift.peak_memory_bytes for shift in its_shifts), default=0),
    )
