"""From anydoc's document model to text. Its Markdown would spend the model's time on escapes and addresses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import anydoc

from jobs.intake.content import Omitted
from jobs.intake.normalize import LOWER, RAISE

#: Each of these noncharacters starts a stretch of that kind, wherever in the document it was put.
HEADER, BODY, FOOTER = "\ufdd2", "\ufdd3", "\ufdd4"
_STRETCH = re.compile(f"([{HEADER}{BODY}{FOOTER}])")
# A bare number of several digits may as well be that of an invoice or a room.
_PAGE_NUMBER = re.compile(r"[\W_]*(?:(?:page|seite|p\.|페이지)\s*\d*|\d)?\s*(?:(?:of|von|/)\s*\d{0,3})?[\W_]*", re.I)
# DOC and RTF keep ruby text and its base only in the instruction of a field, which their modules let show.
_RUBY = re.compile(r" ?EQ \\\* jc\d[^\n]{0,120}?\\o(?:\\a\w)?\(\\s\\(?:up|do) ?\d+\(([^()\n]*)\)[,;]([^()\n]*)\) ?")


def convert(data: bytes, kind: "anydoc.Format", omitted: set[Omitted], more: str = "") -> str:
    """`more` is text that anydoc does not read, in stretches."""
    document, writer = anydoc.to_document(data, kind), _Writer(omitted)
    notes = (block for note in document.notes for block in note.blocks)
    return arrange(f"{writer.text(document.blocks)}{BODY}{writer.text(notes)}{BODY}{more}")


def arrange(text: str) -> str:
    """Headers first and footers last, each line of them once."""
    first, *rest = _STRETCH.split(text)
    stretches: dict[str, list[str]] = {HEADER: [], BODY: [first], FOOTER: []}
    for kind, stretch in zip(rest[::2], rest[1::2], strict=True):
        stretches[kind].append(stretch)
    parts = (_margin(stretches[HEADER]), *stretches[BODY], _margin(stretches[FOOTER]))
    return "\n\n".join(part for part in parts if part.strip())


def _margin(stretches: list[str]) -> str:
    lines = dict.fromkeys(line.strip() for stretch in stretches for line in stretch.splitlines())
    return "\n".join(line for line in lines if len(line) > 30 or not _PAGE_NUMBER.fullmatch(line))


@dataclass
class _Writer:
    omitted: set[Omitted]

    def text(self, blocks: Iterable[anydoc.Block], gap: str = "\n\n") -> str:
        return gap.join(text for text in map(self._block, blocks) if text.strip())

    def _block(self, block: anydoc.Block) -> str:
        if (content := block.content) is not None:
            text = self._inlines(content).replace(RAISE + LOWER, "")
            return _RUBY.sub(r"\2(\1)", text) if "EQ " in text else text
        if (items := block.list) is not None:
            return "\n".join(self._items(items))
        if (table := block.table) is not None:
            return "\n".join(filter(None, map(self._row, table.grid)))
        return block.text or self.text(block.blocks or ())

    def _items(self, items: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(items.items, items.start):
            if text := self.text(item.blocks, "\n"):
                yield f"{item.marker_label or ('-' if items.marker == 'bullet' else f'{number}.')} {text}"

    def _row(self, slots: list[anydoc.CellSlot]) -> str:
        return row([self.text(cell.blocks, " ") if (cell := slot.cell) else "" for slot in slots])

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: anydoc.Inline) -> str:
        if text := inline.text:
            if (style := inline.style) and style.strike and text.strip():
                self.omitted.add(Omitted.STRUCK)
                return ""
            return text
        if (kind := inline.kind) == "line_break":
            return "\n"
        if kind == "checkbox":
            return "[x] " if inline.checked else "[ ] "
        if kind == "image" and (inline.alt or "").startswith("Embedded object"):
            self.omitted.add(Omitted.OBJECTS)
        return self._inlines(inline.content or ())


def row(cells: list[str]) -> str:
    while cells and not cells[-1]:
        cells.pop()
    return " | ".join(cells)
