"""Forgetting a file: its text, answers, corrections and names, in every job."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, Text, cast, delete, func, select, update

from jobs.store import corrections, parts
from jobs.store.database import BATCH_ROWS, Database, batched
from jobs.store.fast import shortcuts
from jobs.store.mail_headers import NO_MAIL
from jobs.store.nights import Change
from jobs.store.queries import sources_in
from jobs.store.removal import first_few, lock_texts, remove_unused_texts
from jobs.store.reuse import NO_ANSWERS
from jobs.store.search.answers import SEARCHED
from jobs.store.second import NO_OPINION
from jobs.store.states import FORGOTTEN, UNDONE, State
from jobs.store.tables import corrected_files, documents, gone, jobs, left_out, steps

_FORGOTTEN_ROW = NO_ANSWERS | {
    **dict.fromkeys(("text_digest", "signature", "page_starts", "cells", "note", "reading_doubt")),
    **NO_MAIL._asdict(),
    **NO_OPINION,
    **dict.fromkeys(SEARCHED),
    "dropped_corrections": None,
    "state": State.SKIPPED,
    "error": FORGOTTEN,
    "reused": False,
    "path": "forgotten-" + cast(documents.c.id, Text),
    "file": "/@forgotten/" + cast(documents.c.id, Text),
    "member": "",
}
_SIGHTINGS = select(*documents.c["id", "job_id", "file", "member", "text_digest", "change"]).order_by(documents.c.id)


@dataclass(frozen=True)
class Forgotten:
    rows: int
    corrections: int  # how many texts lost theirs
    other_names: set[str]  # what the files were called before or after a rename
    copies: set[str]  # other files with the same text, which keep it and its corrections


def forget(database: Database, names: Collection[str]) -> Forgotten:
    """Forget these files, or all files under these folders. Their rows stay, as skipped, so that jobs still add up."""
    with database.read() as connection:
        named: dict[int, Row[Any]] = {}
        for name in names:
            named |= {row.id: row for row in connection.execute(_SIGHTINGS.where(_is_named(documents, name)))}
        renamed = _follow_renames(connection, named)
        rows = named | renamed
        digests = {row.text_digest for row in rows.values() if row.text_digest}
        for name in names:
            remembered = select(corrected_files.c.text_digest).where(_is_named(corrected_files, name))
            digests.update(connection.scalars(remembered))
    other_names = set(map(_full_name, renamed.values()))
    corrected = 0
    copies: set[str] = set()
    # Corrections and stray names go first: if this is interrupted, the rows are the only way to find them again.
    for some_digests in batched(sorted(digests)):
        with database.write() as connection:
            kept = _keep_copies(connection, some_digests, rows.keys(), names)
            corrected += corrections.remove(connection, set(some_digests) - kept.keys())
            copies.update(*kept.values())
    with database.write() as connection:
        _forget_names(connection, {*names, *other_names})
    for ids in batched(sorted(rows)):
        forget_documents(database, documents.c.id.in_(ids))
    return Forgotten(len(rows), corrected, other_names, copies)


def forget_documents(database: Database, *which: ColumnElement[bool]) -> None:
    """Forget rows but not their corrections, with only a few of them in memory at a time."""
    some = select(*documents.c["id", "text_bytes"]).where(*which).order_by(documents.c.id).limit(BATCH_ROWS)
    ids = [0]
    while True:
        with database.write() as connection:
            ids = [row.id for row in first_few(connection.execute(some.where(documents.c.id > ids[-1])).all())]
            if not ids:
                return
            _forget(connection, ids)
        time.sleep(0.02)


def _full_name(row: Row[Any]) -> str:
    return f"{row.file}/{row.member}" if row.member else str(row.file)


def _is_named(table: Table, name: str) -> ColumnElement[bool]:
    """Match the rows at or under this name. An archive or a mail counts as the folder of its members."""
    folder = name.rstrip("/") + "/"
    return func.substr(table.c.file + "/" + table.c.member + "/", 1, len(folder)) == folder


def _is_missing(file: str) -> bool:
    """Tell whether a file has left the disk. Uploads, texts from Python and batches have made-up names."""
    return file.startswith("/") and not file.startswith("/@") and not os.path.lexists(file)


def _follow_renames(connection: Connection, named: dict[int, Row[Any]]) -> dict[int, Row[Any]]:
    """Return, by id, the rows that the named files have under other names."""
    known, newest = dict(named), list(named.values())
    while newest:
        digests = sorted({row.text_digest for row in newest if row.text_digest})
        newest = [row for some in batched(digests) for row in _renamed_rows(connection, some, known)]
        known.update((row.id, row) for row in newest)
    return {row_id: row for row_id, row in known.items() if row_id not in named}


def _renamed_rows(connection: Connection, digests: Sequence[str], known: Collection[int]) -> Iterator[Row[Any]]:
    """Yield the rows with these texts that belong to a known file under another name.

    A name is an old one if it had the text only in earlier jobs, and has it no longer. It is a new one if it had the
    text only in later jobs, and a night reported it as moved. Any other file with the text is a copy.
    """
    by_text: dict[tuple[str, str], dict[str, list[Row[Any]]]] = defaultdict(lambda: defaultdict(list))
    for row in connection.execute(_SIGHTINGS.where(documents.c.text_digest.in_(digests))):
        by_text[row.text_digest, row.member][row.file].append(row)
    for by_file in by_text.values():
        ours = [row for rows in by_file.values() for row in rows if row.id in known]
        if not ours:
            continue
        first_job, last_job = min(row.job_id for row in ours), max(row.job_id for row in ours)
        has_left = cache(partial(any, map(_is_missing, {row.file for row in ours})))  # seldom needed, and slow
        for file, rows in by_file.items():
            is_old = rows[-1].job_id < first_job
            is_new = rows[0].job_id > last_job and rows[0].change == Change.MOVED and has_left()
            if not (is_old or is_new):
                continue
            same_name = (documents.c.file == file, documents.c.member == rows[0].member)
            versions = connection.execute(_SIGHTINGS.where(*same_name)).all()
            if is_new:
                rows = [row for row in versions if row.id >= rows[0].id]
            elif versions[-1].id == rows[-1].id:
                rows = list(versions) if _is_missing(file) else []
            yield from (row for row in rows if row.id not in known)


def _keep_copies(
    connection: Connection, digests: Sequence[str], forgotten_ids: Collection[int], names: Collection[str]
) -> dict[str, set[str]]:
    """Return the names of other files with these texts, by text. Drop the other names that corrections remember."""
    copies = defaultdict[str, set[str]](set)
    for row in connection.execute(_SIGHTINGS.where(documents.c.text_digest.in_(digests))):
        if row.id not in forgotten_ids:
            copies[row.text_digest].add(_full_name(row))
    of_texts = corrected_files.c.text_digest.in_(digests)
    for name in names:
        connection.execute(delete(corrected_files).where(of_texts, _is_named(corrected_files, name)))
    for row in connection.execute(select(corrected_files).where(of_texts)).all():
        if _is_missing(row.file):
            connection.execute(delete(corrected_files).where(corrected_files.c.id == row.id))
        else:
            copies[row.text_digest].add(_full_name(row))
    return copies


def _forget_names(connection: Connection, names: Collection[str]) -> None:
    """Take names out of the lists of files that have gone, and out of the sources of jobs."""
    for job in connection.execute(select(jobs.c.id, jobs.c.source).where(jobs.c.source.startswith("/"))).all():
        sources = sources_in(job.source)
        # A row's path starts from the job's folder, or from the folder of a source that is a file.
        common = PurePosixPath(os.path.commonpath(sources))
        bases = (common, common.parent)
        vanished = connection.execute(select(gone.c.id, gone.c.path).where(gone.c.job_id == job.id))
        ids = [row.id for row in vanished if any(_is_among(base / row.path, names) for base in bases)]
        for some_ids in batched(ids):
            connection.execute(update(gone).where(gone.c.id.in_(some_ids)).values(path="forgotten"))
        kept = [
            f"/@forgotten/job-{job.id}" if _is_among(PurePosixPath(source), names) else source for source in sources
        ]
        if kept != sources:
            connection.execute(update(jobs).where(jobs.c.id == job.id).values(source=", ".join(kept)))


def _is_among(path: PurePosixPath, names: Collection[str]) -> bool:
    return any(str(place) in names for place in (path, *path.parents))


def _forget(connection: Connection, ids: Sequence[int]) -> None:
    """Empty these rows. A copy in the same job that waited for one of their steps inherits the step."""
    lock_texts(connection, shared=False)
    chosen = documents.c.id.in_(ids)
    digests: set[str] = set(filter(None, connection.scalars(select(documents.c.text_digest).where(chosen))))
    unfinished = steps.c.document_id.in_(ids) & steps.c.state.in_([*UNDONE, State.FAILED])
    connection.execute(select(steps.c.id).where(unfinished).with_for_update())
    orphaned = connection.execute(
        select(*documents.c["id", "job_id", "text_digest"])
        .join(jobs)
        .where(documents.c.id.in_(select(steps.c.document_id).where(unfinished)), jobs.c.use_cache)
    ).all()
    texts_in_jobs = documents.c["job_id", "text_digest"]
    copies = (documents.c.text_digest.in_({document.text_digest for document in orphaned}), ~chosen)
    firsts = select(*texts_in_jobs, func.min(documents.c.id).label("heir")).where(*copies).group_by(*texts_in_jobs)
    heirs = {(row.job_id, row.text_digest): row.heir for row in connection.execute(firsts)} if orphaned else {}
    for document in orphaned:
        if heir := heirs.get((document.job_id, document.text_digest)):
            connection.execute(update(steps).where(steps.c.document_id == document.id).values(document_id=heir))
    connection.execute(update(steps).where(unfinished).values(state=State.CANCELLED))
    parts.discard(connection, ids)
    shortcuts.discard(connection, ids)
    connection.execute(delete(left_out).where(left_out.c.document_id.in_(ids)))
    connection.execute(update(documents).where(chosen).values(_FORGOTTEN_ROW))
    remove_unused_texts(connection, digests)
