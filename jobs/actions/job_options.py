"""A job's options as a program gives them, in Python or JSON. What they mean is left to the command line's parsers."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import fields as fields_of
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Literal, TypedDict, get_type_hints

from pydantic import TypeAdapter, ValidationError

from jobs.errors import UsageError
from jobs.intake.changes import Selection
from jobs.intake.file_options import FileOptions
from jobs.notify.notifier import urls_to_notify
from jobs.settings import Settings
from jobs.store.submission import MAX_PRIORITY, NewJob, Order
from jobs.task import TaskOptions
from jobs.task.field_lists import Field, fields_from_values
from jobs.task.label_lists import labels_from_values, typed_labels
from jobs.window import parse_start

_MAY_BE_REPEATED = ("fields", "include", "exclude", "rows", "notify")
_SHARES = ("min_confidence", "agreement")


class JobOptions(TypedDict, total=False):
    """Those that name nothing on this machine, so that a caller of the server may give them too."""

    summarize: bool
    summary_style: Literal["quoted", "checked", "written"] | None
    sentences: int | None
    instructions: str | None
    language: str | None
    labels: str | Sequence[str] | Mapping[str, str | None] | None
    multi_label: bool
    min_confidence: float | str | None
    learn: bool
    fields: str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    fast: bool
    agreement: float | str | None
    max_input_tokens: int | None
    ocr: bool
    ocr_language: str | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    rows: str | Sequence[str] | None
    id_column: str | None
    priority: int
    order: Literal["path", "newest", "shortest"]
    no_cache: bool


@dataclass(frozen=True)
class _TaskValues(TaskOptions):
    """With labels and fields as values, in which a comma or a colon parts nothing."""

    described_labels: Mapping[str, str] | None = None
    described_fields: Sequence[Field] = ()

    def given_labels(self) -> dict[str, str]:
        if self.described_labels and self.labels_file:
            raise UsageError("Give --labels or --labels-file, not both.")
        return dict(self.described_labels or super().given_labels())

    def given_fields(self) -> list[Field]:
        return [*super().given_fields(), *self.described_fields]


def checked_values(given: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Refuses a name that `known` has no annotation for, and a value of another type. None is as good as not given."""
    hints = get_type_hints(known)
    if unknown := [name for name in given if name not in hints]:
        close = difflib.get_close_matches(unknown[0][:100], hints, n=1, cutoff=0.8)
        advice = f"Did you mean `{close[0]}`?" if close else f"There are {', '.join(hints)}."
        raise UsageError(f"There is no option {unknown[0][:60]!r}. {advice}")
    return {name: checked_value(name, value, hints[name]) for name, value in given.items() if value is not None}


def checked_value(name: str, value: Any, hint: Any) -> Any:
    try:
        return _adapter(hint).validate_python(_plain(value))
    except (ValidationError, TypeError, RecursionError):  # pandas' NaT passes for a date, and gives the second
        # Without the value, which may be a URL with its secret.
        shown = re.sub(r"(?:\w+\.)+|<class '|'>|(?: \||,) None(?:Type)?(?=\]?$)", "", str(hint))
        shown = re.sub(r"^(?:Optional|Union)\[(.*)\]$", r"\1", shown)
        raise UsageError(f"`{name}` must be {shown}.") from None


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def _plain(value: Any) -> Any:
    """A set, a generator or a column of a table will do for a list."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return list(map(_plain, value)) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else value


def job_from(values: Mapping[str, Any], settings: Settings, is_handed: bool) -> tuple[NewJob, Selection]:
    """From checked values, by the names of the command line's options."""
    given = {name: _as_typed(name, value) for name, value in values.items()}
    priority, order = given.get("priority", 0), Order(given.get("order", Order.PATH))
    if abs(priority) > MAX_PRIORITY:
        raise UsageError(f"--priority must be from -{MAX_PRIORITY} to {MAX_PRIORITY}.")
    if is_handed and (given.get("new_only") or "modified_since" in given):
        raise UsageError("--new-only and --modified-since are for files in a folder. Answers are reused all the same.")
    if is_handed and order is Order.NEWEST:
        raise UsageError("Only files in a folder have an age, so --order cannot be newest.")
    labels, fields = given.pop("labels", None), fields_from_values(given.get("fields", ()))
    labels = None if labels is None else typed_labels(labels) if isinstance(labels, str) else labels_from_values(labels)
    task = _TaskValues(**_own(TaskOptions, given), described_labels=labels, described_fields=fields).task()
    not_before = parse_start(given["at"], datetime.now(UTC)) if "at" in given else None
    notify = urls_to_notify(given.get("notify"), settings.notify)
    job = NewJob(task, priority, not_before, order, not given.get("no_cache"), notify=notify)
    return job, FileOptions(**_own(FileOptions, given)).selection(given.get("new_only", False))


def _as_typed(name: str, value: Any) -> Any:
    if name in _MAY_BE_REPEATED and isinstance(value, str):
        return [value]
    if name in _SHARES and not isinstance(value, str):
        return f"{Decimal(repr(round(value, 15))):f}"[:30]
    return value.isoformat() if hasattr(value, "isoformat") else value


def _own(group: type[TaskOptions | FileOptions], given: Mapping[str, Any]) -> dict[str, Any]:
    return {one.name: given[one.name] for one in fields_of(group) if one.name in given}


def with_names(message: str, names: Collection[str]) -> str:
    """For a program's author, who wrote `multi_label` and no --multi-label. Other flags are of commands to run."""

    def rename(flag: re.Match[str]) -> str:
        name = "fields" if flag[1] == "field" else flag[1].replace("-", "_")
        return f"`{name}`" if name in names else flag[0]

    message = message if "labels_file" in names else message.replace(" or --labels-file", "")
    return re.sub(r"(?<![\w'\"/-])--([a-z]+(?:-[a-z]+)*)", rename, message)
