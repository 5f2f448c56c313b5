"""Converts anydoc's document model to text. Its Markdown would spend the model's time on escapes and URLs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import anydoc

from jobs.intake.content import Omitted
from jobs.intake.normalize import LOWER, RAISE

#: Each of these noncharacters starts a section of that kind, wherever in the document it was put.
HEADER, BODY, FOOTER = "\ufdd2", "\ufdd3", "\ufdd4"
_SECTION_MARK = re.compile(f"([{HEADER}{BODY}{FOOTER}])")
# A bare number of several digits may as well be that of an invoice or a room.
_PAGE_NUMBER = re.compile(r"[\W_]*(?:(?:page|seite|p\.|페이지)\s*\d*|\d)?\s*(?:(?:of|von|/)\s*\d{0,3})?[\W_]*", re.I)
# DOC and RTF keep ruby text and its base only in the instruction of a field, which their modules let show.
_RUBY = re.compile(r" ?EQ \\\* jc\d[^\n]{0,120}?\\o(?:\\a\w)?\(\\s\\(?:up|do) ?\d+\(([^()\n]*)\)[,;]([^()\n]*)\) ?")


def convert(data: bytes, kind: "anydoc.Format", omitted: set[Omitted], more: str = "") -> str:
    """Read a file with anydoc and append `more`, the marked sections of text that anydoc does not read."""
    document = anydoc.to_document(data, kind)
    writer = _Writer(omitted)
    notes = (block for note in document.notes for block in note.blocks)
    return arrange(f"{writer.text(document.blocks)}{BODY}{writer.text(notes)}{BODY}{more}")


def arrange(text: str) -> str:
    """Put headers first and footers last, without repeating their lines."""
    first, *rest = _SECTION_MARK.split(text)
    sections: dict[str, list[str]] = {HEADER: [], BODY: [first], FOOTER: []}
    for kind, section in zip(rest[::2], rest[1::2], strict=True):
        sections[kind].append(section)
    parts = (_margin(sections[HEADER]), *sections[BODY], _margin(sections[FOOTER]))
    return "\n\n".join(part for part in parts if part.strip())


def _margin(sections: list[str]) -> str:
    lines = dict.fromkeys(line.strip() for section in sections for line in section.splitlines())
    return "\n".join(line for line in lines if len(line) > 30 or not _PAGE_NUMBER.fullmatch(line))


@dataclass
class _Writer:
    omitted: set[Omitted]

    def text(self, blocks: Iterable[anydoc.Block], gap: str = "\n\n") -> str:
        return gap.join(text for text in map(self._block, blocks) if text.strip())

    def _block(self, block: anydoc.Block) -> str:
        content, items, table = block.content, block.list, block.table
        if content is not None:
            text = self._inlines(content).replace(RAISE + LOWER, "")
            return _RUBY.sub(r"\2(\1)", text) if "EQ " in text else text
        if items is not None:
            return "\n".join(self._items(items))
        if table is not None:
            return "\n".join(filter(None, map(self._row, table.grid)))
        return block.text or self.text(block.blocks or ())

    def _items(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            text = self.text(item.blocks, "\n")
            if text:
                yield f"{item.marker_label or ('-' if items.marker == 'bullet' else f'{number}.')} {text}"

    def _row(self, slots: list[anydoc.CellSlot]) -> str:
        return row([self.text(cell.blocks, " ") if (cell := slot.cell) else "" for slot in slots])

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: anydoc.Inline) -> str:
        text = inline.text
        if text:
            if inline.style and inline.style.strike and text.strip():
                self.omitted.add(Omitted.STRUCK)
                return ""
            return text
        if inline.kind == "line_break":
            return "\n"
        if inline.kind == "checkbox":
            return "[x] " if inline.checked else "[ ] "
        if inline.kind == "image" and (inline.alt or "").startswith("Embedded object"):
            self.omitted.add(Omitted.OBJECTS)
        return self._inlines(inline.content or ())


def row(cells: list[str]) -> str:
    while cells and not cells[-1]:
        cells.pop()
    return " | ".join(cells)
