"""What a job's page says above its rows, for the whole job or for some of its rows."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from jobs.results.changes import gone_paths
from jobs.results.filters import Filter, needs_review
from jobs.results.row import RECORDED, rows_by_id
from jobs.stats.fast import FastStats, fast_stats
from jobs.stats.figures import Figures, Prices, job_figures
from jobs.stats.label_warnings import LabelWarning, label_warnings
from jobs.stats.status import count_documents
from jobs.stats.timeline import Interval, job_activity
from jobs.store.queries import job_row
from jobs.store.states import State
from jobs.store.tables import attempts, documents, steps
from jobs.task import Task
from jobs.task.label import Label

_MOST_REASONS = 10
_MOST_DOUBTFUL = 5

Among = Sequence[ColumnElement[bool]]


@dataclass(frozen=True)
class Reason:
    error: str
    documents: int
    first_path: str
    can_retry: bool  # its text is stored


@dataclass(frozen=True)
class Overview:
    documents: dict[str, int]
    reused_documents: int
    review_documents: int
    person_documents: int
    changes: Counter[str]  # by `change`
    gone: list[str]
    labels: list[tuple[str, int]]  # commonest first
    failures: list[Reason]  # the commonest, as are the skips
    skips: list[Reason]
    doubtful: list[dict[str, Any]]  # the least confident rows
    label_warnings: list[LabelWarning]
    energy_joules: float  # of some rows, theirs alone
    cost: float | None
    # These are the whole job's.
    figures: Figures
    fast: FastStats | None
    activity: list[Interval]


def job_overview(
    connection: Connection, job_id: int, prices: Prices, folder: str = "", changed: bool = False
) -> Overview:
    job = job_row(connection, job_id)
    task, figures = Task.of_job(job), job_figures(connection, job_id, prices)
    chosen = Filter(folder=folder, changed=changed).conditions(task)
    among = (documents.c.job_id == job_id, *chosen)
    doubtful = (*among, documents.c.state == State.SUCCEEDED, needs_review(task))
    least_sure = select(documents.c.id, func.count().over()).where(*doubtful).limit(_MOST_DOUBTFUL)
    shown = connection.execute(least_sure.order_by(documents.c.confidence.nulls_last(), documents.c.id)).all()
    ids = [document_id for document_id, _ in shown]
    share = _joules(connection, among) / (figures.energy_joules or 1) if chosen else 1.0
    by_change = select(documents.c.change, func.count(), func.count(documents.c.by_person)).group_by(documents.c.change)
    changes = connection.execute(by_change.where(*among)).all()
    counts = count_documents(connection, job_id, *chosen)
    return Overview(
        documents=counts.by_state,
        reused_documents=counts.reused,
        review_documents=shown[0][1] if shown else 0,
        person_documents=sum(by_person for *_, by_person in changes),
        changes=Counter({change: count for change, count, _ in changes if change}),
        gone=[path for path in gone_paths(connection, job_id) if not folder or _is_under(path, folder)],
        labels=_count_labels(connection, task.question(Label), among),
        failures=_reasons(connection, among, State.FAILED),
        skips=_reasons(connection, among, State.SKIPPED),
        doubtful=rows_by_id(connection, ids, task),
        label_warnings=label_warnings(connection, job, *chosen),
        energy_joules=share * figures.energy_joules,
        cost=None if figures.cost is None else share * figures.cost,
        figures=figures,
        fast=fast_stats(connection, job),
        activity=job_activity(connection, job_id),
    )


def _is_under(path: str, folder: str) -> bool:
    return unicodedata.normalize("NFC", f"{path}/").startswith(unicodedata.normalize("NFC", f"{folder}/"))


def _joules(connection: Connection, among: Among) -> float:
    spent = select(func.sum(attempts.c.energy_joules)).select_from(documents.join(steps).join(attempts))
    return connection.scalar(spent.where(*among, RECORDED)) or 0.0


def _count_labels(connection: Connection, asked: Label, among: Among) -> list[tuple[str, int]]:
    counts = Counter(dict.fromkeys(asked.labels, 0))
    labelled = (*among, documents.c.label.is_not(None))
    if asked.multi_label:
        for label, labels in connection.execute(select(*documents.c["label", "labels"]).where(*labelled)):
            counts.update(labels or [label])
    elif asked.labels:
        by_label = select(documents.c.label, func.count()).where(*labelled).group_by(documents.c.label)
        counts.update(dict(connection.execute(by_label).all()))
    return counts.most_common()


def _reasons(connection: Connection, among: Among, state: State) -> list[Reason]:
    commonest = (
        select(documents.c.error, func.count(), func.min(documents.c.path), func.count(documents.c.text_digest) > 0)
        .where(*among, documents.c.state == state)
        .group_by(documents.c.error)
        .order_by(func.count().desc(), documents.c.error)
    )
    return [Reason(*row) for row in connection.execute(commonest.limit(_MOST_REASONS))]
