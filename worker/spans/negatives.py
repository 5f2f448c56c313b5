"""Decides whether the dashes, brackets, "CR" or "in credit" around a figure make it negative.

Each mark has other uses: a dash separates, bullets or spans a range, and brackets hold an aside. The words beside it
tell which.
"""

import re
from dataclasses import dataclass

DASHES = "-‐‑‒–—―−﹣"
UNCLEAR_SIGN = "may be positive or negative"
_DASH = f"[{DASHES}]"
_CONTEXT_CHARACTERS = 100

_LEADING_DASH = re.compile(rf"(?<![\w.,%)~/])(?<!{_DASH})(?P<dash>{_DASH}|[△▲](?! ))(?P<space> ?)\Z")
_TRAILING_DASH = re.compile(rf"(?P<space> ?){_DASH}(?=[\s|)]|[.,;](?!\S)|\Z)")
_CREDIT_BEFORE = re.compile(r"\bCR \Z")
_CREDIT_AFTER = re.compile(r"(?: [A-Z]{2}D(?= )| GBP| EUR)? {0,3}(?:(?:CR|Cr|cr)(?![\w/-])|\(C[Rr]\))")
_OPENING, _CLOSING = re.compile(r"[(（] ?\Z"), re.compile(r" ?[)）]")
_CREDIT_WORDS = r"in\scredit|credit\sbalance|overdrawn|overpaid|in\syour\sfavou?r|guthaben"
_WORDS_BEFORE = re.compile(rf"\b(?:{_CREDIT_WORDS})(?:\s(?:by|of|is|von)|:)?\s+\Z", re.IGNORECASE)
_WORDS_AFTER = re.compile(rf"\s\(?(?:{_CREDIT_WORDS}|credit(?=[.,)\n]|\Z))\b(?!\scard|:)\)?", re.IGNORECASE)

#: Whether the figure is negative, and whether that is unclear.
_Verdict = tuple[bool, bool]
_POSITIVE, _LIKELY_POSITIVE, _LIKELY_NEGATIVE, _NEGATIVE = (False, False), (False, True), (True, True), (True, False)

# What stands before a mark.
_LABEL_OR_CELL = re.compile(r"(?:[:=]\s*|[|\t] *)[*_]*\Z")
_LINE_START = re.compile(r"(?:\A|\n)[ >]*\Z")
_FIGURE = re.compile(r"\d(?:[kKmM]|bn|%| ?[^\w\s]| [A-Z]{3})? \Z")
_PRICE = re.compile(r"[$£€¥₹]\d[\d.,]* \Z")
_LEAD_IN = re.compile(r"\b(?:is|was|are|were|of|at|beträgt|von)\s+\Z", re.IGNORECASE)
_SUM_IN_WORDS = re.compile(
    r"(?:\b(?:dollars?|pounds?|sterling|euros?|rupees|cents?|pence|hundred|thousand|million|only)|/100)\s*\Z",
    re.IGNORECASE,
)
_DEDUCTIONS = "less|balance|credit|refund|discount|rebate|rounding|adjustment|loss|saldo|gutschrift|rabatt|solde|remise"
_DEDUCTION_LABEL = re.compile(rf"\b(?:{_DEDUCTIONS})\b(?: (?!card)[\w%()]+){{0,2}} +\Z", re.IGNORECASE)
_TOTAL_LABEL = re.compile(r"\b(?:(?:sub)?total|amount|due|net|summe|gesamt)\b(?: [\w%().@]+){0,4} +\Z", re.IGNORECASE)

# What follows a mark.
_CELL_END = re.compile(r"[*_]* *(?:[\n|\t]|\Z)|  +(?![a-z ])")
_SENTENCE_END = re.compile(r"\.(?!\S)")
_NEXT_FIGURE = re.compile(r" +[(-]?(?:[^\w\s]|[A-Z]{2,3})? ?\d")
_PROSE = re.compile(r"[,;]|\s*[a-z]")
_BULLET = re.compile(rf"^[ >]*{_DASH} ?[^\W\d]|^[ >]*{_DASH} .* [a-z]", re.MULTILINE)


@dataclass(frozen=True)
class Polarity:
    """A figure's sign, and its place in the text with the marks that make it negative."""

    start: int
    end: int
    is_negative: bool = False
    is_unclear: bool = False


def polarity(text: str, start: int, end: int, is_sum: bool) -> Polarity:
    """Return the sign of `text[start:end]`. `is_sum` means that it has a currency, decimals or thousands marks."""
    before, after = text[max(0, start - _CONTEXT_CHARACTERS) : start], text[end : end + _CONTEXT_CHARACTERS]
    doubted = Polarity(start, end)
    for opening, closing, rule in (
        (_OPENING, _CLOSING, _brackets),
        (None, _CREDIT_AFTER, _credit),
        (_CREDIT_BEFORE, None, _credit),
        (_LEADING_DASH, None, _leading_dash),
        (None, _TRAILING_DASH, _trailing_dash),
        (None, _WORDS_AFTER, _credit_in_words),
        (_WORDS_BEFORE, None, _credit_in_words),
    ):
        left, right = opening and opening.search(before), closing and closing.match(after)
        if (opening and not left) or (closing and not right):
            continue
        opener, closer = left[0] if left else "", right[0] if right else ""
        outside = before.removesuffix(opener), after.removeprefix(closer)
        # With nothing else in the text, as in a typed correction, a mark can have no other use.
        is_negative, is_unclear = rule(*outside, opener + closer, is_sum) if "".join(outside) else _NEGATIVE
        if is_negative:
            return Polarity(start - len(opener), end + len(closer), True, is_unclear)
        if is_unclear:
            doubted = Polarity(start, end, False, True)
    return doubted


