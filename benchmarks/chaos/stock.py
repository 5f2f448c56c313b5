"""Jobs of every kind, and a record of what each should hold, kept outside Nightmill."""

import random
import re
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from benchmarks.chaos.inbox import Inbox
from tests.support import batch_files, sample_files, topics
from tests.support.site import Site

_BOTH = ("--summarize", "--labels", "a,b")
FIRST_MODEL, SECOND_MODEL = "tiny.gguf", "second.gguf"
OPTIONS = {
    "nights": ("--labels", "a,b", "--new-only"),
    "second": (*_BOTH, "--second-opinion", f"./{SECOND_MODEL}", "--min-confidence", "1", "--no-learn"),
    "batch": ("--queue",),
    "short": _BOTH,
    "long": _BOTH,
    "scans": (*_BOTH, "--ocr"),
    "fast": ("--labels", ",".join(topics.LABELS), "--fast"),
    "fields": ("--field", "total:money", "--field", "due:date"),
}
_TURNS = ("nights", "second", "batch", "short", "long", "nights", "second", "scans", "fast", "nights", "fields")
PAGES = ("The boiler was inspected.", "The pump needs new seals.", "The invoice is due in May.")


@dataclass(frozen=True)
class Folder:
    path: Path
    kind: str
    names: frozenset[str]

    def submit_arguments(self) -> tuple[object, ...]:
        afresh = () if self.kind in ("nights", "batch") else ("--no-cache",)
        return ("batch" if self.kind == "batch" else "submit", self.path, *OPTIONS[self.kind], *afresh)


class Stock:
    def __init__(self, site: Site, chance: random.Random) -> None:
        self._site, self._chance, self._kinds = site, chance, cycle(_TURNS)
        self.inbox = Inbox(site, chance)
        self.nights = Folder(self.inbox.path, "nights", frozenset())  # The inbox knows which rows are due.
        self._folders = {"inbox": self.nights}
        self.kept: dict[int, Folder] = {}  # the jobs whose submit succeeded, and that no `delete` has named
        self.deleted: set[int] = set()

    def new_folder(self, kind: str | None = None) -> Folder:
        kind, name = kind or next(self._kinds), f"folder-{len(self._folders)}"
        if kind == "nights":
            self.inbox.change()
            return self.nights
        if kind == "batch":
            texts = {f"request-{n}": "Is the pump running? " * n for n in range(1, 21)}
            model, path = Path(FIRST_MODEL).stem, self._site.root / f"{name}.jsonl"
            path.write_bytes(batch_files.jsonl(*(batch_files.request(*pair, model=model) for pair in texts.items())))
            self._folders[name] = Folder(path, kind, frozenset(texts))
        else:
            files = self._files(kind, name)
            self._folders[name] = Folder(self._site.folder(files, name), kind, frozenset(files))
        return self._folders[name]

    def folder_of(self, source: str) -> Folder:
        return self._folders[re.findall(r"folder-\d+|inbox", source)[-1]]

    def submit(self, folder: Folder, *options: object) -> int:
        job_id = int(self._site(*folder.submit_arguments(), *options).stdout)
        self.kept[job_id] = folder
        self.inbox.is_submitted |= folder is self.nights
        return job_id

    def _files(self, kind: str, name: str) -> dict[str, str | bytes]:
        if kind == "scans":
            return {f"{n}.pdf": sample_files.pdf([f"Scan {n} of {name}.", *PAGES], scanned={1, 2, 3}) for n in range(6)}
        if kind == "fast":
            texts = topics.folder(150, words=30, seed=self._chance.randrange(10**9))
        elif kind == "long":
            texts = ["\n\n".join(f"Part {n}. " + "The pump ran all night. " * 5 for n in range(40))] * 8
        elif kind == "second":
            texts = ["The pump runs all night. " * 8] * 20 + ["The pump runs all night. " * 130]
        elif kind == "fields":
            texts = ["Of $900, $400 was paid on 2 May 2027. Please pay $500 by 3 June 2027."] * 40
        else:
            texts = ["The pump runs all night. " * 8] * 60
        return {f"{n:03}.txt": f"Note {n} of {name}. {text}" for n, text in enumerate(texts)}
