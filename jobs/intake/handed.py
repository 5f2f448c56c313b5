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

MAX_NAME_CHARACTERS = 500


class Names:
    """Makes safe, distinct paths from names that an archive or a caller chose, which may repeat or contain ".."."""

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
    #: A made-up folder, unique to these documents, so that no other job is compared with them and `forget` can name it.
    folder: Path
    files: list[FoundFile]


def handed_texts(by_name: Mapping[str, str]) -> Handed:
    """Present each text as a text file, whatever its name ends in. Names are kept, as the caller looks them up."""
    for name in by_name:
        if not name.strip():
            raise UsageError("The name of a text is empty.")
        check_text(name, "The name", MAX_NAME_CHARACTERS)
    return _handed("texts", ((name, partial(_encoded, text)) for name, text in by_name.items()), ".txt")


def handed_uploads(files: Iterable[tuple[str, Callable[[], bytes]]]) -> Handed:
    """Present uploads as files that load when their turn comes, and that are named as an archive's members are."""
    names = Names()
    return _handed("uploads", ((names.path_for(name), load) for name, load in files))


def _handed(noun: str, files: Iterable[tuple[str, Callable[[], bytes]]], suffix: str = "") -> Handed:
    folder = Path(f"/@{noun}", secrets.token_hex(8))
    return Handed(noun, folder, [FoundFile(f"{folder}/{path}", path, load=load, suffix=suffix) for path, load in files])


def _encoded(text: str) -> bytes:
    """Encode the text as UTF-8. A lone surrogate becomes U+FFFD, as a file's bad byte does, and so gets a note."""
    return re.sub(r"[\ud800-\udfff]", "\ufffd", text).encode()
