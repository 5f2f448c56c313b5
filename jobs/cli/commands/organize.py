"""`nightmill organize`."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.options import open_job
from jobs.cli.terminal import say, show, show_json
from jobs.errors import UsageError
from jobs.organize.originals import Inventory
from jobs.organize.sync import OrganizeOptions, Placement, PlacementState
from jobs.organize.sync import organize as place_all
from jobs.organize.tree import SET_ASIDE
from jobs.units import counted

_MAX_SHOWN = 10
_VERBS = {
    PlacementState.NEW: ("make", "made"),
    PlacementState.MOVED: ("move", "moved"),
    PlacementState.REFRESHED: ("refresh", "refreshed"),
    PlacementState.REMOVED: ("remove", "removed"),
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
    from jobs.cli.progress import Bar

    _check_destination(destination)
    database, job_id = open_job(job)
    with database.read() as connection:
        inventory = Inventory(connection, job_id, sync)
    chosen, originals = OrganizeOptions(copy, sync, unpack, dry_run), inventory.originals.values()
    placements, total = [], sum(len(original.labels) for original in originals)
    with Bar() as bar:
        for placement in place_all(inventory, destination, chosen):
            placements.append(placement)
            bar.show("Sorting files", len(placements), max(total, len(placements)))
    if json:
        show_json(placements)
    elif dry_run:
        for placement in placements:
            if placement.state in _VERBS:
                show(_planned_line(placement, destination, sync))
    say(_summary(placements, destination, chosen))
    if set_aside := [placement.set_aside for placement in placements if placement.set_aside]:
        verb, files = "Would set" if dry_run else "Set", counted(len(set_aside), "file")
        say(f"{verb} aside the last copy of {files} in {destination / SET_ASIDE}, such as {min(set_aside)}.")
    _say_exceptions(placements, {original.row.path for original in originals if not original.labels}, unpack)
    if str(destination.resolve()) in (inventory.source, *inventory.source.split(", ")):
        say("DEST is the submitted folder itself, so a later submit will read these too. Use a folder inside it.")
    raise Exit(1 if any(placement.state is PlacementState.FAILED for placement in placements) else 0)


def _check_destination(destination: Path) -> None:
    nearest = next(path for path in (destination, *destination.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"DEST cannot be used, as {nearest} is not a folder that you can write in.")


def _planned_line(placement: Placement, destination: Path, sync: bool) -> str:
    verb = f"{_VERBS[placement.state][0]:<7}  " if sync else ""
    origin = f"{destination / placement.moved_from} -> " if placement.moved_from else ""
    return f"{verb}{origin}{destination / placement.target}"


def _summary(placements: Sequence[Placement], destination: Path, chosen: OrganizeOptions) -> str:
    counts = Counter(placement.state for placement in placements)
    actions = [f"{verbs[0 if chosen.dry_run else 1]} {counts[state]:,}" for state, verbs in _VERBS.items()]
    if chosen.sync:
        done = f"{', '.join(actions[:-1])} and {actions[-1]}"
    else:
        nouns = ("copy", "copies") if chosen.copy else ("file", "files") if chosen.unpack else ("link", "links")
        done = f"{actions[0]} {nouns[0 if counts[PlacementState.NEW] == 1 else 1]}"
    present = f", beside {counts[PlacementState.PRESENT]:,} there already" if counts[PlacementState.PRESENT] else ""
    return f"{f'Would {done}' if chosen.dry_run else done.capitalize()} in {destination}{present}."


def _say_exceptions(placements: Sequence[Placement], unlabelled: set[str], unpack: bool) -> None:
    kept = {item.path for item in placements if item.state is PlacementState.KEPT}
    if kept:
        say(f"Kept the place of {counted(len(kept), 'file')} with no label now, such as {min(kept)}.")
    if left_out := unlabelled - kept:
        say(f"Left out {counted(len(left_out), 'file')} with no label.")
    if packed := {item.path for item in placements if item.state is PlacementState.PACKED}:
        remedy = "They are no files of their own." if unpack else "--unpack places them."
        say(f"Left out {counted(len(packed), 'file')} inside archives or mail, such as {min(packed)}. {remedy}")
    if edited := {item.target for item in placements if item.state is PlacementState.EDITED}:
        say(f"Left alone {counted(len(edited), 'file')} that someone has edited, such as {min(edited)}.")
    if changed := {item.path for item in placements if item.changed}:
        say(f"{counted(len(changed), 'file')} changed after being labelled, such as {min(changed)}.")
    if failed := [item for item in placements if item.state is PlacementState.FAILED]:
        hint = "; --json lists all" if len(failed) > _MAX_SHOWN else ""
        say(f"Cannot place {counted(len(failed), 'file')}{hint}:")
    for item in failed[:_MAX_SHOWN]:
        say(f"  {item.target}: {item.error}")
