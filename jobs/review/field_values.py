"""A field's value as a person types it, and its place in the document."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from jobs.errors import UsageError
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT, YES_NO, YES_OR_NO, Field
from jobs.task.fields import BETWEEN_VALUES, Fields, listed_value, values_in
from jobs.task.question import Question, Values, short_name
from jobs.task.signs import currency_or_sign, sign_in, sign_of
from jobs.typed import as_fraction, check_text, tidy
from worker.spans import Span
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import codes_of, currency_hints, inferred_currency
from worker.spans.dates import find_dates
from worker.spans.negatives import DASHES

MAX_VALUE_CHARACTERS = 2000
MAX_LIST_VALUES = 200
_SEPARATOR = re.compile("[;；]")
_MOST_SEARCHED_CHARACTERS = 200_000
EXAMPLES = {DATE: "a date such as 2027-05-31", MONEY: "a sum such as 1200.50 EUR", NUMBER: "a number such as 1200.5"}

#: A person's answer. A list's values have `;` between them, or are given one by one.
Typed = str | Sequence[str]
_Finder = Callable[[str], Sequence[Span]]


def parse_answer(question: Question, name: str, typed: Typed, previous: Any, text: str) -> Any:
    """Parse a typed answer of any kind. Only a field's value needs the previous answer and the document's text."""
    if isinstance(question, Fields) and question.field(name).get("many"):
        return _parse_list(question, name, typed, previous or [], text)
    if not isinstance(typed, str):
        raise UsageError(f"{short_name(name)} takes one value, not a list.")
    if isinstance(question, Fields) and typed.strip():
        return parse_field_value(question, name, typed, previous, text)
    return question.typed_answer(typed)


def is_same(question: Question, answer: Any, other: Any) -> bool:
    """Return whether two answers count as one. Neither a sum's sign nor where a list's values end is shown."""
    if isinstance(question, Fields) and _currencies(answer) != _currencies(other):
        return False
    return question.shown_answer(answer) == question.shown_answer(other)


def parse_field_value(question: Fields, name: str, typed: str, previous: Values | None, text: str) -> Values:
    """Return a typed value in the form of the model's answers. A sum without a currency keeps the previous one."""
    field = question.field(name)
    return _parse_value(field, _finder(field, question.date_order), typed, previous or {}, text)


def with_currencies(sums: str, currencies: str, exported_sums: str) -> str:
    """Join the two cells of a list of sums into what a person would type. One currency stands for all the sums."""
    amounts, codes = _pieces(sums), _pieces(currencies)
    if len(codes) == 1:
        codes *= len(amounts)
    if len(codes) != len(amounts):
        raise UsageError(f"Give one currency, or one for each of the sums {sums[:60]!r}, not {currencies[:60]!r}.")
    exact = {amount: as_fraction(amount) for amount in _pieces(exported_sums)}
    pairs = zip(amounts, codes, strict=True)
    return BETWEEN_VALUES.join(f"{exact.get(amount, amount)} {code}".strip() for amount, code in pairs if amount)


def _currencies(answer: Any) -> list[str | None]:
    return [currency_or_sign(value) if "currency" in value else None for value in values_in(answer)]


def _parse_list(question: Fields, name: str, typed: Typed, previous: Sequence[Values], text: str) -> list[Values]:
    """Parse a list. A value that is typed as it was shown or exported stays as it is, with its evidence."""
    field = question.field(name)
    by_words = defaultdict[str, list[Values]](list)
    for value in previous:
        for words in {tidy(question.shown_answer(value)), tidy(listed_value(value))}:
            by_words[words].append(value)
    given = list(filter(None, _split(tidy(typed), list(by_words)) if isinstance(typed, str) else map(tidy, typed)))
    if len(given) > max(MAX_LIST_VALUES, len(previous)):
        raise UsageError(f"{field['name']} takes at most {MAX_LIST_VALUES} values, not {len(given):,}.")
    like = previous[0] if len(set(_currencies(previous))) == 1 else {}
    find = _finder(field, question.date_order)
    return [
        by_words[words].pop(0) if by_words.get(words) else _parse_value(field, find, words, like, text)
        for words in given
    ]


