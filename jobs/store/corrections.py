"""A person's answers. They belong to a text, and outlive its jobs.

A row of `documents` shows them in its ordinary columns, so that every count, filter and export has them. What a job
has learned of a label goes there too. The model's own answers then move to `model_answers`.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    RowMapping,
    Select,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from jobs.learning.lesson import with_vector
from jobs.store import scans
from jobs.store.database import Database, batched, clock
from jobs.store.nights import Change
from jobs.store.queries import job_row
from jobs.store.search.answers import with_searched
from jobs.store.states import State
from jobs.store.tables import corrected_files, corrections, documents, lessons
from jobs.task import KINDS, Task
from jobs.task.question import Correction, Values, short_name

_PIECES = "$pieces"
_CASES: dict[str, Callable[[str], str]] = {"same": str, "upper": str.upper, "lower": str.lower, "title": str.capitalize}
_COLUMNS = {kind.name: (*kind.columns, f"{kind.name}_doubt") for kind in KINDS}
#: An undone correction is kept only so that `redo` can bring it back.
IN_FORCE = corrections.c.undone_at.is_(None)
_IS_CORRECTED = exists().where(corrections.c.text_digest == documents.c.text_digest, IN_FORCE)
_ANSWERED = select(
    *documents.c["id", "job_id", "text_digest", "vector", "leaning", "by_person", "model_answers"],
    *(documents.c[name] for names in _COLUMNS.values() for name in names),
).where((documents.c.state + "") == State.SUCCEEDED.value)  # so that the planner does not walk the job by state
_STORED = select(*corrections.c["id", "text_digest", "name", "asked", "answer", "undone_at"]).order_by(corrections.c.id)
_OF_TEXTS = _STORED.where(IN_FORCE, corrections.c.text_digest.in_(bindparam("digests")))
_CHANGE_ROW = update(documents).where(documents.c.id == bindparam("document"))
_CHANGE_ROWS = update(documents).where(documents.c.id.in_(bindparam("documents")))


class OtherText(Exception):
    """A scan is known by its bytes, and another Tesseract may read other words from them."""


def mask(answer: Any, text: str) -> dict[str, Any]:
    """Return the answer with the document's words replaced by their places in its text."""

    def piece(part: str) -> Any:
        start = text.find(part)
        if start >= 0:
            return [start, start + len(part), "same"]
        if match := re.search(re.escape(part), text, re.IGNORECASE):
            return next(([*match.span(), case] for case, change in _CASES.items() if change(match[0]) == part), part)
        return part

    def pieces(string: str) -> dict[str, Any]:
        return {_PIECES: list(map(piece, [string] if string in text else re.findall(r"\w+|\W+", string)))}

    return {"text": _checksum(text), "masked": _each_string(answer, pieces)}


def unmask(stored: dict[str, Any], text: str) -> Any:
    if stored["text"] != _checksum(text):
        raise OtherText

    def spelled(piece: Any) -> str:
        return piece if isinstance(piece, str) else _CASES[piece[2]](text[piece[0] : piece[1]])

    return _each_string(stored["masked"], lambda string: "".join(map(spelled, string[_PIECES])))


