"""Word, PowerPoint, Excel, OpenDocument, RTF and EPUB.

The text is taken from anydoc's document model. Its Markdown would spend the model's time on escapes and addresses.
"""

from collections.abc import Iterable, Iterator

import anydoc

from jobs.intake.content import DAMAGED, LOCKED, Content, Unreadable
from jobs.intake.formats.archive import charge_package
from jobs.intake.limits import UnpackBudget


def read(data: bytes, budget: UnpackBudget) -> Content:
    charge_package(data, budget)
    try:
        # A password hides which kind of Office file it is, and any kind's reader then says that it is locked.
        document = anydoc.to_document(data, anydoc.format_from_bytes(data) or "docx")
    except anydoc.EncryptedError as error:
        raise Unreadable(LOCKED) from error
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"It is past its reader's limit {error.limit}. Split it, or save a sheet as CSV.") from error
    except anydoc.ConvertError as error:
        raise Unreadable(DAMAGED) from error
    blocks = [*document.blocks, *(block for note in document.notes for block in note.blocks)]
    return Content([_text(blocks, "\n\n")])


def _text(blocks: Iterable[anydoc.Block], gap: str) -> str:
    return gap.join(text for text in map(_block, blocks) if text.strip())


def _block(block: anydoc.Block) -> str:
    if (items := block.list) is not None:
        return "\n".join(_items(items))
    if (table := block.table) is not None:
        return "\n".join(_rows(table))
    return block.text or _inlines(block.content or ()) or _text(block.blocks or (), "\n\n")


def _items(items: anydoc.List) -> Iterator[str]:
    for number, item in enumerate(items.items, items.start):
        marker = item.marker_label or ("-" if items.marker == "bullet" else f"{number}.")
        yield f"{marker} " + _text(item.blocks, "\n")


def _rows(table: anydoc.Table) -> Iterator[str]:
    for row in table.grid:
        cells = [_text(cell.blocks, " ") if (cell := slot.cell) else "" for slot in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield " | ".join(cells)


def _inlines(inlines: Iterable[anydoc.Inline]) -> str:
    return "".join(map(_inline, inlines))


def _inline(inline: anydoc.Inline) -> str:
    if inline.kind == "line_break":
        return "\n"
    if inline.kind == "checkbox":
        return "[x] " if inline.checked else "[ ] "
    return inline.text or _inlines(inline.content or ())
