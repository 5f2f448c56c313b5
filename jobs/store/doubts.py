"""Which answers are in doubt, and how much."""

from sqlalchemy import ColumnElement, Text, or_

from jobs.store.tables import documents
from jobs.task import KINDS, Task
from jobs.task.fields import values_in
from jobs.task.question import Values

DOUBTS = [documents.c[f"{kind.name}_doubt"] for kind in KINDS]
#: The columns that `sureness` reads.
SURENESS_COLUMNS = (*documents.c["confidence", "fields"], *DOUBTS)


def is_doubted(task: Task) -> ColumnElement[bool]:
    """Match the rows that are marked for review because of an answer, and not because of how their file was read."""
    low = [documents.c[name] < least for question in task.questions for name, least in question.review_below().items()]
    return or_(*low, *(doubt.cast(Text) != "" for doubt in DOUBTS))


def sureness(row: Values) -> float:
    """Return the confidence of the row's weakest answer, halved for each doubt. It serves only to order rows."""
    found = [value for answer in (row["fields"] or {}).values() for value in values_in(answer)]
    confidences: list[float] = [each["confidence"] for each in (row, *found) if each["confidence"] is not None]
    doubts = filter(None, (row[column.name] for column in DOUBTS))
    return min(confidences, default=1.0) * 0.5 ** sum(len(doubt) if isinstance(doubt, dict) else 1 for doubt in doubts)
