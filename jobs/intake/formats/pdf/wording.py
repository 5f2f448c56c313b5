"""What the words of a piece of text tell of its part in the layout."""

import re

_STOPS = (".", "!", "?", "。", "؟", "।", ":")
_COLONS = (":", "：")
# Thai marks no sentence's end, so any long run of it counts.
_SENTENCE_END = re.compile(r"[^\W\d]{2}[)\]\"”’]?[.!?؟](?! ?[a-z\d,])|\d\.(?: [A-Z]|$)|[。।۔]|[\u0e01-\u0e4e]{20}")
_LABELLED = re.compile(r"[^\W\d][^:：]{0,30}(?::(?: |$)|：)")
_LETTERS = re.compile(r"[^\W\d]{2}")
_DIGIT = re.compile(r"\d")
_ITEM = re.compile(r"\w[.)] ")
_ADDRESS = re.compile(
    r"^\d{1,5}\w?,? [^\W\d]{2,}\.? [^\W\d]"  # 12 Quay Street
    r"|^(?:[A-Z]{1,2}-)?\d{4,6} [^\W\d]{2}"  # 20095 Hamburg
    r"|[^\W\d]{2}[.,]? \d{1,6}(?:-\d+| ?[a-z])?$"  # Hafenstraße 4, and Salem, OR 97301
    r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]\b"  # TR11 3JT
    r"|\w@\w"
)


def runs_on(before: str, words: str) -> bool:
    """Return whether a line seems to go on with the sentence of the line before."""
    return words[0].isalpha() and not words[0].isupper() and not before.endswith(_STOPS) and not _ITEM.match(words)


def has_sentence_end(words: str) -> bool:
    return bool(_SENTENCE_END.search(words))


def is_label(words: str) -> bool:
    return words.endswith(_COLONS) and len(words) <= 40 and words.count(" ") < 5


def starts_with_label(words: str) -> bool:
    return bool(_LABELLED.match(words))


def may_be_label(words: str) -> bool:
    """Return whether the words could name a value, with or without a colon."""
    if len(words) > 30 or words.endswith(_COLONS):
        return is_label(words)
    is_name = words[0].isalpha() and not words[0].islower() and words.count(" ") < 4
    return is_name and not has_digit(words) and not starts_with_label(words)


def has_leader(words: str) -> bool:
    return ". . . ." in words or "...." in words


def has_digit(words: str) -> bool:
    return bool(_DIGIT.search(words))


def is_figure(words: str) -> bool:
    """Return whether the words are a number, a sum, a date, a code or a mere sign."""
    return len(words) <= 30 and (not _LETTERS.search(words) or 3 * len(_DIGIT.findall(words)) >= len(words))


def is_of_address(words: str) -> bool:
    return len(words) <= 60 and bool(_ADDRESS.search(words))
