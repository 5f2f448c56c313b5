"""Makes a document of each row of a table. The whole table is checked before the first is handed on."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from sqlite3 import Connection, IntegrityError
from typing import BinaryIO

from jobs.intake.content import Content, Extracted, Skipped, Unreadable, check_length
from jobs.intake.formats.text import open_text
from jobs.intake.normalize import normalize
from jobs.intake.notes import doubt_on, join_notes, note_on
from jobs.intake.tables import JSON_LINES, WORKBOOK_STARTS, Columns, Row, cell_text, scratch_database, text_files
from jobs.store.states import State
from jobs.typed import tidy

MAX_ID_CHARACTERS = 500


def items(name: str, stream: BinaryIO, columns: Columns) -> Iterator[Extracted]:
    """Yield an item for each row, after one for the file itself if some of it was left out."""
    notes: list[str] = []
    with scratch_database("items (member TEXT UNIQUE, place, item)") as kept:
        count = 0
        for row in _rows(name, stream, columns, notes):
            _keep(kept, row, _item(row, columns))
            count += 1
        if not count:
            raise Skipped(" ".join(["It has no rows.", *notes]))
        if notes:
            yield Extracted("", State.SKIPPED, " ".join(notes))
        for (item,) in kept.execute("SELECT item FROM items ORDER BY rowid"):
            yield replace(pickle.loads(item), file_rows=count + bool(notes))


def _rows(name: str, stream: BinaryIO, columns: Columns, notes: list[str]) -> Iterator[Row]:
    """Return the table's rows. A workbook is known by its content, as web applications name CSV exports `.xls`."""
    is_workbook = stream.read(4) in WORKBOOK_STARTS
    stream.seek(0)
    if is_workbook:
        from jobs.intake.tables import workbooks

        return workbooks.rows(stream, columns, notes)
    text, weak_guess = open_text(stream)
    rows = (text_files.json_rows if name.lower().endswith(JSON_LINES) else text_files.csv_rows)(text, columns)
    if not weak_guess:
        return rows
    return (row if str(row.chosen).isascii() else replace(row, note=join_notes(row.note, weak_guess)) for row in rows)


def _keep(kept: Connection, row: Row, item: Extracted) -> None:
    try:
        kept.execute("INSERT INTO items VALUES (?, ?, ?)", (item.member, row.place, pickle.dumps(item)))
    except IntegrityError:
        (earlier,) = kept.execute("SELECT place FROM items WHERE member = ?", (item.member,)).fetchone()
        raise Unreadable(
            f"The id {item.member!r} is in {earlier} and again in {row.place}. "
            "Give each row its own, or leave out --id-column to go by row numbers."
        ) from None


def _item(row: Row, columns: Columns) -> Extracted:
    row_id = "" if columns.id is None else tidy(normalize(cell_text(row.chosen.get(columns.id))))
    if len(row_id) > MAX_ID_CHARACTERS:
        raise Unreadable(f"The id in {row.place} is over {MAX_ID_CHARACTERS} characters long. Check --id-column.")
    name = row_id or (str(row.number) if columns.id is None else f"(row {row.number})")
    item = Extracted("/".join(_path_safe(part) for part in (row.sheet, name) if part), cells=row.cells or None)
    if row.error:
        return replace(item, state=State.FAILED, error=row.error)
    written = "\n\n".join(cell_text(row.chosen.get(name)) for name in columns.texts)
    check_length(len(written), f"Its {row.place} has")
    text = normalize(written)
    if not text:
        return replace(item, state=State.SKIPPED, error=f"It has no text in {' or '.join(map(repr, columns.texts))}.")
    no_id = None if row_id or columns.id is None else f"It has no id in {columns.id!r}, so it goes by its number."
    content = Content([written], note=row.note)
    return replace(item, text=text, note=join_notes(note_on(content), no_id), doubt=doubt_on(content))


def _path_safe(name: str) -> str:
    """Escape an id that a path would shorten or that would climb out of it. One such as 2027/14 stays as it is."""
    if not {"", ".", ".."} & set(name.split("/")):
        return name
    return name.replace("/", "%2F") if "/" in name else name.replace(".", "%2E")
