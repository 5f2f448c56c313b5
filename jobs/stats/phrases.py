"""The phrases about a job's state, time and cost that the terminal, the pages and the messages share."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Row

from jobs.results.row import describe_answerer
from jobs.stats.fast import FastStats
from jobs.stats.figures import Figures, Prices, Stats
from jobs.stats.forecast import Forecast
from jobs.stats.status import Status
from jobs.stats.tonight import USUAL_NIGHT_SECONDS, Night
from jobs.stats.workers import Worker
from jobs.store.energy import CPU, ESTIMATE, MACHINE, energy_origin, join_sources
from jobs.store.second import Opinion
from jobs.store.states import OPEN, JobState
from jobs.task import Task
from jobs.task.options import TaskOptions
from jobs.units import brief_money, counted, duration, local_time, watt_hours

_METERS = {"redfish": "Redfish", "command": "your command"}
_SCOPES = {CPU: "CPU only", MACHINE: "whole machine"}


def describe_documents(counts: dict[str, int], reused: int = 0) -> str:
    notes = {"succeeded": f" ({reused:,} reused)" if reused else ""}
    return ", ".join(f"{n:,} {state}{notes.get(state, '')}" for state, n in counts.items() if n and state != "total")


def describe_opinions(counts: dict[str, int]) -> str:
    return describe_documents(counts) or "none"


def describe_outcome(status: Status, with_reuse: bool = True) -> str:
    """Describe the job's documents, and its second opinions if it has any."""
    words = describe_documents(status.documents, status.reused_documents if with_reuse else 0)
    opinions = describe_documents(status.second_opinions or {})
    return f"{words}. Second opinions: {opinions}" if opinions else words


def _awaited(status: Status) -> list[str]:
    waiting = status.opinions(Opinion.WAITING)
    return [f"{waiting:,} waiting for a second opinion"] if waiting else []


def describe_hold_up(status: Status) -> str:
    return " ".join(filter(None, (f"Job {status.id}:", status.error, status.waiting_reason)))


def row_noun(status: Status) -> str:
    return "file" if status.kind.rules.has_files else "request"


def describe_done(status: Status, noun: str = "") -> str:
    total = status.documents["total"]
    return f"{total - _open_documents(status):,} of {counted(total, noun or row_noun(status))}"


def describe_progress(status: Status) -> str:
    words = [describe_done(status), *_awaited(status)]
    if not status.ended and status.eta_seconds is not None:
        words.append(f"ETA {duration(status.eta_seconds)}{describe_proviso(status)}")
    return ", ".join(words)


def describe_proviso(forecast: Forecast) -> str:
    proviso = " if a worker starts now" if forecast.eta_needs_worker else ""
    return f"{proviso}, not counting second opinions" if forecast.eta_lacks_second_pass else proviso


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
    typed = TaskOptions.__annotations__.keys() - {"fields", "learn"}
    if asked.is_ocr_optional:
        typed.remove("ocr_language")
    flags = {name.replace("_", "-"): value for name, value in status.options.items() if name in typed}
    flags["no-learn"] = bool(status.labels) and not status.options["learn"]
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


def describe_cost(spent: Sequence[Figures]) -> str:
    """Describe the total cost and energy of several jobs."""
    metered = [figures for figures in spent if figures.energy_joules or figures.wall_seconds]
    if not metered:
        return "nothing"
    energy = describe_energy(sum(figures.energy_joules for figures in spent), *energy_origin(metered))
    if spent[0].cost is None:
        return energy
    return f"{brief_money(sum(figures.cost or 0 for figures in spent), spent[0].currency)}, for {energy}"


def describe_time(spent: Figures) -> str:
    if not spent.wall_seconds:
        return "none"
    pace = f", at {spent.documents_per_hour:,.0f} documents an hour" if spent.read_documents else ""
    return f"{duration(spent.wall_seconds)}{pace}"


def describe_line(status: Status, spent: Figures | None, night: Night | None) -> str:
    """Describe a job's progress in one short line."""
    words = [describe_done(status, "document"), *_awaited(status)]
    if not status.ended and status.eta_seconds is not None:
        words.append(f"{duration(status.eta_seconds)} left{describe_proviso(status)}")
    if spent and spent.energy_joules:
        amount = watt_hours(spent.energy_joules) if spent.cost is None else brief_money(spent.cost, spent.currency)
        words.append(f"{amount} so far{' (estimated)' if ESTIMATE in spent.energy_source else ''}")
    if not status.ended and status.expected_finish_at:
        words.append(_verdict([status], night) if night else describe_finish(status.expected_finish_at))
    return ", ".join(words)


