"""Decides what becomes of each thing that earlier syncs of a folder have placed. It touches no disk."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from jobs.actions.organize_manifest import Entry
from jobs.actions.organize_originals import Original
from jobs.actions.organize_tree import stamp
from jobs.intake.pool import REST
from jobs.store.forget import FORGOTTEN
from jobs.store.states import State

Key = tuple[str, str]  # a file and a member


@dataclass
class Plan:
    wanted: dict[str, Key] = field(default_factory=dict)  # by target
    kept: list[Entry] = field(default_factory=list)  # nothing is known against them
    removed: list[Entry] = field(default_factory=list)
    moving: dict[str, Entry] = field(default_factory=dict)  # by the target that they go to


def key_of(original: Original) -> Key:
    return original.row.file, original.row.member


def plan_sync(entries: Iterable[Entry], files: Sequence[Sequence[Original]], names: Mapping[str, str]) -> Plan:
    plan, own = Plan(), {entry.target: entry for entry in entries}
    seen = {key_of(one): one for originals in files for one in originals}
    by_file = {originals[0].row.file: originals[0] for originals in files}
    lacking: dict[Key, list[str]] = defaultdict(list)
    for key, original in seen.items():
        for label in original.labels:
            target = f"{names[label]}/{original.place}"
            if plan.wanted.setdefault(target, key) == key and not (target in own and _key(own[target]) == key):
                lacking[key].append(target)
    for target, entry in own.items():
        key = _key(entry)
        if plan.wanted.get(target) == key:
            continue
        if target in plan.wanted:
            plan.removed.append(entry)
        elif lacking[key]:
            plan.moving[lacking[key].pop(0)] = entry
        elif _awaits_label(seen[key]) if key in seen else _may_be_unseen(entry, seen, by_file.get(entry.file)):
            plan.kept.append(entry)
        else:
            plan.removed.append(entry)
    return plan


def _key(entry: Entry) -> Key:
    return entry.file, entry.member


def _awaits_label(original: Original) -> bool:
    return not original.labels and original.row.error != FORGOTTEN


def _may_be_unseen(entry: Entry, seen: Mapping[Key, Original], holder: Original | None) -> bool:
    """It has no row, but that may be because the job did not look inside the folder or the file that holds it."""
    if entry.member and holder and holder.status and stamp(holder.status) == entry.original_stamp:
        return _awaits_label(holder)
    above = [(folder, "") for folder in _above(entry.file)]
    if entry.member:
        above += [(entry.file, member) for member in ("", REST, *_above(entry.member))]
    return any(key in seen and seen[key].row.state == State.FAILED and not seen[key].row.text_digest for key in above)


def _above(path: str) -> list[str]:
    return [path[:end] for end, character in enumerate(path) if character == "/" and end]
