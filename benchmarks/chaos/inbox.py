"""A folder that changes from night to night, is read with `--new-only`, and is sorted with `organize --sync`."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from jobs.organize.tree import SET_ASIDE
from tests.support.site import Site


class Inbox:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance = site, chance
        self.path, self._sorted = site.root / "inbox", site.root / "sorted"
        self.path.mkdir()
        self.is_submitted = True  # whether an acknowledged night has seen the folder as it is
        self._rows_due: Counter[str] = Counter()  # by path, over all nights
        self._texts: set[str] = set()
        self._copied: set[str] = set()

    def change(self) -> None:
        """Add, rewrite, remove and rename files. After a killed submit nothing changes, so the rows due are known."""
        if not self.is_submitted:
            return
        self.is_submitted = False
        if old := sorted(self.path.glob("note-*")):
            removed, renamed, *rewritten = self._chance.sample(old, 5)
            removed.unlink()
            self._rows_due[renamed.rename(self.path / f"renamed-{renamed.name}").name] += 1
            for file in rewritten:
                self._write(file)
        for _ in range(12):
            self._write(self.path / f"note-{len(self._texts)}.txt")

    def sync_arguments(self, job_id: int) -> tuple[object, ...]:
        """Return the command, and note what the syncs before it have copied, as none of that may be destroyed."""
        self._copied |= self._texts & set(_contents(self._sorted).values())
        return ("organize", job_id, self._sorted, "--sync", "--copy")

    def audit(self, job_id: int, paths_of_rows: Iterable[str]) -> Iterator[tuple[str, object]]:
        yield from compare("row of a night", self._rows_due, paths_of_rows)
        listing = self._site("results", job_id, "--present", "--format", "jsonl").stdout
        present, files = [json.loads(line) for line in listing.splitlines()], _contents(self.path)
        yield from compare("present file", list(files), [row["path"] for row in present])
        self._site(*self.sync_arguments(job_id), code=None)
        copies = _contents(self._sorted)
        yield from (("lost", f"last copy of {text}") for text in self._copied - set(copies.values()))
        failed = {row["path"] for row in present if row["state"] == "failed"}  # A sync leaves these as they were.
        due = [(f"{row['label']}/{row['path']}", files.get(row["path"])) for row in present if row["label"]]
        placed = [
            (name, text)
            for name, text in copies.items()
            if not name.startswith((SET_ASIDE, ".nightmill-manifest")) and Path(name).name not in failed
        ]
        yield from compare("sorted copy", due, placed)

    def _write(self, file: Path) -> None:
        text = f"Text {len(self._texts)} of the inbox. " + "The pump runs all night. " * 8
        file.write_text(text)
        self._texts.add(text)
        self._rows_due[file.name] += 1


def compare(what: str, due: Iterable[object], found: Iterable[object]) -> Iterator[tuple[str, object]]:
    wanted, present = Counter(due), Counter(found)
    yield from (("lost", f"{what} {item}") for item in (wanted - present).elements())
    yield from (("doubled", f"{what} {item}") for item in (present - wanted).elements())


def _contents(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}
