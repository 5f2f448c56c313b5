"""Writes a new labels file for a person to edit. It never takes the place of any file."""

import json
import os
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from jobs.errors import UsageError
from jobs.files import replacing, try_writing

DEFAULT_FILE = Path("labels.toml")
_HEADING = """\
# Labels from `nightmill suggest`, for --labels-file. Each line is: "name" = "description".
# Rename, join, split or delete them as you see fit.
"""


def check_new_file(file: Path | None) -> None:
    """Refuse before the work a file that could not be written after it. None stands for the default."""
    folder = (file or DEFAULT_FILE).absolute().parent
    if file and (file.suffix.lower() != ".toml" or not folder.is_dir()):
        raise UsageError.naming("{output} needs a name that ends in .toml, in a folder that exists, not {}.", file)
    if file and os.path.lexists(file):
        raise UsageError.naming("{output} would overwrite {}. Name another file, or remove that one.", file)
    if error := try_writing(folder):
        raise UsageError.naming("Cannot write in {}: {}. Name a file elsewhere with {output}.", folder, error.strerror)


def labels_as_toml(labels: Iterable[tuple[str, str, str]]) -> str:
    """Return the file's text, from each label's name, description and comment."""
    entries = (f"\n# {_printable(comment)}\n{_quoted(name)} = {_quoted(text)}\n" for name, text, comment in labels)
    return _HEADING + "".join(entries)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _quoted(text: str) -> str:
    """Quote as TOML does, which for printable text is as JSON does."""
    return json.dumps(_printable(text), ensure_ascii=False)


def write_new_file(file: Path, text: str) -> Path:
    """Write a private file, and return its path. If the name is taken, it gets a number, as in labels-2.toml."""
    numbered = (file.with_stem(f"{file.stem}-{number}") for number in count(2))
    claimed = next(filter(_claim, chain([file], numbered)))
    try:
        with replacing(claimed) as out:
            out.write(text)
    except BaseException:
        claimed.unlink(missing_ok=True)
        raise
    return claimed


def _claim(file: Path) -> bool:
    try:
        file.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    return True
