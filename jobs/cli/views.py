"""Jobs, results and figures as a person reads them."""

from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from jobs.cli.terminal import show_pairs, show_table
from jobs.reporting.export import harmless
from jobs.reporting.results import FULL_READ
from jobs.reporting.status import Status
from jobs.reporting.words import (
    describe_answerer,
    describe_documents,
    describe_hold_up,
    describe_outlook,
    describe_progress,
    describe_task,
    worker_notes,
)
from jobs.reporting.workers import Worker


def show_status(status: Status) -> None:
    pairs = [
        (f"Job {status.id}", status.state.value),
        ("Source", status.source),
        ("Task", describe_task(status)),
        ("Model", status.model),
        ("Progress", describe_progress(status)),
        ("Outlook", describe_outlook(status)),
        ("Documents", describe_documents(status.documents, status.reused_documents)),
    ]
    notes = [("Priority", status.priority), ("Error", status.error), ("Waiting", status.waiting_reason)]
    show_pairs([(name, value) for name, value in (*pairs, *notes) if value])


def show_statuses(statuses: Sequence[Status]) -> None:
    show_table(
        ("Job", "State", "Progress", "Failed", "Model", "Source"),
        ((s.id, s.state, describe_progress(s), s.documents["failed"], s.model, s.source) for s in statuses),
    )
    for status in statuses:
        if status.waiting_reason:
            print(harmless(describe_hold_up(status)))


def show_workers(workers: Sequence[Worker]) -> None:
    show_table(
        ("Worker", "Host", "PID", "State", "Cores", "Jobs", "Notes"),
        (
            (w.id, w.host, w.pid, w.state, sum(map(len, w.core_sets)), ",".join(map(str, w.jobs)), worker_notes(w))
            for w in workers
        ),
    )


def write_listing(rows: Iterable[dict[str, Any]], out: TextIO, with_parts: bool = False) -> None:
    """A heading for each file and its summary below, which reads better than a column of prose."""
    from rich.console import Console
    from rich.text import Text

    screen = Console(file=out, highlight=False)
    for row in rows:
        heading = Text.assemble((harmless(row["path"]), "bold"), "  ", (harmless(_verdict(row)), "cyan"))
        heading.rstrip()
        screen.print(heading, soft_wrap=True)
        parts = enumerate(row["part_summaries"] or () if with_parts else (), 1)
        paragraphs = [row["error"] or row["summary"], *(f"Part {number}: {summary}" for number, summary in parts)]
        paragraphs += [row["note"] and f"Note: {row['note']}", row["review"] and f"Review: {row['review']}"]
        for body in map(harmless, filter(None, paragraphs)):
            lines = Text(body).wrap(screen, screen.width - 4, overflow="fold") if screen.is_terminal else [body]
            out.writelines(f"    {str(line).rstrip()}\n" for line in lines)


def _verdict(row: dict[str, Any]) -> str:
    if row["state"] != "succeeded":
        return str(row["state"])
    words = []
    if row["label"] is not None:
        words.append(", ".join([f"{row['label']} ({row['confidence']:.0%})", *row["labels"][1:]]))
    if row["answered_by"] != FULL_READ:
        words.append(f"by {describe_answerer(row['answered_by'])}")
    if 0 < (row["read_share"] or 0) < 1:
        words.append(f"first {min(0.99, max(0.01, row['read_share'])):.0%} read")
    return "  ".join([*words, "reused"] if row["reused"] else words)
