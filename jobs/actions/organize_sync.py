"""Keeps a sorted tree true to a folder's present state, and touches only what the manifest proves to be its own."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row

from jobs.actions.organize import Fate, Manner, Placement, check_stands_for, folders_for
from jobs.actions.organize_manifest import Entry, Manifest, open_manifest
from jobs.actions.organize_originals import Original, find_originals, rows_to_sort, with_contents
from jobs.actions.organize_plan import key_of, plan_sync
from jobs.actions.organize_tree import LINK, TAKEN, Obstacle, Tree, reason, stamp
from jobs.errors import NightmillError
from jobs.intake.walk import printable
from jobs.store.nights import newest, seen_by
from jobs.store.queries import job_row


@dataclass(frozen=True)
class Synced(Placement):
    moved_from: str | None = None


def present_rows(connection: Connection, job_id: int) -> Sequence[Row[Any]]:
    if job_row(connection, job_id).is_sample:
        raise NightmillError(f"Job {job_id} read only a sample of its folder. Sync with a job from `submit` or `run`.")
    job_id = newest(connection, job_id)
    return rows_to_sort(connection, job_id, seen_by(job_id))


def sync(
    rows: Sequence[Row[Any]], labels: Sequence[str], source: str, destination: Path, manner: Manner
) -> Iterator[Synced]:
    """`rows` are all that `source` has now. What other sources have placed in the destination stays."""
    tree = Tree(destination, manner.dry_run)
    with open_manifest(tree) as manifest:
        yield from _Sync(tree, manifest, source, folders_for(labels, rows), find_originals(rows), manner).run()


class _Sync:
    def __init__(
        self,
        tree: Tree,
        manifest: Manifest,
        source: str,
        names: Mapping[str, str],
        files: Sequence[Sequence[Original]],
        manner: Manner,
    ) -> None:
        self._tree, self._manifest, self._entries = tree, manifest, manifest.entries
        self._source, self._names, self._files, self._manner = source, names, files, manner
        self._plan = plan_sync((one for one in self._entries.values() if one.source == source), files, names)
        # Before a folder's first sync, a plain `organize` may have put files under labels that have changed since.
        is_first = source not in manifest.synced
        self._earlier_labels = [label for label in names if is_first and os.path.lexists(tree.root / names[label])]

    def run(self) -> Iterator[Synced]:
        for entry in self._plan.removed:  # first, as their places may be wanted
            yield from self._remove(entry)
        self._prune()
        yield from (_told(entry, Fate.KEPT) for entry in self._plan.kept if self._is_there(entry.target))
        for original in with_contents(self._files, self._needs_unpacking):
            strays = self._adopt_strays(original)
            for label in original.labels:
                target = self._target(original, label)
                old = self._plan.moving.get(target) if self._plan.wanted[target] == key_of(original) else None
                yield from self._place(original, label, old or (strays.pop() if strays else None))
            for stray in strays:
                yield from self._remove(stray)
        self._prune()
        self._manifest.synced.add(self._source)

    def _place(self, original: Original, label: str, old: Entry | None) -> Iterator[Synced]:
        """`old` is the same document under a label that it no longer has. It goes once the new place is filled."""
        target, error = self._target(original, label), None
        try:
            fate = self._settle(original, label, old)
        except (Obstacle, OSError) as obstacle:
            fate, error = Fate.FAILED, reason(obstacle)
        moved_from = printable(old.target) if old and fate is Fate.MOVED else None
        yield Synced(original.row.path, label, printable(target), fate, error, original.changed, moved_from)
        if old and fate is not Fate.FAILED and old.target in self._entries:
            yield from self._remove(old)

    def _settle(self, original: Original, label: str, old: Entry | None) -> Fate:
        target = self._target(original, label)
        if self._plan.wanted[target] != key_of(original):
            raise Obstacle(TAKEN)
        there, entry = self._tree.look(target), self._entry_for(original, target)
        if there and entry:
            if not self._is_intact(entry, there):
                return Fate.EDITED
            self._entries[target] = entry = replace(entry, source=self._source, label=label, own_stamp=stamp(there))
            return Fate.REFRESHED if self._refresh(original, entry, there) else Fate.PRESENT
        if not there and old and self._move(original, label, old):
            return Fate.MOVED
        if original.is_packed and not (self._manner.unpack and original.error):
            return Fate.PACKED
        status = original.require()
        if there:
            if not (entry := self._adopt(original, label)):
                self._check_does_as_well(original, target, there)
            return Fate.REFRESHED if entry and self._refresh(original, entry, there) else Fate.PRESENT
        entry = self._new_entry(original, label, LINK + str(original.source))
        if self._manner.copy or original.row.member:
            self._copy(original, entry, status, None)
        else:
            self._manifest.announce(entry)
            self._tree.link(target, original.source)
            self._entries[target] = entry
        return Fate.NEW

    def _check_does_as_well(self, original: Original, target: str, there: os.stat_result) -> None:
        try:
            check_stands_for(self._tree, target, there, original, self._manner.copy or bool(original.row.member))
        except Obstacle:
            if (other := self._entries.get(target)) and other.source != self._source:
                raise Obstacle(f"A file from {other.source} is in its place. Rename one of the two.") from None
            raise

    def _move(self, original: Original, label: str, old: Entry) -> bool:
        if not self._is_there(old.target) or self._tree.proof(old.target) != old.proof:
            return False
        entry = replace(old, target=self._target(original, label), label=label, own_stamp="")
        self._manifest.announce(entry)
        self._tree.move(old.target, entry.target)
        self._entries[entry.target] = entry
        del self._entries[old.target]
        if there := self._tree.look(entry.target):
            self._refresh(original, entry, there)
        return True

    def _refresh(self, original: Original, entry: Entry, there: os.stat_result) -> bool:
        """Whether it was copied anew. While the original cannot be had, what is there stays."""
        if original.is_packed and original.status and original.error:
            raise Obstacle(original.error)
        if original.is_packed or not original.status:
            return False
        if entry.proof.startswith(LINK):
            if not self._manner.copy:
                return False
        elif entry.original_stamp == stamp(original.status) or entry.proof == original.proof():
            self._entries[entry.target] = replace(entry, original_stamp=stamp(original.status))
            return False
        if self._tree.proof(entry.target) != entry.proof:  # a stamp is not enough to overwrite on
            raise Obstacle("It has been edited.")
        self._copy(original, entry, original.status, there)
        return True

    def _copy(self, original: Original, entry: Entry, like: os.stat_result, there: os.stat_result | None) -> None:
        def announce(proof: str) -> None:
            nonlocal entry
            entry = replace(entry, proof=proof, original_stamp=stamp(like), own_stamp="")
            self._manifest.announce(entry)

        with original.open() as content:
            self._tree.copy(entry.target, content, like, there, announce)
        made = self._tree.look(entry.target)
        self._entries[entry.target] = replace(entry, own_stamp=stamp(made) if made else "")

    def _remove(self, entry: Entry) -> Iterator[Synced]:
        try:
            if self._is_there(entry.target) and (there := self._tree.look(entry.target)):
                if self._tree.proof(entry.target) != entry.proof:
                    yield _told(entry, Fate.EDITED)
                    return
                self._tree.remove(entry.target, there)
                yield _told(entry, Fate.REMOVED)
            del self._entries[entry.target]
        except (Obstacle, OSError) as obstacle:
            yield _told(entry, Fate.FAILED, f"It cannot be removed. {reason(obstacle)}")

    def _prune(self) -> None:
        deepest_first = sorted(self._manifest.folders, reverse=True)
        self._manifest.folders -= {folder for folder in deepest_first if self._tree.prune(folder)}

    def _adopt_strays(self, original: Original) -> list[Entry]:
        strays = []
        for label in self._earlier_labels:
            if self._target(original, label) not in self._plan.wanted:
                with suppress(Obstacle, OSError):
                    strays.append(self._adopt(original, label))
        return [entry for entry in strays if entry]

    def _adopt(self, original: Original, label: str) -> Entry | None:
        """If it is just what a plain `organize` makes: a link by the same path, or the same bytes and time."""
        target, status = self._target(original, label), original.status
        if target in self._entries or original.is_packed or not status or not (there := self._tree.look(target)):
            return None
        if stat.S_ISLNK(there.st_mode):
            proof = None if original.row.member else LINK + str(original.source)
        else:
            proof = original.proof() if there.st_mtime_ns == status.st_mtime_ns else None
        if not proof or os.path.samestat(there, status) or self._tree.proof(target) != proof:
            return None
        entry = self._entries[target] = self._new_entry(original, label, proof)
        self._manifest.announce(entry)
        return entry

    def _needs_unpacking(self, original: Original) -> bool:
        def is_up_to_date(target: str) -> bool:
            entry = self._entry_for(original, target)
            current = original.status and stamp(original.status)
            return entry is not None and entry.original_stamp == current and self._is_there(target)

        return self._manner.unpack and not all(is_up_to_date(self._target(original, one)) for one in original.labels)

    def _is_intact(self, entry: Entry, there: os.stat_result) -> bool:
        return entry.own_stamp == stamp(there) or self._tree.proof(entry.target) == entry.proof

    def _is_there(self, target: str) -> bool:
        """What lies behind a link that has taken its folder's place is not."""
        try:
            return self._tree.look(target) is not None
        except Obstacle:
            return False
        except OSError:
            return True  # for all that is known

    def _entry_for(self, original: Original, target: str) -> Entry | None:
        """Whichever source has made it: a file may be submitted with its folder, and by name."""
        entry = self._entries.get(target)
        return entry if entry and (entry.file, entry.member) == key_of(original) else None

    def _new_entry(self, original: Original, label: str, proof: str) -> Entry:
        row, target = original.row, self._target(original, label)
        return Entry(target, self._source, row.file, row.member, row.path, label, proof, stamp(original.require()))

    def _target(self, original: Original, label: str) -> str:
        return f"{self._names[label]}/{original.place}"


def _told(entry: Entry, fate: Fate, error: str | None = None) -> Synced:
    return Synced(entry.path, entry.label, printable(entry.target), fate, error)
