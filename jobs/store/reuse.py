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
PROMPT_VERSION = 1
_COLUMNS = {"summary": ("summary",), "label": ("label", "confidence", "scores")}

Answers = dict[str, Any]  # values for the columns of a document


@dataclass(frozen=True)
class Questions:
    """A task put to one model file. A document carries a key for each answer that it holds."""

    task: Task
    model_digest: str

    def keys(self, text_digest: str) -> dict[str, str]:
        asked = {"summary": self.task.sentences, "label": sorted(self.task.labels)}
        return {
            kind: hashlib.sha256(
                json.dumps([text_digest, kind, question, self.model_digest, PROMPT_VERSION]).encode()
            ).hexdigest()[:32]
            for kind, question in asked.items()
            if question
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
    return Task(0 if "summary" in known else task.sentences, () if "label" in known else task.labels)


#: What a document holds before it has any answer, and after it is forgotten.
NO_ANSWERS: Answers = {name: None for kind, names in _COLUMNS.items() for name in (f"{kind}_key", *names)} | {
    "summary_reused": False,
    "label_reused": False,
}