def _each_string(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, str) or (isinstance(value, dict) and _PIECES in value):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_string(inner, change) for key, inner in value.items()}
    return [_each_string(inner, change) for inner in value] if isinstance(value, list) else value


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def overlaid(*chosen: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Select the chosen documents that show, or should show, more than the model's answers, for `refresh`."""
    has_more = _IS_CORRECTED | documents.c.leaning.is_not(None) | documents.c.model_answers.is_not(None)
    return _ANSWERED.where(*chosen, has_more)


def refresh(connection: Connection, which: Select[*tuple[Any, ...]], parameters: Values | None = None) -> None:
    """Lay what was learned, and then what people said, over the model's answers in the rows that `overlaid` selects."""
    task_of = cache(lambda job_id: Task.of_job(job_row(connection, job_id)))
    lesson_of = cache(lambda job_id: connection.scalar(select(lessons.c.lesson).filter_by(job_id=job_id)) or {})
    for groups in batched(_alike(connection.execute(which, parameters).mappings())):
        stored = defaultdict[str, list[Row[Any]]](list)
        for correction in connection.execute(_OF_TEXTS, {"digests": [row["text_digest"] for row, _ in groups]}):
            stored[correction.text_digest].append(correction)
        singles = []
        for row, ids in groups:
            task, lesson = task_of(row["job_id"]), partial(lesson_of, row["job_id"])
            values = _laid_over(connection, task, row, stored[row["text_digest"]], lesson)
            if all(row[name] == value for name, value in values.items()):
                continue
            values = with_searched(values)
            singles.append(values | {"document": ids[0]})
            for copies in batched(ids[1:]):
                connection.execute(_CHANGE_ROWS, values | {"documents": copies})
        if singles:
            connection.execute(_CHANGE_ROW, singles)


def _alike(rows: Iterable[RowMapping]) -> list[tuple[Values, list[int]]]:
    """Return the rows that differ in more than their id, each with the ids of its copies. There may be thousands."""
    groups: list[tuple[Values, list[int]]] = []
    latest: dict[tuple[int, str], tuple[Values, list[int]]] = {}
    for row in rows:
        values = dict(row)
        document_id, key = values.pop("id"), (row["job_id"], row["text_digest"])
        if key not in latest or latest[key][0] != values:
            latest[key] = values, []
            groups.append(latest[key])
        latest[key][1].append(document_id)
    return groups


def _laid_over(
    connection: Connection, task: Task, row: Values, stored: Sequence[Row[Any]], lesson: Callable[[], Any]
) -> dict[str, Any]:
    """Return the columns that the row should have."""
    models = {**row, **(row["model_answers"] or {})}
    leaning = row["leaning"]
    if leaning and leaning.get("awaits_vector"):
        leaning = with_vector(leaning, lesson(), row["vector"])
    changes: dict[str, Any] = {}
    for question in task.correctable.values() if leaning else ():
        changes |= question.learned(models, leaning)
    taken = _taken(connection, task, stored)
    for name, (ids, correction) in taken.items():
        question = task.correctable[name]
        if question.teaches and row["vector"]:
            _complete(connection, ids, models)
        changes |= question.corrected(models | changes, name, correction.answer)
    for kind in task.questions:
        changes |= kind.reconsidered(models, models | changes, taken.keys())
    replaced = [names for names in _COLUMNS.values() if not changes.keys().isdisjoint(names)]
    values = {name: changes.get(name, models[name]) for names in _COLUMNS.values() for name in names}
    values |= {"by_person": list(taken) or None, "leaning": leaning}
    values["model_answers"] = {name: models[name] for names in replaced for name in names} or None
    return values


def _complete(connection: Connection, ids: Sequence[int], row: Values) -> None:
    """Give a row's vector and scores to those corrections of its text that were made without them."""
    lacking = corrections.c.id.in_(ids), corrections.c.vector.is_(None) | corrections.c.scores.is_(None)
    connection.execute(update(corrections).where(*lacking).values(vector=row["vector"], scores=row["scores"]))


def _of_text(connection: Connection, digest: str, which: ColumnElement[bool] = IN_FORCE) -> Sequence[Row[Any]]:
    return connection.execute(_STORED.where(which, corrections.c.text_digest == digest)).all()


def _taken(connection: Connection, task: Task, stored: Sequence[Row[Any]]) -> dict[str, tuple[list[int], Correction]]:
    """Return the ids of the corrections that answer the task, and the newest of them, by the answer's name."""
    questions = {question.name: question for question in task.correctable.values()}
    by_name: dict[str, tuple[list[int], Correction]] = {}
    for row in stored:
        question = questions.get(row.name.partition(".")[0])
        if question is None:
            continue
        with suppress(OtherText):
            answer = row.answer
            if question.quotes:
                answer = unmask(answer, scans.stored_text(connection, row.text_digest))
            correction = Correction(row.name, row.asked, answer)
            name = question.name_for(correction)
            if name:
                by_name[name] = ([*by_name.get(name, ([], None))[0], row.id], correction)
    return {name: by_name[name] for name in task.correctable if name in by_name}


def lock(connection: Connection, document_id: int) -> Row[Any] | None:
    """Lock all documents with this one's text, so that any being answered sees the correction. Return its row."""
    digest = select(documents.c.text_digest).where(documents.c.id == document_id).scalar_subquery()
    twins = select(documents.c.id).where(documents.c.text_digest == digest).order_by(documents.c.id)
    connection.execute(twins.with_for_update(key_share=True))
    return connection.execute(select(documents).where(documents.c.id == document_id)).first()


def save(
    connection: Connection, document: Row[Any], task: Task, answers: Mapping[str, Any], fingerprint: bytes | None
) -> None:
    """Store a person's answers, which are keyed by the names in `Task.correctable`."""
    replaced = _ids(connection, task, _of_text(connection, document.text_digest), answers)
    connection.execute(delete(corrections).where(corrections.c.id.in_(replaced)))
    for name, answer in answers.items():
        question = task.correctable[name]
        if question.quotes:
            answer = mask(answer, scans.stored_text(connection, document.text_digest))
        row = {"text_digest": document.text_digest, "name": name, "asked": question.correctable()[name]}
        if question.teaches:
            row |= {"fingerprint": fingerprint, "vector": document.vector, "scores": document.scores}
        connection.execute(insert(corrections).values(answer=answer, corrected_at=clock(connection), **row))
    refresh(connection, overlaid(documents.c.text_digest == document.text_digest))


def undo(connection: Connection, document: Row[Any], task: Task) -> list[str]:
    """Set the document's corrections aside, in place of any undone before. Return the names of their answers."""
    names = list(document.by_person or ())
    older = _ids(connection, task, _of_text(connection, document.text_digest, ~IN_FORCE), names)
    connection.execute(delete(corrections).where(corrections.c.id.in_(older)))
    _swap(connection, document.text_digest, task, names)
    return names


def redo(connection: Connection, document: Row[Any], task: Task) -> list[str]:
    """Bring back what the last undo set aside, and return the names. A correction made since is set aside in turn."""
    names = last_undone(connection, document.text_digest, task)
    _swap(connection, document.text_digest, task, names)
    return names


def last_undone(connection: Connection, digest: str, task: Task) -> list[str]:
    """Return the names of the answers that `redo` would bring back."""
    undone = _of_text(connection, digest, ~IN_FORCE)
    for moment in sorted({row.undone_at for row in undone}, reverse=True):
        together = [row for row in undone if row.undone_at == moment]
        if names := list(_taken(connection, task, together)):
            return names
    return []


def _swap(connection: Connection, digest: str, task: Task, names: Collection[str]) -> None:
    """Set aside these answers' corrections that are in force, and put the undone ones in force."""
    in_force, undone = (
        _ids(connection, task, _of_text(connection, digest, which), names) for which in (IN_FORCE, ~IN_FORCE)
    )
    for ids, undone_at in ((in_force, clock(connection)), (undone, None)):
        connection.execute(update(corrections).where(corrections.c.id.in_(ids)).values(undone_at=undone_at))
    refresh(connection, overlaid(documents.c.text_digest == digest))


def _ids(connection: Connection, task: Task, stored: Sequence[Row[Any]], names: Collection[str]) -> list[int]:
    """Return the ids of those stored corrections that give the named answers."""
    return [id_ for name, (ids, _) in _taken(connection, task, stored).items() if name in names for id_ in ids]


def mark_dropped(database: Database, job_id: int) -> None:
    """Note which corrections the job's changed files have lost with their old text. It marks them for review.

    A file keeps the mark in later jobs, for as long as it has the same text.
    """
    of_job = (documents.c.job_id == job_id, documents.c.text_digest.is_not(None))
    earlier = documents.alias()
    same_text = [documents.c[name] == earlier.c[name] for name in ("text_digest", "file", "member")]
    marked = select(documents.c.id, earlier.c.dropped_corrections).where(earlier.c.dropped_corrections.is_not(None))
    with database.read() as connection:
        dropped: dict[int, list[str]] = dict(connection.execute(marked.where(*of_job, *same_text)).all())
        rows = select(*documents.c["id", "file", "member"]).where(*of_job, documents.c.change == Change.CHANGED)
        changed = {(row.file, row.member): row.id for row in connection.execute(rows.where(~_IS_CORRECTED))}
        reviewed = _ANSWERED.add_columns(*documents.c["file", "member"]).where(
            documents.c.text_digest.in_(select(corrections.c.text_digest)), documents.c.by_person.is_not(None)
        )
        in_order = reviewed.order_by(documents.c.id).execution_options(yield_per=500)
        task_of = cache(lambda job_id: Task.of_job(job_row(connection, job_id)))
        for row in connection.execute(in_order) if changed else ():  # A file's last reviewed row counts.
            if (row.file, row.member) in changed:
                dropped[changed[row.file, row.member]] = _overruled(row._asdict(), task_of(row.job_id))
    with database.write() as connection:
        for document_id, names in dropped.items():
            connection.execute(update(documents).filter_by(id=document_id).values(dropped_corrections=names or None))


def _overruled(row: Values, task: Task) -> list[str]:
    """Return the short names of the answers that a person has changed, and not merely confirmed."""
    models = {**row, **row["model_answers"]}
    return [
        short_name(name)
        for name, question in task.correctable.items()
        if name in row["by_person"]
        and question.shown_answer(question.answer_in(row, name))
        != question.shown_answer(question.answer_in(models, name))
    ]


def count_in_job(connection: Connection, job_id: int) -> int:
    """Count the job's texts that have corrections."""
    corrected = select(func.count(documents.c.text_digest.distinct())).where(_IS_CORRECTED)
    return connection.execute(corrected.where(documents.c.job_id == job_id)).scalar_one()


def remember_files(connection: Connection, document_ids: Sequence[int]) -> None:
    """Keep the names of documents that are about to go, so that `forget` can still find their corrections.

    An undone correction goes with the last document that has its text.
    """
    names, leaving = ("text_digest", "file", "member"), documents.c.id.in_(document_ids)
    has_any = exists().where(corrections.c.text_digest == documents.c.text_digest)
    digests = connection.scalars(select(documents.c.text_digest).where(leaving, has_any).distinct()).all()
    if not digests:
        return
    stays = exists().where(documents.c.text_digest == corrections.c.text_digest, ~leaving)
    _delete(connection, corrections.c.text_digest.in_(digests), ~IN_FORCE, ~stays)
    is_needed = exists().where(corrections.c.text_digest == corrected_files.c.text_digest)
    connection.execute(delete(corrected_files).where(corrected_files.c.text_digest.in_(digests), ~is_needed))
    known = exists().where(*(corrected_files.c[name] == documents.c[name] for name in names))
    new = select(*documents.c[names]).where(leaving, has_any, ~known)
    connection.execute(insert(corrected_files).from_select(names, new.distinct()))


def remove(connection: Connection, digests: Collection[str]) -> int:
    """Delete the corrections of these texts, and return how many of the texts had any."""
    corrected = set(connection.scalars(select(corrections.c.text_digest).where(corrections.c.text_digest.in_(digests))))
    _delete(connection, corrections.c.text_digest.in_(digests))
    connection.execute(delete(corrected_files).where(corrected_files.c.text_digest.in_(digests)))
    refresh(connection, overlaid(documents.c.text_digest.in_(corrected)))
    return len(corrected)


def _delete(connection: Connection, *chosen: ColumnElement[bool]) -> None:
    """Delete corrections, and with them the lessons, which are sums of vectors from which none can be taken out."""
    if connection.execute(delete(corrections).where(*chosen)).rowcount:
        connection.execute(delete(lessons))
