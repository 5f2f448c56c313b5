"""The queue as Prometheus metrics. Any user of the machine may read them, so they hold no path, label or text."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import Connection, func, select

from jobs.stats.chat import chat_stats
from jobs.stats.figures import Prices, job_figures
from jobs.stats.status import job_statuses
from jobs.stats.workers import list_workers
from jobs.store.database import Database, clock
from jobs.store.queries import VISIBLE
from jobs.store.states import ACTIVE_JOB, ENDED_JOB, JobState, State
from jobs.store.tables import jobs

_KEPT_FOR = timedelta(days=1)  # A job's series stay so long after it has ended.
_WORKER_STATES = ("working", "idle", "closed", "stopping", "lost")


class QueueCollector:
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Metric]:
        with self._database.read() as connection:
            return [*_totals(connection), *_of_jobs(connection), *_of_chat(connection)]


def _totals(connection: Connection) -> Iterator[Metric]:
    counts = dict(connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state)).all())
    of_jobs = GaugeMetricFamily("nightmill_jobs", "Jobs.", labels=["state"])
    for job_state in (*ACTIVE_JOB, JobState.PAUSED, *ENDED_JOB):
        of_jobs.add_metric([job_state.value], counts.get(job_state, 0))
    workers = list_workers(connection)
    of_workers = GaugeMetricFamily("nightmill_workers", "Workers.", labels=["state"])
    for state, count in (dict.fromkeys(_WORKER_STATES, 0) | Counter(worker.state for worker in workers)).items():
        of_workers.add_metric([state], count)
    cores = sum(len(cpus) for worker in workers if worker.state != "lost" for cpus in worker.core_sets)
    yield from (of_jobs, of_workers, GaugeMetricFamily("nightmill_cores", "Cores that workers hold.", cores))


def _of_jobs(connection: Connection) -> Iterator[Metric]:
    """Yield each recent job's metrics by `job_id`, as Prometheus reserves `job`. Sums would fall after a delete."""
    documents = GaugeMetricFamily("nightmill_job_documents", "A job's documents.", labels=["job_id", "state"])
    progress = GaugeMetricFamily("nightmill_job_progress_ratio", "The share of the work done.", labels=["job_id"])
    eta = GaugeMetricFamily("nightmill_job_eta_seconds", "The time left, where it is known.", labels=["job_id"])
    waiting = GaugeMetricFamily("nightmill_job_waiting", "1 if its status has a waiting_reason.", labels=["job_id"])
    tokens = CounterMetricFamily("nightmill_job_tokens", "Tokens of finished steps.", labels=["job_id", "kind"])
    energy = CounterMetricFamily("nightmill_job_energy_joules", "Its energy.", labels=["job_id", "source", "scope"])
    recent = jobs.c.finished_at.is_(None) | (jobs.c.finished_at > clock(connection) - _KEPT_FOR)
    for status in job_statuses(connection, connection.scalars(select(jobs.c.id).where(VISIBLE, recent)).all()):
        job_id, figures = str(status.id), job_figures(connection, status.id, Prices())
        for state in State:
            documents.add_metric([job_id, state.value], status.documents[state])
        progress.add_metric([job_id], status.progress)
        waiting.add_metric([job_id], bool(status.waiting_reason))
        if status.eta_seconds is not None:
            eta.add_metric([job_id], status.eta_seconds)
        for kind in ("prompt", "cached", "output"):
            tokens.add_metric([job_id, kind], getattr(figures, f"{kind}_tokens"))
        energy.add_metric([job_id, figures.energy_source, figures.energy_scope], figures.energy_joules)
    yield from (documents, progress, eta, waiting, tokens, energy)


def _of_chat(connection: Connection) -> Iterator[Metric]:
    tokens = CounterMetricFamily("nightmill_chat_tokens", "Tokens of chat.", labels=["model", "kind"])
    energy = CounterMetricFamily("nightmill_chat_energy_joules", "Its energy.", labels=["model", "source", "scope"])
    token_sums: dict[tuple[str, ...], float] = defaultdict(float)
    energy_sums: dict[tuple[str, ...], float] = defaultdict(float)
    for stats in chat_stats(connection):
        model = Path(stats.model).name if stats.model.startswith("/") else stats.model  # Its folders are private.
        for kind in ("prompt", "cached", "output"):
            token_sums[model, kind] += getattr(stats, f"{kind}_tokens")
        energy_sums[model, stats.energy_source, stats.energy_scope] += stats.energy_joules
    for family, sums in ((tokens, token_sums), (energy, energy_sums)):
        for labels, value in sums.items():
            family.add_metric(labels, value)
        yield family
