"""`nightmill organize`."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.actions.organize import Fate, Placement, labelled_rows
from jobs.actions.organize import organize as place_all
from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.views.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.render.export import harmless, to_json
from jobs.reporting.status import job_status
from jobs.units import counted

_MOST_SHOWN = 10


def organize(
    job: options.Job,
    destination: Annotated[Path, Argument(metavar="DEST", help="The folder to build in.", parser=options.path)],
    copy: Annotated[bool, Option("--copy", help="Make copies, not symbolic links.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be made, and make nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Build a folder for each label, of links or copies. No file is moved or replaced."""
    from jobs.cli.views.progress import Bar

    nearest = next(one for one in (destination, *destination.parents) if os.path.lexists(one))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"DEST cannot be used, as {nearest} is not a folder that you can write in.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that half a copy is removed
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    database, job_id = open_job(job)
    with database.read() as connection:
        status, rows = job_status(connection, job_id), labelled_rows(connection, job_id)
    if not status.labels:
        raise NightmillError(f"Job {job_id} has no labels to sort by. Submit the folder with --labels.")
    placements, total = [], sum(len(row.labels or [row.label]) for row in rows)
    with Bar() as bar:
        for placement in place_all(rows, status.labels, destination, copy, dry_run):
            placements.append(placement)
            bar.show("Sorting files", len(placements), total)
    if json:
        print(to_json(placements, indent=2))
    elif dry_run:
        print("".join(f"{harmless(destination / one.target)}\n" for one in placements if one.state is Fate.NEW), end="")
    fates = Counter(one.state for one in placements)
    made = f"{fates[Fate.NEW]:,} {('link', 'links', 'copy', 'copies')[2 * copy + (fates[Fate.NEW] != 1)]}"
    present = f", beside {fates[Fate.PRESENT]:,} there already" if fates[Fate.PRESENT] else ""
    say(f"{'Would make' if dry_run else 'Made'} {made} in {destination}{present}.")
    _account(placements, status.documents["total"] - len(rows))
    if any(destination.resolve().is_relative_to(source) for source in (status.source, *status.source.split(", "))):
        say("DEST is inside the submitted folder, so a later submit will list these too, unless you --exclude them.")
    raise Exit(1 if fates[Fate.FAILED] else 0)


def _account(placements: Sequence[Placement], unlabelled: int) -> None:
    if unlabelled:
        say(f"Left out {counted(unlabelled, 'file')} with no label.")
    if packed := {one.path for one in placements if one.state is Fate.PACKED}:
        say(f"Left out {counted(len(packed), 'file')} inside archives or mail, such as {min(packed)}.")
    if changed := {one.path for one in placements if one.changed}:
        say(f"{counted(len(changed), 'file')} changed after being labelled, such as {min(changed)}.")
    if failed := [one for one in placements if one.state is Fate.FAILED]:
        say(f"Cannot place {counted(len(failed), 'file')}{'; --json lists all' * (len(failed) > _MOST_SHOWN)}:")
    for one in failed[:_MOST_SHOWN]:
        say(f"  {one.target}: {one.error}")
