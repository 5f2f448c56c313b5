"""What a job's page says above its rows, for the whole job or for some of its rows."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, Connection, func, select

from jobs.results.changes import gone_paths
from jobs.results.filters import Filter
from jobs.results.row import RECORDED, Page, result_page
from jobs.stats.fast import FastStats, fast_stats
from jobs.stats.figures import Figures, Prices, job_figures
from jobs.stats.label_warnings import LabelWarning, label_warnings
from jobs.stats.status import Counts, count_rows
from jobs.stats.timeline import Interval, job_activity
from jobs.store.nights import Change, as_seen_by
from jobs.store.queries import job_row
from jobs.store.states import State
from jobs.store.tables import attempts, documents, left_out, steps
from jobs.task import Task
from jobs.task.label import Label

_MOST_REASONS = 10
_MOST_LISTED = 5

Among = Sequence[ColumnElement[bool]]


@dataclass(frozen=True)
class Reason:
    error: str
    documents: int
    first_path: str
    can_retry: bool  # its text is stored
    job_id: int


@dataclass(frozen=True)
class Overview:
    counts: Counts
    person_documents: int
    changes: Counter[str]  # by `change`
    news: Page | None  # the first of the new, changed and moved rows, if there was a night before
    gone: list[str]
    labels: list[tuple[str, int]]  # commonest first
    failures: list[Reason]  # the commonest, as are the skips
    skips: list[Reason]
    doubtful: Page  # the least confident rows
    label_warnings: list[LabelWarning]
    energy_joules: float  # of some rows, theirs alone
    cost: float | None
    # These are the whole job's.
    figures: Figures
    fast: FastStats | None
    activity: list[Interval]


def job_overview(connection: Connection, job_id: int, prices: Prices, wanted: Filter) -> Overview:
    """Sum up the rows that the filter's `folder`, `changed` and `present` choose."""
    job = job_row(connection, job_id)
    task, figures = Task.of_job(job), job_figures(connection, job_id, prices)
    among, chosen = wanted.scope(job_id, task), wanted.conditions(task)
    doubted = replace(wanted, states=(State.SUCCEEDED,), review=True, order="confidence")
    doubtful = result_page(connection, job_id, doubted, 0, _MOST_LISTED)
    own = (documents.c.job_id == job_id, *chosen)
    share = _joules(connection, own) / (figures.energy_joules or 1) if chosen else 1.0
    path, change = (as_seen_by(job_id, name) if wanted.present else documents.c[name] for name in ("path", "change"))
    seen = select(change, documents.c.by_person).where(*among).subquery()
    by_change = select(seen.c.change, func.count(), func.count(seen.c.by_person)).group_by(seen.c.change)
    changes = connection.execute(by_change).all()
    is_compared = job.compared_with or any(name not in (None, Change.NEW) for name, *_ in changes)
    news = result_page(connection, job_id, replace(wanted, changed=True), 0, _MOST_LISTED) if is_compared else None
    return Overview(
        counts=count_rows(connection, *among),
        person_documents=sum(by_person for *_, by_person in changes),
        changes=Counter({name: count for name, count, _ in changes if name}),
        news=news,
        gone=[gone for gone in gone_paths(connection, job_id) if not wanted.folder or _is_under(gone, wanted.folder)],
        labels=_count_labels(connection, task.question(Label), among),
        failures=_reasons(connection, among, path, State.FAILED),
        skips=_reasons(connection, among, path, State.SKIPPED),
        doubtful=doubtful,
        label_warnings=label_warnings(connection, job, *chosen),
        energy_joules=share * figures.energy_joules,
        cost=None if figures.cost is None else share * figures.cost,
        figures=figures,
        fast=fast_stats(connection, job),
        activity=job_activity(connection, job_id),
    )


def leaves_files_out(connection: Connection, job_id: int) -> bool:
    """Return whether the job saw files for which it has no row of its own, as with `--new-only`."""
    listed = select(left_out.c.job_id).where(left_out.c.job_id == job_id, left_out.c.change.in_(list(Change)))
    return connection.scalar(listed.limit(1)) is not None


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


def _reasons(connection: Connection, among: Among, path: ColumnElement[str], state: State) -> list[Reason]:
    commonest = (
        select(documents.c.error, func.count(), func.min(path), func.count(documents.c.text_digest) > 0)
        .add_columns(func.max(documents.c.job_id))
        .where(*among, documents.c.state == state)
        .group_by(documents.c.error)
        .order_by(func.count().desc(), documents.c.error)
    )
    return [Reason(*row) for row in connection.execute(commonest.limit(_MOST_REASONS))]
