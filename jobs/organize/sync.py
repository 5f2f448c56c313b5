"""Sorts a job's files into a folder for each label, as links or copies.

Plain `organize` only adds. A sync also moves, refreshes and removes, but only what the manifest lists. It takes no
missing row as proof that an original has gone, and it sets a last copy aside rather than destroy it.
"""

import filecmp
import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from jobs.intake.walk import printable
from jobs.organize.manifest import Entry, Manifest, open_manifest
from jobs.organize.originals import Inventory, Key, Original
from jobs.organize.tree import LINK, TAKEN, Obstacle, Tree, folder_names, reason, stamp


class PlacementState(StrEnum):
    NEW = "new"
    PRESENT = "present"  # the same link or content is there already
    PACKED = "packed"  # inside an archive or a mail
    FAILED = "failed"
    MOVED = "moved"
    REFRESHED = "refreshed"
    REMOVED = "removed"
    EDITED = "edited"  # by a person, so it is left alone
    KEPT = "kept"  # it has no label now, but its original may still exist


@dataclass(frozen=True)
class Placement:
    """One item of `organize --json`. Its places are relative to the destination."""

    path: str
    label: str
    target: str
    state: PlacementState
    error: str | None = None
    changed: bool = False  # since the job read it
    moved_from: str | None = None
    set_aside: str | None = None  # where the copy that was at the target is now


@dataclass(frozen=True)
class OrganizeOptions:
    copy: bool = False
    sync: bool = False
    unpack: bool = False
    dry_run: bool = False


def organize(inventory: Inventory, destination: Path, options: OrganizeOptions) -> Iterator[Placement]:
    """Place the inventory's files in the destination. What other submitted folders have placed there stays."""
    tree = Tree(destination, options.dry_run)
    with open_manifest(tree) as manifest:
        yield from _Organizer(inventory, tree, manifest, options).run()


