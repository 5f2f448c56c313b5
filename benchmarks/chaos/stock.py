"""Jobs of every kind, and a record of what each should hold, kept outside Nightmill."""

import random
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from tests.support import sample_files, topics
from tests.support.site import Site

_BOTH = ("--summarize", "--labels", "a,b")
OPTIONS = {
    "short": _BOTH,
    "long": _BOTH,
    "scans": (*_BOTH, "--ocr"),
    "fast": ("--labels", ",".join(topics.LABELS), "--fast"),
    "fields": ("--field", "total:money", "--field", "due:date"),
}
PAGES = ("The boiler was inspected.", "The pump needs new seals.", "The invoice is due in May.")


@dataclass(frozen=True)
class Folder:
    path: Path
    kind: str
    names: frozenset[str]

    def submit_arguments(self) -> tuple[object, ...]:
        return ("submit", self.path, *OPTIONS[self.kind], "--no-cache")


class Stock:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance, self._kinds = site, chance, cycle(OPTIONS)
        self.folders: dict[str, Folder] = {}  # by a job's `source`
        self.kept: dict[int, Folder] = {}  # the jobs whose submit succeeded, and that no `delete` has named
        self.deleted: set[int] = set()

    def new_folder(self) -> Folder:
        kind, name = next(self._kinds), f"folder-{len(self.folders)}"
        files = self._files(kind, name)
        path = self._site.folder(files, name)
        self.folders[str(path)] = Folder(path, kind, frozenset(files))
        return self.folders[str(path)]

    def submit(self, folder: Folder, *options: object) -> int:
        job_id = int(self._site(*folder.submit_arguments(), *options).stdout)
        self.kept[job_id] = folder
        return job_id

    def _files(self, kind: str, name: str) -> dict[str, str | bytes]:
        if kind == "scans":
            return {f"{n}.pdf": sample_files.pdf([f"Scan {n} of {name}.", *PAGES], scanned={1, 2, 3}) for n in range(6)}
        if kind == "fast":
            texts = topics.folder(150, words=30, seed=self._chance.randrange(10**9))
        elif kind == "long":
            texts = ["\n\n".join(f"Part {n}. " + "The pump ran all night. " * 5 for n in range(40))] * 8
        elif kind == "fields":
            texts = ["Of $900, $400 was paid on 2 May 2027. Please pay $500 by 3 June 2027."] * 40
        else:
            texts = ["The pump runs all night. " * 8] * 60
        return {f"{n:03}.txt": f"Note {n} of {name}. {text}" for n, text in enumerate(texts)}
