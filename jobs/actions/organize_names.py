"""Names in a sorted tree for labels and for the files inside files. Either may be anything at all."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from jobs.intake.extract import is_document

#: Ends the folder of a mail's or an archive's members, as the mail itself may lie beside it.
MEMBERS_SUFFIX = "_files"
# Also what Windows forbids, as copies go onto shared drives.
_NOT_IN_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f\u202a-\u202e\u2066-\u2069]|^\.|[. ]$')
_MOST_NAME_BYTES = 240
_MOST_SUFFIX_BYTES = 10


def folder_names(labels: Sequence[str]) -> dict[str, str]:
    """One harmless name for each label. A label that is one already keeps it."""
    plain = {label: _NOT_IN_NAMES.sub("_", _cut(label, _MOST_NAME_BYTES)) for label in labels}
    return _told_apart({label: (name, "") for label, name in plain.items()})


def member_paths(members: Iterable[str]) -> dict[str, str]:
    """One harmless relative path for each member of a file."""
    plain = {}
    for member in members:
        *folders, name = member.split("/")
        folders = [members_folder(_harmless(one)) if is_document(one) else _harmless(one) for one in folders]
        stem, suffix = _split(_harmless(name))
        plain[member] = ("/".join([*folders, stem]), suffix)
    return _told_apart(plain)


def members_folder(file_name: str) -> str:
    return _cut(file_name, _MOST_NAME_BYTES) + MEMBERS_SUFFIX


def _harmless(name: str) -> str:
    stem, suffix = _split(name)
    return _NOT_IN_NAMES.sub("_", _cut(stem, _MOST_NAME_BYTES - _MOST_SUFFIX_BYTES) + suffix) or "_"


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix.encode()) <= _MOST_SUFFIX_BYTES else (name, "")


def _cut(name: str, most_bytes: int) -> str:
    raw = name.encode(errors="surrogateescape")
    return name if len(raw) <= most_bytes else raw[:most_bytes].decode(errors="ignore")


def _told_apart(plain: dict[str, tuple[str, str]]) -> dict[str, str]:
    """Numbers the stems of those that some disk would take for one name."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    numbers: dict[str, int] = {}
    for given in sorted(plain, key=lambda given: ("".join(plain[given]) != given, given)):
        stem, suffix = plain[given]
        name = stem + suffix
        first = _key(name)
        while _key(name) in taken:
            numbers[first] = numbers.get(first, 1) + 1
            name = f"{stem} ({numbers[first]}){suffix}"
        names[given] = name
        taken.add(_key(name))
    return names


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
