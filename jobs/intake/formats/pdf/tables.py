"""Reads a block row by row, with a wrapped cell in one piece and a label on one line with the value below it."""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter

from jobs.intake.formats.pdf import wording
from jobs.intake.formats.pdf.pieces import Piece, Row, Sheet

# In heights of the line.
_CELL_BLANK = 0.45  # between the lines of a cell
_VALUE_BLANK = 1.2  # between a label and the value below it; a row of labels may be twice as far
_TABLE_BLANK = 2  # between the rows of a table
_CELL_GAP = 1.5  # between cells; no space is stretched so far in a line of usual length
_MIN_WRAPPED = 7  # the width of a line that was too long for its cell
_ALIGNED = 0.6
_MAX_VALUE_CHARACTERS = 45
_LOOK_AHEAD = 12  # rows; lines of description may stand between a table's items


def read_rows(sheet: Sheet, rows: list[Row]) -> Iterator[Piece]:
    """Yield each line of the block as one piece."""
    records = rows
    if _has_cells(rows):
        records = [record for band in _bands(sheet, rows) for record in _records(sheet, band)]
    number, follows_value = 0, False
    while number < len(records):
        row = records[number]
        pairs = []
        if wording.may_be_label(row[0].words):
            above = None if follows_value or not number else records[number - 1]
            pairs = _pairs(above, row, records[number + 1 : number + _LOOK_AHEAD])
        if pairs:
            yield from map(sheet.chained, pairs)
        else:
            yield sheet.merged(row)
        number, follows_value = number + (2 if pairs else 1), bool(pairs)


def _has_cells(rows: list[Row]) -> bool:
    """Return whether some text stands beside other text, on its level or between its lines."""
    return max(map(len, rows)) > 1 or any(row.top > above.bottom + row.height / 4 for above, row in pairwise(rows))


def _bands(sheet: Sheet, rows: list[Row]) -> Iterator[list[Row]]:
    """Group the rows that neither a blank nor a rule parts."""
    band = rows[:1]
    for above, row in pairwise(rows):
        is_apart = above.bottom - row.top > _CELL_BLANK * row.height
        if is_apart or (sheet.has_rules and sheet.is_ruled(row[0].left, row.top - row.height / 3, above.bottom + 1)):
            yield band
            band = []
        band.append(row)
    yield band


def _records(sheet: Sheet, band: list[Row]) -> list[Row]:
    """Return the table's rows in a band, with the lines of each cell joined."""
    if len(band) == 1 or not _has_cells(band):
        return band
    x, top, bottom, reach = band[0][0].left, band[0].top, band[-1].bottom, band[0].height
    is_ruled = sheet.is_ruled(x, top - reach / 3, top + reach) and sheet.is_ruled(x, bottom - reach, bottom + 1)
    if is_ruled or not any(map(_may_be_justified, band)):
        cells = _cells(sheet, band)
        if _is_one_record(cells, len(band), is_ruled=is_ruled):
            return [_record(sheet, cells)]
    records = band[:1]
    cells = [[piece] for piece in band[0]]
    for row in band[1:]:
        may_continue = len(row) < len(cells) and not _may_be_justified(records[-1])
        continued = [_continued(cells, piece) for piece in row] if may_continue else []
        if continued and all(continued):
            for cell, piece in zip(continued, row, strict=True):
                cell.append(piece)
        else:
            records[-1:] = [_record(sheet, cells), row]
            cells = [[piece] for piece in row]
    return [*records[:-1], _record(sheet, cells)]


def _may_be_justified(row: Row) -> bool:
    """Return whether the row's gaps could be the stretched spaces of a line of prose, which are narrow or equal."""
    gaps = [after.left - before.right for before, after in pairwise(row) if not wording.is_figure(after.words)]
    if not gaps or wording.is_figure(row[0].words) or row[0].drawn[0] != row[-1].drawn[0]:
        return False
    if all(piece.words.isalpha() for piece in row) and row[-1].words.islower():
        return True
    return max(gaps) < _CELL_GAP * row.height or (len(gaps) > 1 and max(gaps) < 1.1 * min(gaps) < 4 * row.height)


def _record(sheet: Sheet, cells: list[list[Piece]]) -> Row:
    record = Row([cell[0] if len(cell) == 1 else sheet.chained(cell) for cell in cells])
    record.bottom = min(cell[-1].y - cell[-1].height / 2 for cell in cells)
    return record


def _cells(sheet: Sheet, band: list[Row]) -> list[list[Piece]]:
    """Return the lines of each column of a band."""
    columns: list[list[Piece]] = []
    right = 0.0
    for piece in sorted((piece for row in band for piece in row), key=attrgetter("left")):
        if not columns or piece.left > right:
            columns.append([])
            right = piece.right
        columns[-1].append(piece)
        right = max(right, piece.right)
    return [[sheet.merged(row) for row in sheet.rows(column)] for column in columns]


