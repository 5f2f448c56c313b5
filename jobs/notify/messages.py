"""The messages' words. They leave the machine, so they hold no text, file name, folder or label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jobs.render.words import describe_documents, describe_energy, describe_progress, describe_proviso
from jobs.reporting.changes import describe_changes
from jobs.reporting.prices import Prices
from jobs.reporting.stats import Figures
from jobs.reporting.status import Status
from jobs.store.energy import ESTIMATE, join_sources
from jobs.store.outbox import Message
from jobs.store.states import OPEN, JobState, State
from jobs.units import brief_money, counted, duration, local_time

_EXCEPTION = re.compile(r"(: [A-Z]\w+): .*")  # whose own words may quote a document
TEST = Message("info", "Nightmill: a test", "Messages about jobs will arrive here.")


@dataclass(frozen=True)
class Night:
    """Of one job, since its last digest."""

    status: Status
    figures: Figures
    succeeded: int
    failed: int
    joules: float
    machine_seconds: float
    changes: dict[str, int]


def ended(status: Status, figures: Figures, to_review: int, changes: dict[str, int], prices: Prices) -> Message:
    lines = [f"{describe_documents(status.documents, status.reused_documents) or 'No new files'}."]
    if changes:
        lines.append(f"Since the last job: {describe_changes(changes)}.")
    if to_review:
        lines.append(f"{counted(to_review, 'answer')} to review.")
    if figures.wall_seconds:
        lines.append(f"{figures.documents_per_hour:,.0f} documents an hour, for {duration(figures.wall_seconds)}.")
        lines += _spending(figures.energy_joules, figures.machine_seconds, [figures], prices)
    lines.append(f"To read it: nightmill report {status.id}")
    failed = status.documents[State.FAILED]
    verdict = "was cancelled" if status.state is JobState.CANCELLED else "finished"
    title = f"Nightmill: job {status.id} {verdict}{f', with {failed:,} failed' if failed else ''}"
    return Message("warning" if status.exit_code else "success", title, "\n".join(lines))


def stalled(status: Status) -> Message:
    lines = (status.error, status.waiting_reason or "Its worker has stopped responding.", describe_progress(status))
    body = _EXCEPTION.sub(r"\1.", "\n".join(filter(None, lines)))
    return Message("failure", f"Nightmill: job {status.id} has stalled", f"{body}.")


def cut_off(host: str, reason: str, seconds: float) -> Message:
    body = f"It has not been able to use the database for {duration(seconds)}: {reason}. It keeps trying."
    return Message("failure", f"Nightmill: the worker on {host} has stalled", body)


def broken_down(host: str, reason: str) -> Message:
    return Message("failure", f"Nightmill: the worker on {host} has stopped", f"It cannot use the database: {reason}.")


def digest(nights: Sequence[Night], prices: Prices) -> Message:
    lines = []
    for night in nights:
        status = night.status
        if status.ended or status.state is JobState.PAUSED:
            outlook = f"It is {status.state}."
        elif status.expected_finish_at:
            outlook = f"Expected to finish {local_time(status.expected_finish_at)}{describe_proviso(status)}."
        else:
            outlook = "Its finish cannot be told yet."
        counts = f"{night.succeeded:,} done, {night.failed:,} newly failed, {_left(night):,} left"
        lines.append(f"Job {status.id}: {counts}. {outlook}")
        if night.changes:
            lines.append(f"Since the job before it: {describe_changes(night.changes)}.")
    if worked := [night.figures for night in nights if night.joules]:
        joules, seconds = sum(night.joules for night in nights), sum(night.machine_seconds for night in nights)
        lines += _spending(joules, seconds, worked, prices)
    title = f"Nightmill: {sum(night.succeeded for night in nights):,} done tonight, {sum(map(_left, nights)):,} left"
    return Message("warning" if any(night.failed for night in nights) else "info", title, "\n".join(lines))


def _left(night: Night) -> int:
    return sum(night.status.documents[state] for state in OPEN)


def _spending(joules: float, machine_seconds: float, of_jobs: Sequence[Figures], prices: Prices) -> list[str]:
    source = join_sources(*(figures.energy_source for figures in of_jobs)) or ""
    scope = join_sources(*(figures.energy_scope for figures in of_jobs)) or ""
    lines = [f"Energy: {describe_energy(joules, source, scope)}."]
    if (cost := prices.cost(joules, machine_seconds)) is not None:
        mark = " (estimated)" if ESTIMATE in source and prices.per_kwh else ""
        lines.append(f"Cost: {brief_money(cost, prices.currency)}{mark}.")
    return lines
