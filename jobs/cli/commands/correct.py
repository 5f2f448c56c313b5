"""`nightmill correct`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.terminal import say, show, show_json
from jobs.errors import UsageError
from jobs.task.question import Change, short_name
from jobs.units import counted

if TYPE_CHECKING:
    from jobs.review.sheets import Outcome

_MOST_CHARACTERS_SHOWN = 60


def correct(
    job: options.Job,
    path: Annotated[str | None, Argument(metavar="[PATH]", help="The file, as `results` shows it.")] = None,
    label: Annotated[
        str | None,
        Option(
            "--label",
            metavar="LABEL",
            help="The right label; or several, as A,B. The present one confirms the label alone.",
        ),
    ] = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="The right value; none if it is empty. May be repeated.")
    ] = None,
    summary: Annotated[str | None, Option(metavar="TEXT", help="A summary of your own.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="The answers that you do not give are right.")] = False,
    undo: Annotated[bool, Option("--undo", help="Go back to the model's answers.")] = False,
    redo: Annotated[bool, Option("--redo", help="Bring back the corrections that --undo took away.")] = False,
    sheet: Annotated[
        Path | None,
        Option("--from", metavar="FILE", parser=options.path, help="Take the edits made in an XLSX or CSV export."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Correct or confirm a document's answers, in this job and wherever else its text turns up."""
    from jobs.review import edits, sheets

    edit = edits.Edit(label, _fields(field or []), summary, confirm, undo, redo)
    if sheet and (path is not None or edit != edits.Edit()):
        raise UsageError("--from takes everything from the file, so it goes with no PATH and no answer.")
    if not sheet and (not path or edit == edits.Edit()):
        raise UsageError(
            "Give a PATH with --label, --field, --summary, --confirm, --undo or --redo; or give --from FILE."
        )
    database, job_id = open_job(job)
    if sheet:
        outcome = sheets.correct_from(database, job_id, sheet)
    else:
        with database.read() as connection:
            document_id, shown = edits.find_document(connection, job_id, path or "")
        outcome = sheets.Outcome({shown: edits.correct(database, document_id, edit)})
    if json:
        changes = [{"path": name, **vars(change)} for name, of_row in outcome.changes.items() for change in of_row]
        show_json({"changes": changes, "problems": outcome.problems})
    else:
        for name, of_row in outcome.changes.items():
            nothing = "it has no undone correction" if redo else "it has no correction"
            shown_changes = [change for change in of_row if not sheet or change.before != change.after]
            if shown_changes or not sheet:
                show(f"{name}: {'; '.join(_describe(change, undo) for change in shown_changes) or nothing}")
    say(*(f"Not used: {problem}" for problem in outcome.problems))
    if sheet:
        say(*_summary(outcome))
    raise Exit(1 if outcome.problems else 0)


def _summary(outcome: "Outcome") -> Iterator[str]:
    """Count what a sheet did. The confirmed answers are named, so that nobody vouches for one without knowing."""
    rows = outcome.changes.values()
    changed = sum(any(change.before != change.after for change in of_row) for of_row in rows)
    confirmed = Counter(change.name for of_row in rows for change in of_row if change.before == change.after)
    if confirmed:
        counts = (f"{short_name(name)} in {counted(count, 'row')}" for name, count in confirmed.items())
        yield f"Confirmed as right: {', '.join(counts)}."
    if outcome.unseen:
        yield f"Not confirmed where the column is hidden: {', '.join(map(short_name, outcome.unseen))}."
    unused = f" {len(outcome.problems):,} could not be used." if outcome.problems else ""
    rest = f"{len(rows) - changed:,} only confirmed, {outcome.rows - len(rows):,} left alone"
    yield f"{counted(outcome.rows, 'row')}: {changed:,} corrected, {rest}.{unused}"


def _fields(typed: list[str]) -> dict[str, str]:
    if bad := next((pair for pair in typed if "=" not in pair), None):
        raise UsageError(f"--field takes NAME=VALUE, such as total=120.50, not {bad[:60]!r}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in typed)}


def _describe(change: Change, is_undone: bool) -> str:
    name = short_name(change.name)
    before, after = (
        text if len(text) <= _MOST_CHARACTERS_SHOWN else f"{text[:_MOST_CHARACTERS_SHOWN]}…"
        for text in (change.before, change.after)
    )
    if is_undone:
        return f"{name} is the model's again: {after}"
    return f"{name} confirmed as {after}" if change.before == change.after else f"{name} {before} → {after}"
