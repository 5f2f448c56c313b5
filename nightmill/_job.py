"""A handle on a job. All that it tells is read from the database when it is asked."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any, Self, TypedDict, Unpack

from sqlalchemy import Connection

from jobs.actions import Progress
from jobs.actions.control import Command, control_job
from jobs.actions.job_options import check_type
from jobs.errors import NightmillError, UsageError
from jobs.notify.notifier import tell_of_end
from jobs.results.beside import beside_table
from jobs.results.export import cell_text, flat_rows
from jobs.results.files import View, write_results
from jobs.results.filters import Filter
from jobs.results.row import result_rows
from jobs.results.totals import Totals, totals
from jobs.review import edits
from jobs.review.conditions import with_where
from jobs.settings import Settings, load_settings
from jobs.stats.figures import Prices, Stats, job_stats
from jobs.stats.phrases import describe_done, describe_hold_up
from jobs.stats.status import Status, job_status, read_status
from jobs.stats.workers import HoldUps
from jobs.store.database import Database
from jobs.store.queries import find_job, job_row
from jobs.store.schema import open_database
from jobs.task import Task
from jobs.task.options import Strings, as_list
from jobs.task.question import Change
from nightmill._errors import for_python, refuse_older_job
from nightmill._options import path_of

FieldValue = str | float | Decimal | bool | date | None
Cores = str | Sequence[int]
_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 20.0  # A worker that was started just now, or is being restarted, has checked in by then.


class Chosen(TypedDict, total=False):
    """The options of `nightmill results` that choose rows."""

    label: Strings
    state: Strings
    review: bool
    changed: bool
    where: Strings
    search: str | None
    present: bool


def _as_text(value: FieldValue) -> str:
    """Write a field's value as a person would type it in a correction."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float | Decimal):
        text = cell_text(float(value))
        # Before exactly three digits, the point could be read as a thousands separator.
        return f"{text}0" if len(text.partition(".")[2]) == 3 else text
    return cell_text(value)


class _NotEnded(NightmillError):
    def __init__(self, message: str, job: "Job") -> None:
        super().__init__(message)
        self.job = job

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the job too, as a process pool pickles what is raised."""
        return type(self), (str(self), self.job)


class Stalled(_NotEnded):
    """The job is paused, or no worker can take it. It is `.job`, and what is done of it is kept."""


class WaitTimeout(_NotEnded, TimeoutError):
    """The time ran out before the job ended. It is `.job`, and it goes on."""


class Notes(Progress):
    """Keeps the lines that a command would print."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, line: str) -> None:
        self.lines.append(line.strip())