def _is_one_record(cells: list[list[Piece]], line_count: int, *, is_ruled: bool) -> bool:
    """Return whether a band's columns are the cells of one row of a table, some of them wrapped."""
    wrapped = [cell for cell in cells if len(cell) > 1]
    if len(cells) < 2 or any(sum(wording.is_figure(piece.words) for piece in cell) > 1 for cell in wrapped):
        return False
    if any(wording.starts_with_label(piece.words) for cell in wrapped for piece in cell[1:]):
        return False
    flowing = sum(map(_flows, wrapped))
    if len(wrapped) < len(cells):
        return flowing == len(wrapped) or (is_ruled and (flowing > 0 or line_count <= 3 or len(wrapped) == 1))
    # Rows that are all in small letters only seem to flow.
    is_uneven = len({len(cell) for cell in cells}) > 1 and not all(cell[0].words[0].islower() for cell in cells)
    is_prose = all(wording.has_sentence_end(cell[-1].words) for cell in cells[1:])
    return flowing == len(wrapped) and (is_ruled or is_uneven or is_prose)


def _flows(cell: list[Piece]) -> bool:
    return 2 * sum(wording.runs_on(above.words, piece.words) for above, piece in pairwise(cell)) >= len(cell) - 1


def _continued(cells: list[list[Piece]], piece: Piece) -> list[Piece]:
    """Return the cell that a piece is the next line of, or an empty list."""
    over = [cell for cell in cells if cell[0].overlaps(piece)]
    if len(over) != 1 or not _is_aligned(above := over[0][-1], piece) or wording.is_figure(above.words):
        return []
    if not piece.words[0].islower() and above.width < _MIN_WRAPPED * above.height:
        return []  # In a script without capitals, any line seems to run on.
    # Text in the first column may also start a row whose other cells are empty.
    is_long = over[0] is not cells[0] and len(above.words) > _MAX_VALUE_CHARACTERS / 2
    goes_on = wording.runs_on(above.words, piece.words) or (is_long and not wording.starts_with_label(piece.words))
    return over[0] if goes_on else []


def _is_aligned(above: Piece, below: Piece, *, or_centred: bool = True) -> bool:
    left, right = above.left - below.left, above.right - below.right
    return min(abs(left), abs(right), abs(left + right) / 2 if or_centred else abs(left)) < _ALIGNED * below.height


def _pairs(above: Row | None, labels: Row, following: list[Row]) -> list[list[Piece]]:
    """Return each label with the value below it, if the two rows are such and are not part of a longer table."""
    if not following or len(labels) != len(following[0]):
        return []
    values, *below = following
    if labels.blank_to(values) > _VALUE_BLANK * min(2, len(labels)):
        return []
    if not all(wording.may_be_label(label.words) for label in labels):
        return []
    has_colons = all(wording.is_label(label.words) for label in labels)
    for label, value in zip(labels, values, strict=True):
        is_value = len(value.words) <= _MAX_VALUE_CHARACTERS and not wording.starts_with_label(value.words)
        if not (is_value and _is_aligned(label, value, or_centred=has_colons or len(labels) > 1)):
            return []
    if below and _goes_on_as_table(values, below):
        return []
    if not has_colons:
        if above and above.blank_to(labels) < _CELL_BLANK + (len(labels) > 1) and len(above) == len(labels):
            return []
        is_value_of = wording.has_digit if len(labels) > 1 else _is_long_figure
        if 2 * sum(is_value_of(value.words) for value in values) <= len(values) or labels.height > 1.3 * values.height:
            return []
    elif len(labels) == 1 and not _may_answer(labels[0].words, values[0].words):
        return []
    return [[label, value] for label, value in zip(labels, values, strict=True)]


def _may_answer(label: str, value: str) -> bool:
    """Return whether a line is the value of the label above. A colon may also lead to a list, or end a sentence."""
    return wording.has_digit(value) or (value[0].isalpha() and label.count(" ") < 2)


def _is_long_figure(words: str) -> bool:
    return len(words) > 3 and wording.has_digit(words) and wording.is_figure(words)


def _goes_on_as_table(values: Row, below: list[Row]) -> bool:
    is_near = values.blank_to(below[0]) < _TABLE_BLANK
    if len(values) == 1:
        return is_near and wording.is_figure(values[0].words[:2]) and wording.is_figure(below[0][0].words[:2])
    row = next((row for row in below if len(row) > 1), None)
    if not is_near or row is None or all(wording.may_be_label(piece.words) for piece in row):
        return False
    return row is below[0] or (len(row) == len(values) and all(map(_is_aligned, values, row)))
