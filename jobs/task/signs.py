"""The signs that keep sums apart when their currency has no code, such as `kr` or `peso`."""

import re
import unicodedata

from jobs.task.question import Values

# Words that several countries use for their money.
_SHARED_NAME = re.compile(
    r"(?<![^\W\d])(?:(?:kr|rs|fr)\b|dollar|peso|franc|kron|rupee|pound|dinar|dirham|riy?al|shilling)"
)


def sign_in(text: str) -> str | None:
    """Return the text's currency sign, or the stem of its word for money, in the one form that is compared."""
    if sign := next((each for each in text if unicodedata.category(each) == "Sc"), None):
        return unicodedata.normalize("NFKC", sign).lower()
    word = _SHARED_NAME.search(text.lower())
    return word[0] if word else None


def sign_of(found: Values) -> str | None:
    """Return the sign of a sum that has no currency. A corrected sum has it under `sign`, as it may have no text."""
    return None if found.get("currency") else found.get("sign") or sign_in(found.get("text") or "")


def currency_or_sign(found: Values) -> str | None:
    return found.get("currency") or sign_of(found)
