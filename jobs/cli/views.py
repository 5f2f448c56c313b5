"""Jobs, results and figures as a person reads them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TextIO

from jobs.cli.terminal import counted, duration, harmless, show_pairs, show_table
from jobs.reporting.forecast import Outlook
from jobs.reporting.results import FULL_READ
from jobs.reporting.status import Status
from jobs.reporting.workers import Worker, local_time
from jobs.store.energy import CPU, ESTIMATE, MACHINE
from jobs.store.states import OPEN

_METERS = {"redfish": "Redfish", "command": "your command"}
_SCOPES = {CPU: "CPU only", MACHINE: "whole machine"}


def describe_documents(counts: dict[str, int], reused: int = 0) -> str:
    notes = {"succeeded": f" ({reused:,} reused)" if reused else ""}
    return ", ".join(f"{n:,} {state}{notes.get(state, '')}" for state, n in counts.items() if n and state != "total")


def describe_hold_up(status: Status) -> str:
    return " ".join(filter(None, (f"Job {status.id}:", status.error, status.waiting_reason)))


def describe_progress(status: Status) -> str:
    counts = status.documents
    done = counts["total"] - sum(counts[state] for state in OPEN)
    eta = "" if status.ended or status.eta_seconds is None else f", ETA {duration(status.eta_seconds)}"
    return f"{done:,} of {counted(counts['total'], 'file')}{eta}"


def describe_origin(source: str, scope: str) -> str:
    meters = " and ".join(_METERS.get(name, name.upper()) for name in source.split("+") if name != ESTIMATE)
    if not meters:
        origin = "estimated"
    elif ESTIMATE in source:
        origin = f"part measured by {meters}, part estimated"
    else:
        origin = f"measured by {meters}"
    return f"{origin}; {_SCOPES.get(scope, 'part whole machine, part CPU only')}"


def describe_answerer(answered_by: str) -> str:
    return answered_by.replace("_", " ").replace("+", " and ")


def watt_hours(joules: float) -> str:
    return f"{joules / 3600:,.{3 if joules < 3600 else 1}f} Wh"


def describe_energy(joules: float, source: str, scope: str) -> str:
    return f"{watt_hours(joules)} ({describe_origin(source, scope)})"


def describe_finish(at: datetime) -> str:
    local, today = at.astimezone(), datetime.now().astimezone().date()
    days = (local.date() - today).days
    return (
        f"done about {local:%H:%M} {'today' if days < 1 else f'on {local:%A}' if days < 7 else f'on {local:%d %B %Y}'}"
    )


def describe_outlook(status: Outlook) -> str | None:
    if status.expected_finish_at is None:
        return None
    outlook = f"{describe_finish(status.expected_finish_at)}, in {duration(status.eta_seconds or 0)}"
    if status.expected_energy_joules is None:
        return outlook
    origin = (status.expected_energy_source or "", status.expected_energy_scope or "")
    return f"{outlook}, using about {describe_energy(status.expected_energy_joules, *origin)}"


def show_status(status: Status) -> None:
    task = [f"summarize in {counted(status.sentences, 'sentence')}"] if status.sentences else []
    task += [f"label as {', '.join(status.labels)}"] if status.labels else []
    flags = {name.replace("_", "-"): value for name, value in status.options.items() if name != "descriptions"}
    task += [f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items() if value]
    pairs = [
        (f"Job {status.id}", status.state.value),
        ("Source", status.source),
        ("Task", "; ".join(task)),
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
    def notes(worker: Worker) -> str:
        opens = f"opens {local_time(worker.opens_at)}" if worker.opens_at else None
        return "; ".join(filter(None, (worker.model and f"only {worker.model}", worker.window, opens, worker.trouble)))

    show_table(
        ("Worker", "Host", "PID", "State", "Cores", "Jobs", "Notes"),
        (
            (w.id, w.host, w.pid, w.state, sum(map(len, w.core_sets)), ",".join(map(str, w.jobs)), notes(w))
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
