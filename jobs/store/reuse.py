"""Finding answers that earlier documents already have. A document carries a key for each answer that it holds."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, func, select

from jobs.store.tables import documents
from jobs.task import KINDS, Task

#: Raise it with any change to prompts, scoring or stopping that could change an answer.
PROMPT_VERSION = 3
_COLUMNS = {
    kind.name: (*kind.columns, *kind.unshown, f"{kind.name}_doubt", "read_tokens", "read_share") for kind in KINDS
}
ANSWER_COLUMNS = frozenset(name for names in _COLUMNS.values() for name in names)
#: What a document holds before it has any answer, and after it is forgotten.
NO_ANSWERS: dict[str, Any] = dict.fromkeys([*ANSWER_COLUMNS, *(f"{kind}_key" for kind in _COLUMNS), "shortcut"])
NO_ANSWERS |= dict.fromkeys(("by_person", "model_answers", "leaning"))
NO_ANSWERS |= {f"{kind}_reused": False for kind in _COLUMNS}


def answer_keys(task: Task, model_digest: str, text_digest: str) -> dict[str, str]:
    """Return the reuse key of each answer that the task asks for, by the name of its column."""
    return {
        f"{kind}_key": hashlib.sha256(
            json.dumps([text_digest, kind, question, model_digest, PROMPT_VERSION]).encode()
        ).hexdigest()[:32]
        for kind, question in task.reuse_keys.items()
    }


def known_answers(
    connection: Connection, task: Task, model_digest: str, text_digests: Iterable[str], among: Sequence[int] = ()
) -> dict[str, dict[str, Any]]:
    """Return the columns of the model's answers that exist already, by text digest.

    This reads every document that has one of the answers, unless `among` gives the id of one for each text.
    """
    keys = {digest: answer_keys(task, model_digest, digest) for digest in text_digests}
    known: dict[str, dict[str, Any]] = {digest: {} for digest in keys}
    # A question that depends on another comes after it. While it is to be asked, the other must be asked with it.
    for kind in reversed(task.reuse_keys):
        dependents = [f"{question.name}_key" for question in task.questions if kind in question.depends_on]
        wanted = [keys[digest][f"{kind}_key"] for digest in keys if all(key in known[digest] for key in dependents)]
        found = connection.execute(_lookup(kind, bool(among)), {"keys": wanted, "ids": among}) if wanted else ()
        for digest, model_answers, first_answers, *values in found:
            answer = dict(zip((f"{kind}_key", *_COLUMNS[kind]), values, strict=True)) | {f"{kind}_reused": True}
            replaced = (model_answers or {}) | (first_answers or {})
            answer |= {name: value for name, value in replaced.items() if name in _COLUMNS[kind]}
            known[digest] = answer | known[digest]
    return known


@cache
def _lookup(kind: str, is_by_id: bool) -> Executable:
    key = documents.c[f"{kind}_key"]
    answers = select(*documents.c["text_digest", "model_answers", "first_answers"], key, *documents.c[_COLUMNS[kind]])
    if is_by_id:  # The `+ ""` keeps the planner from going through the key's copies.
        return answers.where(documents.c.id.in_(bindparam("ids")), (key + "").in_(bindparam("keys")))
    # The latest answer wins, as `--no-cache` asks afresh. Copies come last, as a late one may be of an old answer.
    best_first = (documents.c[f"{kind}_reused"], documents.c.finished_at.desc(), documents.c.id.desc())
    place = func.row_number().over(partition_by=key, order_by=best_first).label("place")
    ranked = select(documents.c.id, place).where(key.in_(bindparam("keys"))).subquery()
    firsts = select(ranked.c.id).where(ranked.c.place == 1)
    return answers.where(documents.c.id.in_(firsts))
