"""A heading for each file and its answer below, which reads better than a column of prose."""

from collections.abc import Iterable
from typing import Any, TextIO

from jobs.render.export import harmless
from jobs.render.words import describe_answerer
from jobs.reporting.results import FULL_READ
from jobs.store import nights
from jobs.task import KINDS


def write_plain_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
    for row in rows:
        out.write(f"{harmless(row['path'])}  {harmless(verdict(row))}".rstrip() + "\n")
        out.writelines(f"    {body.rstrip()}\n" for body in paragraphs(row, with_parts))


def paragraphs(row: dict[str, Any], with_parts: bool) -> list[str]:
    found = [row["error"], *(text for kind in KINDS for text in kind.paragraphs(row, with_parts))]
    note = None if (row["note"] or "") in (row["review"] or "") else row["note"]
    found += [note and f"Note: {note}", row["review"] and f"Review: {row['review']}"]
    return list(map(harmless, filter(None, found)))


def verdict(row: dict[str, Any]) -> str:
    if row["state"] != "succeeded":
        return str(row["state"])
    words = list(filter(None, (kind.heading(row) for kind in KINDS)))
    if row["answered_by"] != FULL_READ:
        words.append(f"by {describe_answerer(row['answered_by'])}")
    if 0 < (row["read_share"] or 0) < 1:
        words.append(f"first {min(0.99, max(0.01, row['read_share'])):.0%} read")
    if row["change"] in (nights.Change.CHANGED, nights.Change.MOVED):
        words.append(row["change"])
    return "  ".join([*words, "reused"] if row["reused"] else words)
