"""Finding the rows that hold some words, in their path, their answers or their document's text."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from jobs.results.values import fold
from jobs.store.tables import documents
from jobs.task import KINDS, Task


def searched_text(row: dict[str, Any]) -> str:
    """Return what a search looks through in a row of results, folded as the words are."""
    answers = (kind.searched(row[kind.columns[0]]) for kind in KINDS if row[kind.columns[0]])
    return fold(" ".join([row["path"], row["error"] or "", *(row["labels"] or ())[1:], *answers]))


def search(
    connection: Connection,
    task: Task,
    among: Sequence[ColumnElement[bool]],
    ordering: Sequence[ColumnElement[Any]],
    words: str,
    in_text: bool,
    path: ColumnElement[str] | None,
) -> list[int]:
    """Return the ids of the rows that hold every word, in any case or form."""
    terms = set(fold(words).split())
    readers: list[Callable[[Any], str]] = [str, str, *(kind.searched for kind in KINDS)]
    columns = documents.c[("path", "error", *(kind.columns[0] for kind in KINDS))]
    matches = []
    in_order = select(documents.c.id, *columns).where(*among).order_by(*ordering)
    for batch in connection.execute(in_order.execution_options(yield_per=2000)).partitions():
        texts = (" ".join([read(cell) for read, cell in zip(readers, row[1:], strict=True) if cell]) for row in batch)
        folded = [(row[0], fold(text)) for row, text in zip(batch, texts, strict=True)]
        for term in terms:
            folded = [pair for pair in folded if term in pair[1]]
        matches += [document_id for document_id, _ in folded]
    return matches
