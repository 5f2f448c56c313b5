"""The phrases that the terminal, the pages and the messages share."""

from datetime import datetime
from typing import Any

from sqlalchemy import Row

from jobs.reporting.fast import FastStats
from jobs.reporting.forecast import Forecast
from jobs.reporting.status import Status
from jobs.reporting.workers import Worker
from jobs.store.energy import CPU, ESTIMATE, MACHINE
from jobs.store.states import OPEN, JobState
from jobs.task import Task, TaskOptions
from jobs.units import counted, duration, local_time, watt_hours

_METERS = {"redfish": "Redfish", "command": "your command"}
_SCOPES = {CPU: "CPU only", MACHINE: "whole machine"}
_ANSWERERS = {"person": "a person", "learned": "the model with --learn"}


def describe_documents(counts: dict[str, int], reused: int = 0) -> str:
    notes = {"succeeded": f" ({reused:,} reused)" if reused else ""}
    return ", ".join(f"{n:,} {state}{notes.get(state, '')}" for state, n in counts.items() if n and state != "total")


def describe_hold_up(status: Status) -> str:
    return " ".join(filter(None, (f"Job {status.id}:", status.error, status.waiting_reason)))


def row_noun(status: Status) -> str:
    return "request" if Task.of_job(status).is_batch else "file"


def describe_done(status: Status) -> str:
    counts = status.documents
    return f"{counts['total'] - sum(counts[state] for state in OPEN):,} of {counted(counts['total'], row_noun(status))}"


def describe_progress(status: Status) -> str:
    if status.ended or status.eta_seconds is None:
        return describe_done(status)
    return f"{describe_done(status)}, ETA {duration(status.eta_seconds)}{describe_proviso(status)}"


def describe_proviso(forecast: Forecast) -> str:
    return " if a worker starts now" if forecast.eta_needs_worker else ""


def describe_hidden(job: Row[Any]) -> str:
    command = f"`nightmill delete {job.id}`"
    if job.state == JobState.SUBMITTING:
        return f"Job {job.id} is half submitted. If its submit is no longer running, {command} removes it."
    return f"Job {job.id} is half deleted. {command} finishes that."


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
    return _ANSWERERS.get(answered_by) or answered_by.replace("_", " ").replace("+", " and ")


def describe_energy(joules: float, source: str, scope: str) -> str:
    return f"{watt_hours(joules)} ({describe_origin(source, scope)})"


def describe_finish(at: datetime) -> str:
    local, today = at.astimezone(), datetime.now().astimezone().date()
    days = (local.date() - today).days
    return (
        f"done about {local:%H:%M} {'today' if days < 1 else f'on {local:%A}' if days < 7 else f'on {local:%d %B %Y}'}"
    )


def describe_forecast(status: Forecast) -> str | None:
    if status.expected_finish_at is None:
        return None
    forecast = f"{describe_finish(status.expected_finish_at)}, in {duration(status.eta_seconds or 0)}"
    forecast += describe_proviso(status)
    if status.expected_energy_joules is None:
        return forecast
    origin = (status.expected_energy_source or "", status.expected_energy_scope or "")
    return f"{forecast}, using about {describe_energy(status.expected_energy_joules, *origin)}"


def describe_task(status: Status) -> str:
    asked = Task.of_job(status)
    task = [question.describe() for question in reversed(asked.questions)]
    typed = {*vars(TaskOptions()), *asked.unknown}
    flags = {name.replace("_", "-"): value for name, value in status.options.items() if name in typed}
    task += [f"--{name}" if value is True else f"--{name} {value}" for name, value in flags.items() if value]
    return "; ".join(task)


def worker_notes(worker: Worker) -> str:
    opens = f"opens {local_time(worker.opens_at)}" if worker.opens_at else None
    return "; ".join(filter(None, (worker.model and f"only {worker.model}", worker.window, opens, worker.trouble)))


def describe_shortcuts(fast: FastStats) -> list[tuple[str, object]]:
    counts = ", ".join(f"{count:,} by {describe_answerer(name)}" for name, count in fast.answered_by.items() if count)
    asked = f"{100 * fast.promised_agreement:g}% was asked for"
    if fast.measured_agreement is None or fast.work_saved is None:
        return [
            ("Answered", counts),
            ("Agreement", f"not measured; {asked}. No document is answered by a shortcut before it is measured."),
        ]
    method = f"measured on {fast.sample_documents:,} drawn at random" if fast.shortcut_documents else "with no shortcut"
    change = f"{abs(fast.work_saved):.0%} {'less' if fast.work_saved >= 0 else 'more'} than a full read"
    return [
        ("Answered", counts),
        ("Agreement", f"{fast.measured_agreement:.1%}, {method}; {asked}"),
        ("Work", change if round(fast.work_saved, 2) else "that of a full read"),
        ("Note", " ".join(fast.notes)),
    ]