def describe_waiting(waiting: Sequence[Status], prices: Prices) -> str:
    """Describe what is left of these jobs, and the energy and money that it should take."""
    words = counted(sum(_open_documents(status) + status.opinions(Opinion.WAITING) for status in waiting), "document")
    words += f" in {len(waiting):,} jobs" if len(waiting) > 1 else f" of job {waiting[0].id}"
    if any(status.expected_energy_joules is None for status in waiting):
        return words
    joules = sum(status.expected_energy_joules or 0 for status in waiting)
    source = join_sources(*(status.expected_energy_source for status in waiting)) or ""
    energy = describe_energy(joules, source, join_sources(*(status.expected_energy_scope for status in waiting)) or "")
    # A forecast does not know the hours at work, for which a rented machine is paid.
    cost = None if prices.per_hour else prices.cost(joules, 0)
    return f"{words}, for about {'' if cost is None else f'{brief_money(cost, prices.currency)} and '}{energy}"


def describe_tonight(waiting: Sequence[Status], night: Night | None) -> str | None:
    if unknown := [status for status in waiting if status.expected_finish_at is None]:
        if unknown[0].state is JobState.PAUSED:
            return f"job {unknown[0].id} is paused"
        model = Task.of_job(unknown[0]).second_opinion if unknown[0].opinions(Opinion.WAITING) else unknown[0].model
        return f"not known until some work has been done with {model}"
    last = max(waiting, key=lambda status: status.eta_seconds or 0)
    if night is None:
        return describe_forecast(replace(last, expected_energy_joules=None))
    finish, closes = _finish(waiting, night), _clock(night.closes_at, night)
    if finish <= night.closes_at:
        proviso = ", if a worker is started" if last.eta_needs_worker else ""
        spare = _roughly((night.closes_at - finish).total_seconds())
        return f"{_verdict(waiting, night)}: {describe_finish(finish)}, {spare} before the window closes{proviso}"
    rest = "" if night.is_awaited else f"; {describe_finish(finish)}{describe_proviso(last)}"
    return f"{_verdict(waiting, night)}: the window closes at {closes}{rest}"


def describe_night(pace: Stats, night: Night | None) -> str | None:
    """Describe how many documents like this job's would fit in a night."""
    if not pace.read_documents or not pace.wall_seconds:
        return None
    seconds = night.seconds if night else USUAL_NIGHT_SECONDS
    scale = seconds / pace.wall_seconds
    count = counted(int(float(f"{scale * pace.read_documents:.2g}")), "document")
    hours = f" ({night.opens_at.astimezone():%H:%M} to {night.closes_at.astimezone():%H:%M})" if night else ""
    cost = "" if pace.cost is None else f", for about {brief_money(scale * pace.cost, pace.currency)}"
    return f"about {count} like job {pace.id}'s in {_roughly(seconds)}{hours}{cost}"


def _open_documents(status: Status) -> int:
    return sum(status.documents[state] for state in OPEN)


def _finish(waiting: Sequence[Status], night: Night) -> datetime:
    return max(filter(None, map(night.finish_of, waiting)))


def _verdict(waiting: Sequence[Status], night: Night) -> str:
    is_tonight = night.opens_at - night.now < timedelta(days=1)
    name = "tonight" if is_tonight else f"the night of {night.opens_at.astimezone():%A}"
    return f"{'fits' if _finish(waiting, night) <= night.closes_at else 'does not fit'} {name}"


def _clock(at: datetime, night: Night) -> str:
    return at.astimezone().strftime("%H:%M on %A" if at - night.now >= timedelta(days=1) else "%H:%M")


def _roughly(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours and minutes else f"{hours} h" if hours else f"{minutes} min"


def describe_distance(days: int) -> str:
    """Say how far a day is from today."""
    if abs(days) <= 1:
        return ("yesterday", "today", "tomorrow")[days + 1]
    return f"in {days:,} days" if days > 0 else f"{-days:,} days ago"
