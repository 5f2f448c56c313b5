"""`nightmill organize`."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.actions.organize import Fate, Manner, Placement, job_rows
from jobs.actions.organize import organize as place_all
from jobs.actions.organize_originals import labels_of
from jobs.actions.organize_sync import Synced, present_rows
from jobs.actions.organize_sync import sync as sync_all
from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.views.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.render.export import harmless, to_json
from jobs.reporting.status import job_status
from jobs.task import Task
from jobs.units import counted

_MOST_SHOWN = 10
_VERBS = {
    Fate.NEW: ("make", "made"),
    Fate.MOVED: ("move", "moved"),
    Fate.REFRESHED: ("refresh", "refreshed"),
    Fate.REMOVED: ("remove", "removed"),
}


def organize(
    job: options.Job,
    destination: Annotated[Path, Argument(metavar="DEST", help="The folder to build in.", parser=options.path)],
    copy: Annotated[bool, Option("--copy", help="Make copies, not symbolic links.")] = False,
    sync: Annotated[
        bool, Option("--sync", help="Follow the folder's present state: also move, refresh and remove what it made.")
    ] = False,
    unpack: Annotated[bool, Option("--unpack", help="Also place copies of attachments and archive members.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would be done, and do nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Build a folder for each label, of links or copies. No original is moved or replaced."""
    from jobs.cli.views.progress import Bar

    _check_destination(destination)
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that half a copy is removed
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    database, job_id = open_job(job)
    with database.read() as connection:
        status, rows = job_status(connection, job_id), (present_rows if sync else job_rows)(connection, job_id)
    if Task.of_job(status).is_batch:
        raise NightmillError(f"Job {job_id} is a batch of requests, so it has no files to sort.")
    if not status.labels:
        raise NightmillError(f"Job {job_id} has no labels to sort by. Submit the folder with --labels.")
    manner, labels = Manner(copy, unpack, dry_run), status.labels
    work = (
        sync_all(rows, labels, status.source, destination, manner)
        if sync
        else place_all(rows, labels, destination, manner)
    )
    placements, total = [], sum(len(labels_of(row)) for row in rows)
    with Bar() as bar:
        for placement in work:
            placements.append(placement)
            bar.show("Sorting files", len(placements), max(total, len(placements)))
    if json:
        print(to_json(placements, indent=2))
    elif dry_run:
        print("".join(f"{harmless(_line(one, destination))}\n" for one in placements if one.state in _VERBS), end="")
    say(_outcome(placements, destination, manner, sync))
    _account(placements, {row.path for row in rows if not labels_of(row)}, unpack)
    if any(destination.resolve().is_relative_to(source) for source in (status.source, *status.source.split(", "))):
        say("DEST is inside the submitted folder, so a later submit will list these too, unless you --exclude them.")
    raise Exit(1 if any(one.state is Fate.FAILED for one in placements) else 0)


def _check_destination(destination: Path) -> None:
    nearest = next(one for one in (destination, *destination.parents) if os.path.lexists(one))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"DEST cannot be used, as {nearest} is not a folder that you can write in.")


def _line(placement: Placement, destination: Path) -> str:
    if not isinstance(placement, Synced):
        return str(destination / placement.target)
    old = f"{destination / placement.moved_from} -> " if placement.moved_from else ""
    return f"{_VERBS[placement.state][0]:<7}  {old}{destination / placement.target}"


def _outcome(placements: Sequence[Placement], destination: Path, manner: Manner, sync: bool) -> str:
    fates = Counter(one.state for one in placements)
    present = f", beside {fates[Fate.PRESENT]:,} there already" if fates[Fate.PRESENT] else ""
    if sync:
        *first, last = [f"{verbs[not manner.dry_run]} {fates[fate]:,}" for fate, verbs in _VERBS.items()]
        done = f"{', '.join(first)} and {last}"
    else:
        one, many = ("copy", "copies") if manner.copy else ("file", "files") if manner.unpack else ("link", "links")
        done = f"{_VERBS[Fate.NEW][not manner.dry_run]} {fates[Fate.NEW]:,} {one if fates[Fate.NEW] == 1 else many}"
    return f"{f'Would {done}' if manner.dry_run else done.capitalize()} in {destination}{present}."


def _account(placements: Sequence[Placement], unlabelled: set[str], unpack: bool) -> None:
    if kept := {one.path for one in placements if one.state is Fate.KEPT}:
        say(f"Kept the place of {counted(len(kept), 'file')} with no label now, such as {min(kept)}.")
    if left_out := unlabelled - kept:
        say(f"Left out {counted(len(left_out), 'file')} with no label.")
    if packed := {one.path for one in placements if one.state is Fate.PACKED}:
        remedy = "They are no files of their own." if unpack else "--unpack places them."
        say(f"Left out {counted(len(packed), 'file')} inside archives or mail, such as {min(packed)}. {remedy}")
    if edited := {one.target for one in placements if one.state is Fate.EDITED}:
        say(f"Left alone {counted(len(edited), 'file')} that someone has edited, such as {min(edited)}.")
    if changed := {one.path for one in placements if one.changed}:
        say(f"{counted(len(changed), 'file')} changed after being labelled, such as {min(changed)}.")
    if failed := [one for one in placements if one.state is Fate.FAILED]:
        say(f"Cannot place {counted(len(failed), 'file')}{'; --json lists all' * (len(failed) > _MOST_SHOWN)}:")
    for one in failed[:_MOST_SHOWN]:
        say(f"  {one.target}: {one.error}")
