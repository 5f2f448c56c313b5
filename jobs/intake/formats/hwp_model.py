"""Converts unhwp's model of an HWP 5 document to text. Its own plain text has neither rows nor styles."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jobs.intake.content import Omitted
from jobs.intake.formats.office import symbols
from jobs.intake.formats.office.model import BODY, FOOTER, HEADER, arrange, row
from jobs.intake.normalize import LOWER, RAISE

_Node = dict[str, Any]
_MAX_COLUMNS = 256


def text_of(document: _Node, omitted: set[Omitted]) -> str:
    writer = _Writer(omitted)
    return arrange("".join(piece for section in document["sections"] for piece in writer.section(section)))


@dataclass
class _Writer:
    omitted: set[Omitted]

    def section(self, section: _Node) -> Iterator[str]:
        for mark, key in ((HEADER, "header"), (FOOTER, "footer")):
            yield mark + "\n".join(map(self._paragraph, section.get(key) or ()))
        yield BODY + "\n".join(
            "\n".join(self._rows(block["Table"])) if "Table" in block else self._paragraph(block["Paragraph"])
            for block in section["content"]
        )

    def _rows(self, table: _Node) -> Iterator[str]:
        """Yield a line for each row. The places that a merged cell covers stay empty, so that columns line up."""
        covered_until: dict[int, int] = {}  # the first free row, by column
        for number, cells in enumerate(line["cells"] for line in table["rows"]):
            texts: list[str] = []
            for cell in cells:
                while covered_until.get(len(texts), 0) > number:
                    texts.append("")
                for column in range(len(texts), min(len(texts) + cell["colspan"], _MAX_COLUMNS)):
                    covered_until[column] = number + max(1, cell["rowspan"])
                text = "\n".join(map(self._paragraph, cell["content"])).strip()
                # A row of one cell is often a frame around whole pages, whose paragraphs stay apart.
                texts.append(" ".join(text.split()) if len(cells) > 1 else text)
            if line := row(texts):
                yield line
            for inner in (inner for cell in cells for inner in cell.get("nested_tables", ())):
                yield from self._rows(inner)

    def _paragraph(self, paragraph: _Node) -> str:
        words, notes = [], []
        for inline in paragraph["content"]:
            match inline:
                case "LineBreak":
                    words.append("\n")
                case {"Text": run}:
                    words.append(self._run(run["text"], run["style"]))
                case {"Link": {"text": text}} | {"Equation": {"script": text}}:
                    words.append(text)
                case {"Footnote": str(text)}:
                    notes.append(text)
        return "\n".join(["".join(words), *notes])

    def _run(self, words: str, style: _Node) -> str:
        if not words.strip():
            return words
        if style["strikethrough"]:
            self.omitted.add(Omitted.STRUCK)
            return ""
        words = symbols.as_shown(words, "", style.get("font_name") or "")
        return f"{RAISE}{words}{LOWER}" if style["superscript"] else words
