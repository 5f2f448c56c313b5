"""`--include` and `--exclude`."""

import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Patterns:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def why_left_out(self, path: str) -> str | None:
        if any(_matches(path, pattern) for pattern in self.exclude):
            return "It matches --exclude."
        if self.include and not any(_matches(path, pattern) for pattern in self.include):
            return "It does not match --include."
        return None


def _matches(path: str, pattern: str) -> bool:
    """The path or a folder above it, whatever the case. A pattern with no slash inside matches at any depth."""
    path, pattern = (unicodedata.normalize("NFC", text).casefold() for text in (path, pattern))
    names = path.split("/")
    pattern = pattern.rstrip("/")
    if "/" in pattern:
        names = ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]
        pattern = pattern.removeprefix("./").lstrip("/")
    # `**/` stands for no folder too, and a name with brackets in it for itself.
    return any(
        name == pattern or fnmatchcase(name, form) for name in names for form in {pattern, pattern.replace("**/", "")}
    )
