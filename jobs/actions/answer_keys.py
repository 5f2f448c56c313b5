"""Which documents `eval` may draw, and their right labels: from subfolders, a table's column or references."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from jobs.actions import Progress
from jobs.actions.references import References
from jobs.actions.submit import FileAccount
from jobs.errors import UsageError
from jobs.intake.changes import Selection, documents_for
from jobs.intake.tables import cell_text
from jobs.intake.tables.header import find_column, heading_of
from jobs.intake.walk import FoundFile
from jobs.store.database import Database
from jobs.store.states import State
from jobs.store.submission import NewDocument, NewJob
from jobs.task import Task
from jobs.task.label_lists import MAX_LABELS, check_labels
from jobs.typed import tidy
from jobs.units import counted

LABEL_KEY = "label"  # under which references give a document's right label
_UNKNOWN_LABEL = "{key} has the label {name!r}, which is not one of the labels.{hint} Add it, or change it there."


class Candidate(NamedTuple):
    """A whole file that may be drawn, or one row of a table."""

    file: FoundFile
    row: str | None = None  # the row's key


@dataclass(frozen=True)
class AnswerKey:
    candidates: list[Candidate]
    #: Returns the key under which the document with this path has its right answers.
    key_of: Callable[[str], str]
    #: The right labels by key. None means that no label fits.
    truths: Mapping[str, str | None] = field(default_factory=dict)
    #: The job's labels, with their descriptions.
    labels: dict[str, str] = field(default_factory=dict)


def from_subfolders(files: Sequence[FoundFile], given: dict[str, str], folder: Path, progress: Progress) -> AnswerKey:
    def subfolder(path: str) -> str:
        return path.split("/")[0]

    sorted_files = [entry for entry in files if "/" in entry.path]
    names = {subfolder(entry.path): subfolder(entry.path) for entry in sorted_files}
    if len(names) < (1 if given else 2):
        raise UsageError(
            f"{folder} needs a subfolder of documents for each label, and has {len(names)}. "
            "Otherwise give the right labels with --label-column or --references."
        )
    labels = given or _labels_among(names.values(), f"The subfolders of {folder}")
    truths = _matched(names, labels, "The subfolder {name!r} is not one of the labels.{hint} Add it, or --exclude it.")
    if len(sorted_files) < len(files):
        progress.say(f"Left out {counted(len(files) - len(sorted_files), 'file')} in no subfolder.")
    return AnswerKey([Candidate(entry) for entry in sorted_files], subfolder, truths, labels)


def from_column(
    database: Database, files: Sequence[FoundFile], selection: Selection, given: dict[str, str], progress: Progress
) -> AnswerKey:
    """Read the right labels in every table, so that a fault in any row is refused before the model starts."""
    assert selection.columns and selection.columns.label
    column = selection.columns.label
    tables = [entry for entry in files if selection.reads_rows_of(entry.path)]
    account = FileAccount(progress)
    candidates, names, empty = [], {}, 0
    with closing(documents_for(database, NewJob(Task.parse({}), use_cache=False), tables, selection)) as by_file:
        for table, rows in zip(tables, account.watch(by_file, len(tables)), strict=True):
            for row in rows:
                assert isinstance(row, NewDocument)  # Only `--new-only` gives anything else.
                if row.state is State.FAILED and not row.member:
                    advice = " To go on without this table, --exclude it." if len(tables) > 1 else ""
                    raise UsageError(f"{row.path}: {row.error}{advice}")
                if row.text_digest and (name := _cell_in(row, column)):
                    candidates.append(Candidate(table, row.path))
                    names[row.path] = name
                elif row.text_digest:
                    empty += 1
    if not names:
        raise UsageError(f"No row has both a text and a label in the column {column!r}.")
    labels = given or _labels_among(names.values(), f"The values in the column {column!r}")
    truths = _matched(names, labels, _UNKNOWN_LABEL)
    if len(tables) < len(files):
        progress.say(f"Left out {counted(len(files) - len(tables), 'file')} with no rows to read.")
    if empty:
        progress.say(f"Left out {counted(empty, 'row')} with nothing in the column {column!r}.")
    account.report("`nightmill submit` lists every row.")
    return AnswerKey(candidates, str, truths, labels)


def from_references(files: Sequence[FoundFile], selection: Selection, references: References) -> AnswerKey:
    """Return the documents that the references name. An archive or a mail is drawn whole."""
    inside: dict[str, list[str]] = {}
    for path in references:
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            inside.setdefault("/".join(parts[:depth]), []).append(path)
    candidates = []
    for entry in files:
        paths = inside.get(tidy(entry.path), [])
        if selection.reads_rows_of(entry.path):
            candidates += [Candidate(entry, path) for path in paths]
        elif paths:
            candidates.append(Candidate(entry))
    return AnswerKey(candidates, tidy)


def with_reference_labels(key: AnswerKey, references: References, given: dict[str, str], file: Path) -> AnswerKey:
    """Add the references' labels to the key. A null or an empty cell means that no label fits."""
    written = {path: values[LABEL_KEY] for path, values in references.items() if LABEL_KEY in values}
    for path, value in written.items():
        if isinstance(value, list | dict):
            raise UsageError(f"In {file}, the label of {path!r} must be one name, or null if none fits.")
    names = {path: name for path, value in written.items() if (name := tidy(cell_text(value)))}
    if not names:
        raise UsageError(f"Every label in {file} is null or empty, so there is no accuracy to measure.")
    labels = given or _labels_among(names.values(), f"The labels in {file}")
    return replace(key, truths=dict.fromkeys(written) | _matched(names, labels, _UNKNOWN_LABEL), labels=labels)


def _cell_in(row: NewDocument, column: str) -> str:
    """Return the text of the row's cell. A line of JSON may lack the column."""
    cells = row.cells or {}
    place = find_column(column, list(map(heading_of, cells)))
    return "" if place is None else heading_of(cell_text(list(cells.values())[place]))


def _squeezed(name: str) -> str:
    """Return the name without its case and spacing."""
    return tidy(name).casefold().replace(" ", "")


def _labels_among(names: Iterable[str], subject: str) -> dict[str, str]:
    """Make labels of the names, each in its commonest spelling. `subject` says in an error where they are from."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        spellings.setdefault(_squeezed(name), name)
    if not 2 <= len(spellings) <= MAX_LABELS:
        advice = "Name all the labels with --labels." if len(spellings) < 2 else "Check that they are labels."
        made = counted(len(spellings), "label")
        raise UsageError(f"{subject} make {made}, but a job takes from 2 to {MAX_LABELS}. {advice}")
    return check_labels((name, "") for name in sorted(spellings.values()))


def _matched(names: Mapping[str, str], labels: Mapping[str, str], refusal: str) -> dict[str, str]:
    """Return the label that each name stands for, by key. `refusal` is the error for a name that stands for none."""
    # Two labels may differ only in their spaces, and then a name's own spaces decide.
    by_name = {_squeezed(label): label for label in labels} | {label.casefold(): label for label in labels}
    matches = {name: by_name.get(tidy(name).casefold()) or by_name.get(_squeezed(name)) for name in set(names.values())}
    truths = {}
    for key, name in names.items():
        label = matches[name]
        if label is None:
            close = difflib.get_close_matches(name[:100].casefold(), by_name, n=1, cutoff=0.8)
            hint = f" Did you mean {by_name[close[0]]!r}?" if close else ""
            raise UsageError(refusal.format(name=name[:100], key=key, hint=hint))
        truths[key] = label
    return truths
