"""From a job's options, whichever interface they came through, to the job that is to be stored."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, cast

from jobs.errors import UsageError
from jobs.intake.changes import Selection
from jobs.intake.file_options import parse_selection
from jobs.intake.option_files import fields_in_file, labels_in_file
from jobs.notify.notifier import urls_to_notify
from jobs.settings import Settings
from jobs.store.submission import NewJob, Order
from jobs.task import Task
from jobs.task.field_lists import parse_fields
from jobs.task.options import Declaration, Options, SubmitOrDryRunOptions, TaskOptions, as_list
from jobs.window import parse_start


def parse_job(options: Options, settings: Settings, is_handed: bool = False) -> tuple[NewJob, Selection]:
    """Make the job and its selection of files. `is_handed` says that the documents are uploads or texts in memory."""
    order = options.get("order", "path")
    if order not in list(Order):
        raise UsageError.naming("{order} takes {}, not {!r}.", ", ".join(Order), order[:40])
    if is_handed and (options.get("new_only") or "modified_since" in options):
        raise UsageError.naming(
            "{new_only} and {modified_since} are for files in a folder. Answers are reused all the same."
        )
    if is_handed and order == "newest":
        raise UsageError.naming("Only files in a folder have an age, so {order} cannot be newest.")
    at = cast(SubmitOrDryRunOptions, options).get("at")
    job = NewJob(
        parse_task(options),
        priority=options.get("priority", 0),
        not_before=None if at is None else parse_start(at, datetime.now(UTC)),
        order=Order(order),
        use_cache=not options.get("no_cache"),
        notify=urls_to_notify(as_list(options.get("notify")), settings.notify),
    )
    return job, parse_selection(options, options.get("new_only", False))


def parse_task(options: TaskOptions) -> Task:
    return Task.parse(with_files_read(options))


def with_files_read(options: TaskOptions) -> TaskOptions:
    """Return the options with the labels and fields that their files hold, in place of the files."""
    options = options.copy()
    if labels_file := options.pop("labels_file", None):
        if options.get("labels") is not None:
            raise UsageError.naming("Give {labels} or {labels_file}, not both.")
        options["labels"] = labels_in_file(Path(labels_file))
    if fields_file := options.pop("fields_file", None):
        options["fields"] = [*fields_in_file(Path(fields_file)), *parse_fields(options.get("fields"))]
    return options


def check_options(given: Mapping[str, Any], declared: Mapping[str, Declaration]) -> SubmitOrDryRunOptions:
    """Check the names and types of the options that a program gives. An option that is None counts as not given."""
    if unknown := [name for name in given if name not in declared]:
        close = difflib.get_close_matches(unknown[0][:100], declared, n=1, cutoff=0.8)
        advice = f"Did you mean `{close[0]}`?" if close else f"There are {', '.join(declared)}."
        raise UsageError(f"There is no option {unknown[0][:60]!r}. {advice}")
    options = {name: check_type(name, value, declared[name].hint) for name, value in given.items() if value is not None}
    for name, value in options.items():
        lowest, highest = declared[name].flag.bounds
        if lowest is not None and not lowest <= value <= highest:
            raise UsageError(f"`{name}` must be from {lowest} to {highest}.")
    return cast(SubmitOrDryRunOptions, options)


def check_type(name: str, value: Any, hint: Any) -> Any:
    """Return a program's argument as the type `hint`, or refuse it."""
    try:
        return _adapter(hint).validate_python(_as_lists(value))
    except (ValueError, TypeError, RecursionError):  # pandas' NaT passes for a date, and then raises TypeError.
        # The value is not shown, as it may be a URL with a secret in it.
        shown = re.sub(r"(?:\w+\.)+|<class '|'>|(?: \||,) None(?:Type)?(?=\]?$)", "", str(hint))
        shown = re.sub(r"^(?:Optional|Union)\[(.*)\]$", r"\1", shown)
        raise UsageError(f"`{name}` must be {shown}.") from None


@cache
def _adapter(hint: Any) -> Any:
    from pydantic import TypeAdapter  # It is slow to import, and the command line does not need it.

    return TypeAdapter(hint)


def _as_lists(value: Any) -> Any:
    """Turn sets, generators and the columns of tables into lists, at any depth."""
    if isinstance(value, Mapping):
        return {key: _as_lists(inner) for key, inner in value.items()}
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(map(_as_lists, value)) if is_many else value