def _split(typed: str, known: Sequence[str]) -> Iterator[str]:
    """Yield the values of a typed list. A known value that holds a `;` stays whole."""
    whole = sorted(filter(_SEPARATOR.search, known), key=len, reverse=True)
    value = "|".join([*map(re.escape, whole), "[^;；]*"])
    return (match[1].strip() for match in re.finditer(rf" ?({value}) ?(?:[;；]|\Z)", typed))


def _pieces(cell: str) -> list[str]:
    return [piece.strip() for piece in _SEPARATOR.split(cell)]


def _finder(field: Field, date_order: str) -> _Finder:
    """Return what finds the field's dates, sums or numbers. It reads the document once for all of a list's values."""
    if field["type"] == DATE:
        return cache(lambda text: find_dates(text, date_order))
    return cache(find_money if field["type"] == MONEY else find_numbers)


def _parse_value(field: Field, find: _Finder, typed: str, previous: Values, text: str) -> Values:
    typed, name, kind = tidy(typed), field["name"], field["type"]
    check_text(typed, f"The value of {name}", MAX_VALUE_CHARACTERS)
    answer: dict[str, Any] = dict.fromkeys(("value", "text", "start", "end", "page")) | {"confidence": 1.0}
    if isinstance(kind, list) or kind == YES_NO:
        choices = YES_OR_NO if kind == YES_NO else {choice.casefold(): choice for choice in kind}
        if typed.casefold() not in choices:
            raise UsageError(f"{name} takes {'yes or no' if kind == YES_NO else ', '.join(kind)}, not {typed[:60]!r}.")
        return answer | {"value": choices[typed.casefold()]}
    if kind in (TEXT, ID):
        gap, pieces = (r"\s+", typed.split()) if kind == TEXT else (r"\s*", list(typed.replace(" ", "")))
        place = re.search(gap.join(map(re.escape, pieces)), text, re.IGNORECASE)
        return answer | {"value": typed} | (_place(text, *place.span()) if place else {})
    meant = _meant(find(typed) or (find_numbers(typed) if kind == MONEY else []), name, kind, typed)
    text = text[:_MOST_SEARCHED_CHARACTERS]
    spans = find(text)
    # A person who corrects only the sign means the same place.
    values = [meant.value, -meant.value] if isinstance(meant.value, int | float) else [meant.value]
    written = next((span for value in values for span in spans if span.value == value), None)
    answer["value"] = meant.value
    if written:
        answer |= _place(text, written.start, written.end)
    if kind == MONEY:
        answer["currency"] = _currency(meant, written, previous.get("currency"), text)
        if not answer["currency"] and (sign := sign_in(typed) or sign_of(answer) or sign_of(previous)):
            answer["sign"] = sign
    return answer


def _currency(typed: Span, written: Span | None, previous: str | None, text: str) -> str | None:
    """Return a typed sum's currency. What it leaves open comes from the sum as `written`, or the `previous` answer."""
    sign = typed.shared_sign
    if sign:
        if written and not written.shared_sign and written.currency in codes_of(sign):
            return written.currency
        currency, is_unclear = inferred_currency(sign, [currency_hints(text)])
        return previous if (is_unclear or not currency) and previous in codes_of(sign) else currency
    if typed.currency or not written or previous in codes_of(written.shared_sign):
        return typed.currency or previous
    return written.currency or previous


def sole_span(spans: Sequence[Span], typed: str, strays: str) -> Span | None:
    """Return the one value that was typed. Nothing that the pattern `strays` finds may stand beside it."""
    if len(spans) != 1 or spans[0].value is None:
        return None
    rest = typed[: spans[0].start] + typed[spans[0].end :]
    if spans[0].currency:  # as in "$120 CAD"
        rest = rest.replace(spans[0].currency, "")
    return None if re.search(strays, rest) else spans[0]


def _meant(spans: Sequence[Span], name: str, kind: str, typed: str) -> Span:
    # A dash or a bracket that is left over may have been meant as a minus.
    span = sole_span(spans, typed, r"\w" if kind == DATE else rf"[{DASHES}\w()]")
    if span is None:
        raise UsageError(f"{name} takes {EXAMPLES[kind]}, not {typed[:60]!r}.")
    if span.doubt:
        raise UsageError(f"{typed[:60]!r} can be read in more than one way. {name} takes {EXAMPLES[kind]}.")
    return span


def _place(text: str, start: int, end: int) -> dict[str, Any]:
    return {"text": text[start:end], "start": start, "end": end}
