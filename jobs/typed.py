"""Tidying and checking text and numbers as people type them."""

import re
import unicodedata

from jobs.errors import UsageError


def tidy(text: str) -> str:
    """Return the text in NFC form, with single spaces between its words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def check_text(text: str, what: str, most_characters: int) -> None:
    if len(text) > most_characters:
        raise UsageError(f"{what} {text[:30]!r}… is over {most_characters:,} characters long.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise UsageError(f"{what} {text[:100]!r} has control characters or is not UTF-8.")


def parse_share(given: float | str, option: str, lowest: float) -> float:
    """Parse a share such as 0.8, "0,8" or "80%". `option` is a placeholder for the error, such as "{agreement}"."""
    share = None
    if not isinstance(given, str):
        share = round(float(given), 15)
    elif match := re.fullmatch(r"\s*(\d{0,3}[.,]?\d{1,17})\s*(%?)\s*", given, re.ASCII):
        share = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    if share is None or not lowest <= share <= 1:
        raise UsageError.naming(option + " must be from {} to 1, such as 0.8 or 80%, not {!r}.", lowest, given)
    return share


def as_fraction(number: str) -> str:
    """Add a zero to a program's 1.125, which as a person's words could also be read as over a thousand."""
    return f"{number}0" if re.search(r"\.\d{3}\Z", number) else number
