"""Putting a second opinion into its rows, and finding one that was given before.

A row keeps the keys of its first answers, and those answers in `first_answers`, so a later job can reuse both.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from jobs.store import corrections
from jobs.store.reuse import ANSWER_COLUMNS, answer_keys
from jobs.store.search.answers import with_searched
from jobs.store.second import Opinion
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.question import Values

IS_WAITING = documents.c.second_opinion == Opinion.WAITING
_ANSWERS = (*documents.c[tuple(sorted(ANSWER_COLUMNS))], documents.c.model_answers)


def key_of(task: Task, model_digest: str, text_digest: str) -> str:
    """Return the reuse key of a second opinion, which answers the whole task."""
    return hashlib.sha256(json.dumps(answer_keys(task, model_digest, text_digest)).encode()).hexdigest()[:32]


def known(connection: Connection, task: Task, model_digest: str, text_digests: Iterable[str]) -> dict[str, Values]:
    """Return the latest second opinions that this model has given, each with its key, by text digest."""
    keys = [key_of(task, model_digest, digest) for digest in text_digests]
    latest = select(func.max(documents.c.id)).where(documents.c.second_key.in_(keys)).group_by(documents.c.second_key)
    given = select(*documents.c["text_digest", "second_key"], *_ANSWERS)
    rows = connection.execute(given.where(documents.c.id.in_(latest.correlate(None)))).mappings()
    return {row["text_digest"]: _of_model(dict(row)) | {"second_key": row["second_key"]} for row in rows}


def give(connection: Connection, task: Task, ids: Collection[int], by_text: Mapping[str, Values]) -> None:
    """Make each text's second opinion the answer of those rows that still wait for one. A person's stays on top."""
    chosen = documents.c.id.in_(ids)
    waiting = select(*documents.c["id", "text_digest", "second_opinion"], *_ANSWERS).where(chosen)
    # The lock makes a correction that is being saved come wholly before this, or after it.
    rows = connection.execute(waiting.order_by(documents.c.id).with_for_update(key_share=True)).mappings().all()
    given = {"second_opinion": Opinion.GIVEN, "second_model": task.second_opinion}
    changes = [
        with_searched({name: by_text[row["text_digest"]][name] for name in (*ANSWER_COLUMNS, "second_key")})
        | {"row": row["id"], "model_answers": None, "by_person": None, **given}
        | {"first_answers": _first_answers(dict(row), task)}
        for row in rows
        if row["second_opinion"] == Opinion.WAITING
    ]
    if changes:
        connection.execute(update(documents).where(documents.c.id == bindparam("row")), changes)
        corrections.refresh(connection, corrections.overlaid(chosen))


def mark(connection: Connection, opinion: Opinion | None, *which: ColumnElement[bool], error: str | None = None) -> int:
    """Set where the second opinion of these rows stands, and return their count."""
    change = update(documents).where(*which).values(second_opinion=opinion, second_error=error)
    return connection.execute(change).rowcount


def _of_model(row: Values) -> dict[str, object]:
    answers = {**row, **(row["model_answers"] or {})}
    return {name: answers[name] for name in ANSWER_COLUMNS}


def _first_answers(row: Values, task: Task) -> Values:
    answers = _of_model(row)
    names = (name for question in task.questions for name in (*question.columns, f"{question.name}_doubt"))
    return {name: answers[name] for name in (*names, "read_tokens", "read_share")}
