"""Paths for rows, from names that a file or a caller chose."""

from collections import Counter
from pathlib import Path

from jobs.intake.normalize import normalize

MAX_NAME_CHARACTERS = 500


class Names:
    """Such names may repeat, climb out with "..", or hold anything."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def path_for(self, name: str, parent: str = "") -> str:
        parts = (" ".join(normalize(part).split()) for part in name[-MAX_NAME_CHARACTERS:].split("/"))
        name = "/".join(part for part in parts if part not in ("", ".", "..")) or "unnamed"
        path = wanted = f"{parent}/{name}" if parent else name
        while path in self._paths:
            self._repeats[wanted] += 1
            suffix = Path(wanted).suffix
            path = f"{wanted.removesuffix(suffix)} ({self._repeats[wanted] + 1}){suffix}"
        self._paths.add(path)
        return path
