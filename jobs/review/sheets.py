"""`correct --from`: taking the edits that a person has made in an export."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from jobs.errors import NightmillError
from jobs.render.export import added_cells, added_columns, as_cell
from jobs.reporting.results import rows_by_id
from jobs.review.cells import as_typed, date_order_of, is_unedited
from jobs.review.edits import Change, give
from jobs.review.field_values import YES_OR_NO
from jobs.review.sheet_files import Line, read_lines
from jobs.store import nights
from jobs.store.database import Database
from jobs.store.queries import job_row
from jobs.store.states import State
from jobs.store.tables import documents
from jobs.task import Task

_BATCH = 500
_Row = dict[str, Any]


@dataclass
class Outcome:
    changes: dict[str, list[Change]] = field(default_factory=dict)  # by path
    problems: list[str] = field(default_factory=list)
    rows: int = 0


def correct_from(database: Database, job_id: int, file: Path) -> Outcome:
    """A row that nobody has touched confirms nothing, as nobody may have read it."""
    lines, outcome = read_lines(file), Outcome()
    with database.read() as connection:
        task = Task.of_job(job_row(connection, job_id))
        matched = list(_match(connection, job_id, task, lines, outcome.problems))
    order = date_order_of(
        (line.cells.get(heading), exported)
        for row, own in matched
        for heading, exported in _exported(task, row).items()
        for line in own
    )
    for row, own in matched:
        try:
            typed, confirm = _edits(task, row, own, order), any(map(_is_confirmed, own))
            if (typed or confirm) and (changes := give(database, row["id"], typed, confirm, only_edits=True)):
                outcome.changes[row["path"]] = changes
        except NightmillError as error:
            outcome.problems.append(f"{row['path']} ({own[0].place}): {error}")
    outcome.rows = len(matched)
    return outcome


def _match(
    connection: Connection, job_id: int, task: Task, lines: Sequence[Line], problems: list[str]
) -> Iterator[tuple[_Row, list[Line]]]:
    """Each row of results with its lines, of which a workbook has one in each sheet."""
    seen = select(*documents.c["id", "path"]).where(nights.seen_by(job_id) | nights.present(connection, job_id))
    paths: dict[int, str] = dict(connection.execute(seen.order_by(documents.c.job_id == job_id, documents.c.id)).all())
    by_path = {as_typed(path): id_ for id_, path in paths.items()}
    ids = {as_typed(line.cells.get("path")): as_typed(line.cells["id"]) for line in lines if line.cells.get("id")}
    found = defaultdict[int, list[Line]](list)
    for line in lines:
        path = as_typed(line.cells.get("path"))
        stated = as_typed(line.cells.get("id")) or ids.get(path, "")
        id_ = int(stated) if stated.isdecimal() and len(stated) < 18 else by_path.get(path, 0)
        if id_ in paths and is_unedited(path, paths[id_], ""):
            found[id_].append(line)
        elif path in by_path:
            reason = f"Its id is not the one that this file has in job {job_id}. Give the job that was exported."
            problems.append(f"{path} ({line.place}): {reason}")
        else:
            problems.append(f"{path or 'No path'} ({line.place}): Job {job_id} has no such row.")
    in_order = sorted(found)
    for start in range(0, len(in_order), _BATCH):
        yield from ((row, found[row["id"]]) for row in rows_by_id(connection, in_order[start : start + _BATCH], task))


def _columns(task: Task) -> dict[str, list[str]]:
    """For each answer that can be corrected, the headings that show it."""
    headings = defaultdict[str, list[str]](list)
    names = (name for question in task.questions for name in question.sheet_names())
    for name, heading in zip(names, added_columns(task), strict=True):
        headings[name].append(heading.casefold())
    return {name: headings.get(name, [name]) for question in task.questions for name in question.correctable()}


def _exported(task: Task, row: _Row) -> _Row:
    added = zip(map(str.casefold, added_columns(task)), added_cells(task, row), strict=True)
    return {name: as_cell(row[name]) for name in ("label", "labels", "summary")} | dict(added)


def _edits(task: Task, row: _Row, lines: Sequence[Line], date_order: str) -> dict[str, str]:
    """By the names of the answers. What was exported before the row had its present answer is no edit."""
    states = {as_typed(line.cells["state"]) for line in lines if "state" in line.cells}
    named = {name for line in lines for name in as_typed(line.cells.get("by_person")).split("; ")}
    now, models = _exported(task, row), _exported(task, row | (row["model_answers"] or {}))
    then = [now, dict.fromkeys(now)] if states - {State.SUCCEEDED} else [now]
    edits: dict[str, str] = {}
    for name, headings in _columns(task).items():
        known = then if name in named else [*then, models]
        typed = {words for line in lines for words in _typed(line, headings, known, date_order)}
        if len({words.casefold() for words in typed}) > 1:
            first, second, *_ = sorted(typed)
            raise NightmillError(f"Its {name.partition('.')[2] or name} is both {first[:60]!r} and {second[:60]!r}.")
        if typed:
            edits[name] = min(typed)
    return edits


def _typed(line: Line, headings: list[str], known: list[_Row], date_order: str) -> Iterator[str]:
    """A sum has two cells, which make one answer. A label may be in either of two, and each is a whole answer."""
    is_label = headings == ["label"]
    for group in (["label"], ["labels"]) if is_label else (headings,):
        cells = {heading: line.cells[heading] for heading in group if heading in line.cells}
        ours = [*known, *({"label": one["labels"]} for one in known if group == ["label"])]
        if not any(all(is_unedited(cells[name], one[name], date_order) for name in cells) for one in ours):
            is_date = any(not isinstance(one[group[0]], str | int | float) for one in known) and len(group) == 1
            first, *rest = (as_typed(cells.get(name, known[0][name]), date_order * is_date) for name in group)
            yield " ".join([first, *rest]).strip() if first else ""


def _is_confirmed(line: Line) -> bool:
    return YES_OR_NO.get((mark := as_typed(line.cells.get("confirm"))).casefold(), bool(mark))
