"""Options, text and numbers as people type them."""

import re
import unicodedata
from dataclasses import dataclass

from jobs.errors import UsageError


@dataclass(frozen=True)
class Flag:
    """In a field's annotation, it makes the field an option of the command line."""

    help: str
    metavar: str | None = None


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def check_text(text: str, what: str, most_characters: int) -> None:
    if len(text) > most_characters:
        raise UsageError(f"{what} {text[:30]!r}… is over {most_characters:,} characters long.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise UsageError(f"{what} {text[:100]!r} has control characters or is not UTF-8.")


def parse_share(typed: str, option: str, lowest: float) -> float:
    if number := re.fullmatch(r"\s*(\d{0,3}[.,]?\d{1,17})\s*(%?)\s*", typed, re.ASCII):
        value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if lowest <= value <= 1:
            return value
    raise UsageError(f"{option} must be from {lowest} to 1, such as 0.8 or 80%, not {typed!r}.")
