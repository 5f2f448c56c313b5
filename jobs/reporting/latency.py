"""How long documents and their tokens took."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import quantiles
from typing import Any, Self

from sqlalchemy import Connection, Row, func, select

from jobs.reporting.results import RECORDED
from jobs.store.states import State, StepKind
from jobs.store.tables import attempts, documents, steps


@dataclass(frozen=True)
class Spread:
    median: float
    p95: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Self | None:
        if not (found := list(values)):
            return None
        twentieths = quantiles(found, n=20, method="inclusive") if len(found) > 1 else found * 19
        return cls(twentieths[9], twentieths[18])


def token_times(requests: Sequence[Sequence[Any]]) -> dict[str, Spread | None]:
    """GuideLLM's three, from each request's seconds to its first and last token, and its count of tokens."""
    return {
        "ttft_seconds": Spread.of(first for first, _, _ in requests),
        "itl_seconds": Spread.of((last - first) / (count - 1) for first, last, count in requests if count > 1),
        "tpot_seconds": Spread.of(last / count for _, last, count in requests if count),
    }


def job_times(connection: Connection, job: Row[Any]) -> dict[str, Any]:
    own = (steps.c.job_id == job.id, RECORDED)
    spans = connection.execute(
        select(func.min(attempts.c.started_at), func.max(attempts.c.ended_at))
        .select_from(steps.join(attempts).join(documents))
        .where(*own, documents.c.state == State.SUCCEEDED, ~documents.c.reused)
        .where(documents.c.shortcut.is_(None), steps.c.kind != StepKind.SKIM)
        .group_by(steps.c.document_id)
    ).all()
    requests = connection.execute(
        select(*attempts.c["first_token_seconds", "last_token_seconds", "output_tokens"])
        .join_from(steps, attempts)
        .where(*own, attempts.c.first_token_seconds.is_not(None))
    ).all()
    due_at = max(job.submitted_at, job.not_before or job.submitted_at)
    return token_times(requests) | {
        "queue_wait_seconds": job.started_at and max(0.0, (job.started_at - due_at).total_seconds()),
        "document_wait_seconds": Spread.of((started - due_at).total_seconds() for started, _ in spans),
        "latency_seconds": Spread.of((ended - started).total_seconds() for started, ended in spans),
    }