def _brackets(before: str, after: str, mark: str, is_sum: bool) -> _Verdict:
    has_label, ends_cell = _LABEL_OR_CELL.search(before), _CELL_END.match(after)
    if not is_sum:  # "(3)" is mostly a footnote, a clause's number or an area code
        return _LIKELY_NEGATIVE if has_label and ends_cell else _POSITIVE
    if has_label:
        return _NEGATIVE
    if _SUM_IN_WORDS.search(before):
        return _POSITIVE
    if _LEAD_IN.search(before):
        return _LIKELY_NEGATIVE
    is_named = _DEDUCTION_LABEL.search(before) or _TOTAL_LABEL.search(before)
    if not (ends_cell or _NEXT_FIGURE.match(after)):
        return _LIKELY_POSITIVE if is_named and not _PROSE.match(after) else _POSITIVE
    if _PRICE.search(before):  # a conversion, or the next column
        return _LIKELY_POSITIVE
    if before.endswith("  ") or _DEDUCTION_LABEL.search(before):
        return _NEGATIVE
    if is_named or _LINE_START.search(before) or _FIGURE.search(before):
        return _LIKELY_NEGATIVE
    return _POSITIVE if _PROSE.match(after) else _LIKELY_POSITIVE


def _credit(before: str, after: str, mark: str, is_sum: bool) -> _Verdict:
    if mark == "CR " and _FIGURE.search(before):  # it belongs to the figure before
        return _POSITIVE
    return _NEGATIVE if is_sum or (_LABEL_OR_CELL.search(before) and _CELL_END.match(after)) else _POSITIVE


def _credit_in_words(before: str, after: str, mark: str, is_sum: bool) -> _Verdict:
    """Doubt the sign, which depends on whose books these are. "In credit" leans the way of "CR"."""
    if not is_sum or mark.startswith("\n"):
        return _POSITIVE
    return _LIKELY_NEGATIVE if re.search(r"(?i)in\scredit|credit\sbalance", mark) else _LIKELY_POSITIVE


def _leading_dash(before: str, after: str, mark: str, is_sum: bool) -> _Verdict:
    is_attached = not mark.endswith(" ") and mark not in "—―"
    if before.endswith(":") and mark[0] == "-":  # ":-" is also an old-fashioned colon
        return _LIKELY_NEGATIVE if is_attached else _LIKELY_POSITIVE
    if _LINE_START.search(before) and mark[0] not in "−△▲":
        is_in_list = _BULLET.search(before) or _BULLET.search(after.partition("\n")[2])
        if is_attached:
            return _LIKELY_NEGATIVE if is_in_list else _NEGATIVE
        return _LIKELY_POSITIVE if is_sum and _CELL_END.match(after) and not is_in_list else _POSITIVE
    if is_attached:  # "£5 -£10" is a carelessly spaced range, or a price and its discount
        return _LIKELY_NEGATIVE if _PRICE.search(before) else _NEGATIVE
    if _LABEL_OR_CELL.search(before):  # where words follow, a list may begin on its label's line
        return _NEGATIVE if _CELL_END.match(after) or _SENTENCE_END.match(after) else _LIKELY_NEGATIVE
    if mark[0] == "−":
        return _POSITIVE if _FIGURE.search(before) else _NEGATIVE
    if not is_sum or _PROSE.match(after):
        return _LIKELY_POSITIVE if _LEAD_IN.search(before) else _POSITIVE
    if _LEAD_IN.search(before) or (before.endswith("  ") and _DEDUCTION_LABEL.search(before)):
        return _LIKELY_NEGATIVE
    is_total = _TOTAL_LABEL.search(before) and not _PRICE.search(before)
    return _LIKELY_POSITIVE if is_total or before.endswith("  ") or _DEDUCTION_LABEL.search(before) else _POSITIVE


def _trailing_dash(before: str, after: str, mark: str, is_sum: bool) -> _Verdict:
    has_label, is_last = _LABEL_OR_CELL.search(before), _CELL_END.match(after) or _SENTENCE_END.match(after)
    if not is_sum:
        return _LIKELY_NEGATIVE if has_label and is_last else _POSITIVE
    if mark.startswith(" "):  # in a table, a lone dash is also an empty column
        if not is_last or re.match(r"\n[a-z]", after):
            return _POSITIVE
        return _NEGATIVE if re.search(r": *\Z", before) else _LIKELY_POSITIVE
    if is_last:
        return _NEGATIVE
    # "5.00- 10.00" is a carelessly spaced range, or a row of a statement.
    return _LIKELY_POSITIVE if _PROSE.match(after) else _LIKELY_NEGATIVE
