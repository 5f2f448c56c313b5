"""A folder for each label, of links or copies. Nothing is moved, replaced or written outside the destination."""

import filecmp
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row

from jobs.actions.organize_names import folder_names
from jobs.actions.organize_originals import Original, find_originals, labels_of, rows_to_sort, with_contents
from jobs.actions.organize_tree import TAKEN, Obstacle, Tree, reason
from jobs.intake.walk import printable
from jobs.store.tables import documents


class Fate(StrEnum):
    NEW = "new"
    PRESENT = "present"  # the same link or content is there already
    PACKED = "packed"  # inside an archive or a mail
    FAILED = "failed"
    # Only a sync has the rest.
    MOVED = "moved"
    REFRESHED = "refreshed"
    REMOVED = "removed"
    EDITED = "edited"  # by a person, so it is left as it is
    KEPT = "kept"  # in its place, as it has no label now


@dataclass(frozen=True)
class Placement:
    """The field names are the keys of `organize --json`."""

    path: str
    label: str
    target: str  # relative to the destination
    state: Fate
    error: str | None = None
    changed: bool = False  # since the job read it


@dataclass(frozen=True)
class Manner:
    copy: bool = False
    unpack: bool = False
    dry_run: bool = False


def job_rows(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    return rows_to_sort(connection, job_id, documents.c.job_id == job_id)


def organize(rows: Sequence[Row[Any]], labels: Sequence[str], destination: Path, manner: Manner) -> Iterator[Placement]:
    names, tree = folders_for(labels, rows), Tree(destination, manner.dry_run)
    for original in with_contents(find_originals(rows), lambda _: manner.unpack):
        path = original.row.path
        for label in original.labels:
            if original.is_packed and not (manner.unpack and original.error):
                yield Placement(path, label, f"{names[label]}/{path}", Fate.PACKED)
                continue
            target, error = f"{names[label]}/{original.place}", None
            try:
                fate = _place(tree, target, original, manner.copy or bool(original.row.member))
            except (Obstacle, OSError) as obstacle:
                fate, error = Fate.FAILED, reason(obstacle)
            yield Placement(path, label, printable(target), fate, error, original.changed)


def folders_for(labels: Sequence[str], rows: Sequence[Row[Any]]) -> dict[str, str]:
    """Rows from another night may have labels that this job lacks."""
    return folder_names(sorted({*labels, *(label for row in rows for label in labels_of(row))}))


def check_stands_for(tree: Tree, target: str, there: os.stat_result, original: Original, copy: bool) -> None:
    """Whoever put it there, it must do as the link or the copy that is wanted."""
    if stat.S_ISLNK(there.st_mode) and copy:
        raise Obstacle("A link is in its place. Copy to another folder.")
    found = tree.root / target
    if not found.is_file():
        raise Obstacle(TAKEN)
    if original.data is not None:
        same = found.stat().st_size == len(original.data) and found.read_bytes() == original.data
    else:
        same = original.source.samefile(found) or filecmp.cmp(original.source, found, shallow=False)
    if not same:
        raise Obstacle(TAKEN)


def _place(tree: Tree, target: str, original: Original, copy: bool) -> Fate:
    status = original.require()
    if there := tree.look(target):
        check_stands_for(tree, target, there, original, copy)
        return Fate.PRESENT
    if copy:
        with original.open() as content:
            tree.copy(target, content, status)
    else:
        tree.link(target, original.source)
    return Fate.NEW
