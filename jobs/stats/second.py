"""How many of a job's rows have had a second opinion, and how many are likely to need one."""

from typing import Any

from sqlalchemy import Connection, Row, func, select

from jobs.store.doubts import is_doubted
from jobs.store.second import Opinion
from jobs.store.states import State
from jobs.store.tables import documents, steps
from jobs.task import Task

#: The share of rows that is taken to be doubtful until some are answered.
USUAL_DOUBT = 1 / 3
_PRIOR_ROWS = 3
_SAMPLED_ROWS = 2000


def count_opinions(connection: Connection, job: Row[Any]) -> dict[str, int] | None:
    """Count the job's rows by where their second opinion stands. Return None if the job asks for none."""
    if not Task.of_job(job).second_opinion:
        return None
    opinion = documents.c.second_opinion
    grouped = select(opinion, func.count()).where(documents.c.job_id == job.id, opinion.is_not(None)).group_by(opinion)
    return dict.fromkeys(map(str, Opinion), 0) | dict(connection.execute(grouped).all())


def weight_to_come(connection: Connection, job: Row[Any], task: Task, weight_left: float) -> float:
    """Estimate the weight of the second pass of a job that is in its first, which has `weight_left`."""
    answered = (documents.c.job_id == job.id, documents.c.state == State.SUCCEEDED)
    sample = select(is_doubted(task) | documents.c.second_opinion.is_not(None)).where(*answered).limit(_SAMPLED_ROWS)
    marks = connection.scalars(sample).all()
    share = (sum(map(bool, marks)) + USUAL_DOUBT * _PRIOR_ROWS) / (len(marks) + _PRIOR_ROWS)
    weight = func.sum(steps.c.weight)
    sums = select(weight.filter(~steps.c.is_second), weight.filter(steps.c.is_second))
    first, second = connection.execute(sums.where(steps.c.job_id == job.id)).one()
    # After a retry, the rows that were answered before have had their second pass.
    return share * (weight_left if second else float(first or 0))