class Job:
    """A job from `run`, `submit` or `get_job`. It holds no connection, so any thread or process may use it."""

    def __init__(self, job_id: int, settings: Settings, notes: Notes) -> None:
        self._id, self._settings, self._notes = job_id, settings, notes

    def __repr__(self) -> str:
        return f"<nightmill.Job {self.id}>"

    @property
    def id(self) -> int:
        """The job's number, as the command line shows it."""
        return self._id

    @property
    def notes(self) -> list[str]:
        """What the commands would have said so far, such as files that could not be read or a message that failed."""
        return list(self._notes.lines)

    def status(self) -> Status:
        """Return the job's status, as `nightmill status JOB --json` does."""
        with self._opened() as database:
            return read_status(database, self.id)

    def stats(self) -> Stats:
        """Return the tokens, times, energy and cost, as `nightmill stats JOB --json` does."""
        with self._opened() as database, database.read() as connection:
            return job_stats(connection, self.id, Prices.of(self._settings))

    def wait(self, timeout: float | None = None) -> Self:
        """Wait until the workers have finished the job, or it is cancelled.

        Raises WaitTimeout after `timeout` seconds. With no timeout, raises Stalled once the job has been paused or
        without a worker for 20 s; `math.inf` waits through that. Raises Stalled at once if the workers give the job up.
        """
        seconds = check_type("timeout", math.inf if timeout is None else timeout, float)
        if not seconds >= 0:
            raise UsageError(f"`timeout` must be 0 or more, not {seconds}.")
        began = served_at = time.monotonic()
        with self._opened() as database:
            while True:
                with database.read() as connection:
                    status = job_status(connection, self.id)
                    is_served = HoldUps(connection).has_worker(self.id)
                now = time.monotonic()
                served_at = now if is_served else served_at
                if status.ended:
                    return self
                if status.error or (timeout is None and now - served_at > _PATIENCE_SECONDS):
                    raise Stalled(describe_hold_up(status), self)
                if now - began >= seconds:
                    late = (
                        f"Job {self.id} is still {status.state} after {seconds:g} s, with {describe_done(status)} done."
                    )
                    raise WaitTimeout(f"{late} {status.waiting_reason or ''}".strip(), self)
                time.sleep(min(_POLL_SECONDS, began + seconds - now))

    def work(self, cores: Cores | None = None) -> Self:
        """Work on the job here and now until it ends, as `run` does. Raises Stalled if it cannot be done here.

        KeyboardInterrupt is raised once the work in flight is handed back. What is done is kept.
        """
        from jobs.actions.work import work_as_guest

        settings = self._settings if cores is None else replace(self._settings, cores=typed_cores(cores))
        with self._opened() as database:
            try:
                status = work_as_guest(settings, database, self.id, self._notes)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(f"What is done is kept. To go on: nightmill.get_job({self.id}).work()")
                raise
            if not status.ended:
                raise Stalled(describe_hold_up(status), self)
        return self

    def results(
        self,
        *,
        label: Strings = None,
        state: Strings = None,
        review: bool = False,
        changed: bool = False,
        sort: str | None = None,
        with_columns: bool = False,
        where: Strings = None,
        search: str | None = None,
        present: bool = False,
    ) -> list[dict[str, Any]]:
        """Return a row for each document, also while the job runs. `pandas.DataFrame` takes the list as it is.

        The arguments are the options of `nightmill results`. A row has the keys of its JSON, and one for each field.
        """
        chosen = Chosen(
            label=label, state=state, review=review, changed=changed, where=where, search=search, present=present
        )
        with self._opened() as database, database.read() as connection:
            job_id, wanted = self._view(connection, chosen, sort).subject(connection, self.id)
            task = Task.of_job(job_row(connection, job_id))
            rows = result_rows(connection, job_id, wanted)
            if not with_columns:
                return flat_rows(rows, task)
            headings, lines = beside_table(connection, job_id, rows, task)
            return [dict(zip(headings, line, strict=True)) for line in lines]

    def totals(self, field: str, by: str | None = None, **chosen: Unpack[Chosen]) -> Totals:
        """Add up a sum or a number, as `results --total` does. The rows are chosen as for `results`."""
        with self._opened() as database, database.read() as connection:
            job_id, wanted = self._view(connection, chosen).subject(connection, self.id)
            return totals(connection, job_id, wanted, check_type("field", field, str), check_type("by", by, str | None))

    def save(self, output: str | os.PathLike[str], *, sort: str | None = None, **chosen: Unpack[Chosen]) -> None:
        """Write the rows, chosen as for `results`. The ending .csv, .xlsx, .txt or .jsonl sets the format."""
        with self._opened() as database:
            with database.read() as connection:
                view = self._view(connection, chosen, sort)
            write_results(database, self.id, None, path_of(output, "output"), view)

    def _view(self, connection: Connection, chosen: Chosen, sort: str | None = None) -> View:
        if unknown := chosen.keys() - Chosen.__annotations__.keys():
            raise UsageError(f"Rows are chosen by {', '.join(Chosen.__annotations__)}, not by `{min(unknown)}`.")
        wanted = Filter.typed(
            _listed("label", chosen.get("label")),
            _listed("state", chosen.get("state")),
            bool(chosen.get("review")),
            bool(chosen.get("changed")),
            check_type("sort", sort or "", str),
            check_type("search", chosen.get("search") or "", str),
            bool(chosen.get("present")),
        )
        return View(with_where(connection, self.id, wanted, _listed("where", chosen.get("where"))))

    def correct(
        self,
        path: str | int | os.PathLike[str],
        *,
        label: Strings = None,
        fields: Mapping[str, FieldValue | Sequence[FieldValue]] | None = None,
        summary: str | None = None,
        confirm: bool = False,
        undo: bool = False,
        redo: bool = False,
    ) -> list[Change]:
        """Correct or confirm a document's answers, here and wherever else its text turns up, as `nightmill correct`.

        `path` is the row's, or a text's place in its list. A field that is None is not in the document.
        A field that is a list takes a list of all its values.
        """
        values = check_type("fields", fields or {}, dict[str, FieldValue | list[FieldValue] | tuple[FieldValue, ...]])
        edit = edits.Edit(
            None if label is None else "; ".join(_listed("label", label)),
            {
                name: list(map(_as_text, value)) if isinstance(value, list | tuple) else _as_text(value)
                for name, value in values.items()
            },
            check_type("summary", summary, str | None),
            bool(confirm),
            bool(undo),
            bool(redo),
        )
        with self._opened() as database:
            with database.read() as connection:
                document_id, _ = edits.find_document(connection, self.id, str(path).replace("\0", r"\0"))
            return edits.correct(database, document_id, edit)

    def pause(self) -> Status:
        """Stop work on the job until it is resumed."""
        return self._control("pause")

    def resume(self) -> Status:
        """Let a paused job go on."""
        return self._control("resume")

    def cancel(self) -> Status:
        """Stop the job and cancel its remaining documents. What is finished is kept."""
        return self._control("cancel")

    def _control(self, command: Command) -> Status:
        with self._opened() as database:
            status, has_ended_it = control_job(database, self.id, command)
            if has_ended_it:
                self._notes.lines += tell_of_end(database, self._settings, self.id)
        return status

    @contextmanager
    def _opened(self) -> Iterator[Database]:
        with for_python(), closing(open_database(self._settings)) as database:
            with database.read() as connection:
                find_job(connection, str(self.id))  # It may have been deleted since.
            yield database


def get_job(job_id: int | str = "last") -> Job:
    """Return the job with this id, however it was submitted. "last" is the newest."""
    with for_python():
        settings = load_settings()
        with closing(open_database(settings)) as database, database.read() as connection:
            number = find_job(connection, str(job_id))
            if not str(job_id).strip().isdigit():
                refuse_older_job(connection, number)
        return Job(number, settings, Notes())


def typed_cores(cores: Cores | None) -> str | None:
    """Return the CPUs as the `cores` setting has them. A lone number is refused, as it could mean how many."""
    given = check_type("cores", cores, Cores | None)
    return given if given is None or isinstance(given, str) else ",".join(map(str, given)) or "none"


def _listed(name: str, given: object) -> list[str]:
    return as_list(check_type(name, given, Strings))