class _Organizer:
    def __init__(self, inventory: Inventory, tree: Tree, manifest: Manifest, options: OrganizeOptions) -> None:
        self._inventory, self._tree, self._manifest, self._options = inventory, tree, manifest, options
        self._entries, self._folders = manifest.entries, folder_names(inventory.labels)
        self._wanted: dict[str, Key] = {}  # by target
        for original in inventory.originals.values():
            for label in original.labels:
                self._wanted.setdefault(self._target(original, label), original.key)
        self._moving: dict[str, Entry] = {}  # by the target that they move to
        self._set_aside: dict[str, str] = {}  # by the target that they left

    def run(self) -> Iterator[Placement]:
        if self._options.sync:
            yield from self._clear_unwanted()
            self._manifest.prune_folders()  # a file may need the place of an emptied folder
        for original in self._inventory.labelled(self._needs_unpacking):
            for label in original.labels:
                yield from self._place(original, label)
        if self._options.sync:
            self._manifest.prune_folders()

    def _clear_unwanted(self) -> Iterator[Placement]:
        """Keep, remove or plan to move each entry that no row wants at its present target."""
        unfilled: dict[Key, list[str]] = defaultdict(list)
        for target, key in self._wanted.items():
            if not self._entry_at(target, key):
                unfilled[key].append(target)
        ours = [entry for entry in self._entries.values() if entry.source == self._inventory.source]
        unwanted = [entry for entry in ours if self._wanted.get(entry.target) != entry.key]
        obsolete = self._inventory.obsolete(unwanted)
        for entry in unwanted:
            if entry.target not in self._wanted and unfilled[entry.key]:
                self._moving[unfilled[entry.key].pop(0)] = entry
            elif entry.target in self._wanted or entry in obsolete:
                yield self._remove(entry)
            else:
                yield self._report(entry, PlacementState.KEPT)

    def _place(self, original: Original, label: str) -> Iterator[Placement]:
        target, error = self._target(original, label), None
        previous = self._moving.get(target)  # the same document under a label that it has lost
        try:
            state = self._fill(original, label, previous)
        except (Obstacle, OSError) as obstacle:
            state, error = PlacementState.FAILED, reason(obstacle)
        moved_from = printable(previous.target) if previous and state is PlacementState.MOVED else None
        aside = self._set_aside.pop(target, None)
        yield Placement(original.row.path, label, printable(target), state, error, original.changed, moved_from, aside)
        if previous and state is not PlacementState.FAILED and previous.target in self._entries:
            yield self._remove(previous)

    def _fill(self, original: Original, label: str, previous: Entry | None) -> PlacementState:
        row, target = original.row, self._target(original, label)
        if self._wanted[target] != original.key:
            raise Obstacle(TAKEN)
        occupant, entry = self._tree.status(target), self._entry_at(target, original.key)
        current = {"source": self._inventory.source, "label": label, "document_id": str(row.id)}
        if occupant and entry and self._options.sync:
            if entry.own_stamp != stamp(occupant) and self._tree.proof(target) != entry.proof:
                return PlacementState.EDITED
            self._entries[target] = replace(entry, own_stamp=stamp(occupant), **current)
            return PlacementState.REFRESHED if self._refresh(original, target, occupant) else PlacementState.PRESENT
        if not occupant and previous and self._tree.proof(previous.target) == previous.proof:
            with self._manifest.recording(replace(previous, target=target, own_stamp="", **current)):
                self._tree.move(previous.target, target)
            self._refresh(original, target, self._tree.status(previous.target if self._tree.dry_run else target))
            del self._entries[previous.target]
            return PlacementState.MOVED
        if original.is_packed and not (self._options.unpack and original.error):
            return PlacementState.PACKED
        original_stamp, wants_copy = stamp(original.require()), self._options.copy or bool(row.member)
        if occupant:
            self._check_equivalent(original, target, wants_copy and stat.S_ISLNK(occupant.st_mode))
            return PlacementState.PRESENT  # it may be a person's file, so the manifest does not list it
        link = LINK + str(original.file)
        entry = Entry(target, row.file, row.member, row.path, link, original_stamp, **current)
        if wants_copy:
            self._copy(original, entry, None)
        else:
            with self._manifest.recording(entry):
                self._tree.link(target, original.file)
        return PlacementState.NEW

    def _check_equivalent(self, original: Original, target: str, is_unwanted_link: bool) -> None:
        """Raise Obstacle unless the file at the target has the original's content."""
        if is_unwanted_link:
            raise Obstacle("A link is in its place. Copy to another folder.")
        occupant = self._tree.root / target
        if original.data is None:
            is_same = occupant.is_file() and filecmp.cmp(original.file, occupant, shallow=False)
        else:
            is_same = self._tree.proof(target) == original.content_digest()
        if is_same:
            return
        if target in self._entries and self._entries[target].source != self._inventory.source:
            raise Obstacle(f"A file from {self._entries[target].source} is in its place. Rename one of the two.")
        raise Obstacle(TAKEN)

    def _refresh(self, original: Original, target: str, occupant: os.stat_result | None) -> bool:
        """Copy the original again if it has changed, and return whether it had. An unreachable one changes nothing."""
        entry = self._entries[target]
        if original.is_packed and original.status and original.error:
            raise Obstacle(original.error)
        if original.is_packed or not original.status or not occupant or (entry.is_link and not self._options.copy):
            return False
        original_stamp = stamp(original.status)
        if not entry.is_link and (entry.original_stamp == original_stamp or entry.proof == original.content_digest()):
            self._entries[target] = replace(entry, original_stamp=original_stamp)
            return False
        if self._tree.proof(target) != entry.proof:  # a stamp is too weak a reason to overwrite
            raise Obstacle("It has been edited.")
        self._copy(original, entry, occupant)
        return True

    def _copy(self, original: Original, entry: Entry, occupant: os.stat_result | None) -> None:
        """Copy the original to the entry's target. An occupant must be the file that the entry describes."""
        target, status = entry.target, original.require()
        is_last_copy = occupant is not None and self._inventory.is_last_copy(entry, occupant)
        with original.open() as content, self._tree.draft(target, content, status, occupant) as (draft, digest):
            copied = replace(entry, proof=digest, original_stamp=stamp(status), own_stamp="")
            with self._manifest.recording(copied):
                if is_last_copy:
                    self._set_aside[target] = self._tree.set_aside(target)
                self._tree.move(draft, target, occupant)
        written = self._tree.status(target)
        if written:
            self._entries[target] = replace(copied, own_stamp=stamp(written))

    def _remove(self, entry: Entry) -> Placement:
        try:
            occupant = self._tree.status(entry.target)
            if not occupant or self._tree.proof(entry.target) != entry.proof:
                return self._report(entry, PlacementState.EDITED)
            if self._inventory.is_last_copy(entry, occupant):
                self._set_aside[entry.target] = self._tree.set_aside(entry.target)
            else:
                self._tree.remove(entry.target, occupant)
        except (Obstacle, OSError) as obstacle:
            return self._report(entry, PlacementState.FAILED, f"It cannot be removed. {reason(obstacle)}")
        del self._entries[entry.target]
        return self._report(entry, PlacementState.REMOVED)

    def _report(self, entry: Entry, state: PlacementState, error: str | None = None) -> Placement:
        aside = self._set_aside.pop(entry.target, None)
        return Placement(entry.path, entry.label, printable(entry.target), state, error, set_aside=aside)

    def _needs_unpacking(self, original: Original) -> bool:
        entries = [self._entry_at(self._target(original, label), original.key) for label in original.labels]
        is_current = all(entry and entry.original_stamp == stamp(original.require()) for entry in entries)
        return self._options.unpack and not (self._options.sync and is_current)

    def _entry_at(self, target: str, key: Key) -> Entry | None:
        """Return the document's entry, whichever source made it: a file may be submitted by folder and by name."""
        entry = self._entries.get(target)
        return entry if entry and entry.key == key else None

    def _target(self, original: Original, label: str) -> str:
        return f"{self._folders[label]}/{original.place}"
