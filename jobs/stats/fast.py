"""What `--fast` did for a job. The field names are the keys of `fast` in `stats --json`."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.results.row import FULL_READ
from jobs.store.fast import RoundProgress, Shortcut
from jobs.store.states import JobState, State, StepKind
from jobs.store.tables import documents, fast_jobs, steps
from jobs.task import FAST_RISK, Task


@dataclass(frozen=True)
class FastStats:
    promised_agreement: float
    risk: float
    measured_agreement: float | None
    sample_documents: int
    shortcut_documents: int
    answered_by: dict[str, int]
    work_saved: float | None
    notes: list[str]


def fast_stats(connection: Connection, job: Row[Any]) -> FastStats | None:
    promised = Task.of_job(job).agreement
    if not promised:
        return None
    of_job = documents.c.job_id == job.id
    row = connection.execute(select(fast_jobs).where(fast_jobs.c.job_id == job.id)).first()
    progress = RoundProgress.of(row.progress) if row else RoundProgress()
    succeeded = select(documents.c.shortcut, func.count()).where(of_job, documents.c.state == State.SUCCEEDED)
    counts = dict(connection.execute(succeeded.group_by(documents.c.shortcut)).all())
    guessed = sum(counts.get(name, 0) for name in Shortcut)
    measured = saved = None
    if (row is None or row.is_settled) and (guessed or job.state != JobState.CANCELLED):
        # The rest of the job is read in full, and so agrees.
        due = select(func.count()).where(of_job, documents.c.state.in_([State.SUCCEEDED, State.QUEUED, State.RUNNING]))
        misses = guessed * progress.missed_rows / max(1, progress.compared_rows)
        measured, saved = 1 - misses / (connection.scalar(due) or 1), _work_saved(connection, job.id)
    return FastStats(
        promised_agreement=promised,
        risk=FAST_RISK,
        measured_agreement=measured,
        sample_documents=progress.sample_rows,
        shortcut_documents=guessed,
        answered_by={FULL_READ: counts.get(None, 0)} | {name.value: counts.get(name, 0) for name in Shortcut},
        work_saved=saved,
        notes=list(progress.notes),
    )


def _work_saved(connection: Connection, job_id: int) -> float:
    """Return the reading that shortcuts spared, less the skims, as a share of a full read."""
    weight, is_skim = func.sum(steps.c.weight), steps.c.kind == StepKind.SKIM
    sums = select(
        weight.filter(~is_skim, documents.c.shortcut.is_not(None)), weight.filter(is_skim), weight.filter(~is_skim)
    )
    first_pass = (steps.c.job_id == job_id, ~steps.c.is_second)
    totals = connection.execute(sums.join_from(steps, documents).where(*first_pass)).one()
    spared, skimmed, whole = (float(total or 0) for total in totals)
    return (spared - skimmed) / (whole or 1)
