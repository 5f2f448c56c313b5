"""Documents that a program hands over, and that lie in no folder: texts in memory, and uploads."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobs.errors import UsageError
from jobs.intake.normalize import normalize
from jobs.intake.walk import FoundFile
from jobs.typed import check_text

# Paths for rows, from names that a file or a caller chose.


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


@dataclass(frozen=True)
class Handed:
    noun: str
    #: Made up, and never opened. It is their own, so that they are no night of another job's, and `forget` can name it.
    folder: Path
    files: list[FoundFile]


def handed_texts(by_name: Mapping[str, str]) -> Handed:
    """Each is read as a text file is, whatever its name ends in. Names are kept, as the caller will look them up."""
    for name in by_name:
        if not name.strip():
            raise UsageError("The name of a text is empty.")
        check_text(name, "The name", MAX_NAME_CHARACTERS)
    return _handed("texts", ((name, partial(_encoded, text)) for name, text in by_name.items()), ".txt")


def handed_uploads(files: Iterable[tuple[str, Callable[[], bytes]]]) -> Handed:
    """Each is loaded when its turn comes, and is named as a file in an archive is."""
    names = Names()
    return _handed("uploads", ((names.path_for(name), load) for name, load in files))


def _handed(noun: str, files: Iterable[tuple[str, Callable[[], bytes]]], suffix: str = "") -> Handed:
    folder = Path(f"/@{noun}", secrets.token_hex(8))
    return Handed(noun, folder, [FoundFile(f"{folder}/{path}", path, load=load, suffix=suffix) for path, load in files])


def _encoded(text: str) -> bytes:
    """Half of a surrogate pair is marked as a bad byte of a file is, so that the row's note tells of it."""
    return re.sub(r"[\ud800-\udfff]", "\ufffd", text).encode()
