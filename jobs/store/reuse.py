"""Finding answers that earlier documents already have."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, func, select

from jobs.store.tables import documents
from jobs.task import Task

#: Raise it with any change to prompts, scoring or stopping that could change an answer.
PROMPT_VERSION = 2
_COLUMNS = {
    "summary": ("summary", "part_summaries", "summary_doubt", "read_tokens", "read_share"),
    "label": ("label", "confidence", "scores", "labels", "label_doubt", "read_tokens", "read_share"),
}
ANSWER_COLUMNS = frozenset(name for names in _COLUMNS.values() for name in names)

Answers = dict[str, Any]  # values for the columns of a document


@dataclass(frozen=True)
class Questions:
    """A task put to one model file. A document carries a key for each answer that it holds."""

    task: Task
    model_digest: str

    def keys(self, text_digest: str) -> dict[str, str]:
        return {
            kind: hashlib.sha256(
                json.dumps([text_digest, kind, question, self.model_digest, PROMPT_VERSION]).encode()
            ).hexdigest()[:32]
            for kind, question in self.task.questions.items()
        }


def known_answers(connection: Connection, questions: Questions, text_digests: Iterable[str]) -> dict[str, Answers]:
    """By text digest, whichever of the summary and the label exist already."""
    keys = {digest: questions.keys(digest) for digest in text_digests}
    known: dict[str, Answers] = {digest: {} for digest in keys}
    for kind, names in _COLUMNS.items():
        if wanted := [own[kind] for own in keys.values() if kind in own]:
            for digest, *values in connection.execute(_lookup(kind), {"keys": wanted}):
                known[digest] |= dict(zip((f"{kind}_key", *names), values, strict=True)) | {f"{kind}_reused": True}
    return known


@cache
def _lookup(kind: str) -> Executable:
    key = documents.c[f"{kind}_key"]
    firsts = select(func.min(documents.c.id)).where(key.in_(bindparam("keys"))).group_by(key).correlate(None)
    return select(documents.c.text_digest, key, *documents.c[_COLUMNS[kind]]).where(documents.c.id.in_(firsts))


def still_to_ask(task: Task, known: Answers) -> Task:
    return task.without(summary="summary" in known, label="label" in known)


#: What a document holds before it has any answer, and after it is forgotten.
NO_ANSWERS: Answers = {name: None for kind, names in _COLUMNS.items() for name in (f"{kind}_key", *names)} | {
    "shortcut": None,
    "summary_reused": False,
    "label_reused": False,
}
