"""A field's value as a person types it, and its place in the document."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeGuard

from jobs.errors import UsageError
from jobs.task.field_lists import DATE, MONEY, NUMBER, TEXT, YES_NO
from jobs.task.fields import Fields
from jobs.task.question import Question, Values
from jobs.typed import check_text, tidy
from worker.spans import Span
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import codes_of, currency_hints, inferred_currency
from worker.spans.dates import find_dates
from worker.spans.negatives import DASHES

MAX_VALUE_CHARACTERS = 2000
_MOST_SEARCHED_CHARACTERS = 200_000
YES_OR_NO = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_EXAMPLES = {DATE: "a date such as 2027-05-31", MONEY: "a sum such as 1200.50 EUR", NUMBER: "a number such as 1200.5"}


def is_field(question: Question) -> TypeGuard[Fields]:
    return isinstance(question, Fields)


def is_date(question: Question, name: str) -> bool:
    return is_field(question) and question.correctable()[name] == DATE


def found_for(question: Fields, name: str, typed: str, there: Values | None, text: str) -> Values:
    """As the model's answer would be. A sum without a currency keeps that of the one that is `there`."""
    kind, typed, name = question.correctable()[name], tidy(typed), name.partition(".")[2]
    check_text(typed, f"The value of {name}", MAX_VALUE_CHARACTERS)
    found: dict[str, Any] = dict.fromkeys(("value", "text", "start", "end", "page")) | {"confidence": 1.0}
    if isinstance(kind, list) or kind == YES_NO:
        choices = YES_OR_NO if kind == YES_NO else {choice.casefold(): choice for choice in kind}
        if typed.casefold() not in choices:
            raise UsageError(f"{name} takes {'yes or no' if kind == YES_NO else ', '.join(kind)}, not {typed[:60]!r}.")
        return found | {"value": choices[typed.casefold()]}
    if kind == TEXT:
        place = re.search(r"\s+".join(map(re.escape, typed.split())), text, re.IGNORECASE)
        return found | {"value": typed} | (_place(text, *place.span()) if place else {})
    finders: dict[str, Callable[[str], list[Span]]] = {
        DATE: partial(find_dates, order=question.date_order),
        MONEY: find_money,
        NUMBER: find_numbers,
    }
    meant = _only(finders[kind](typed) or (find_numbers(typed) if kind == MONEY else []), name, kind, typed)
    text = text[:_MOST_SEARCHED_CHARACTERS]
    spans = finders[kind](text)
    # A person who corrects only the sign means the same place.
    values = [meant.value, -meant.value] if isinstance(meant.value, int | float) else [meant.value]
    written = next((span for value in values for span in spans if span.value == value), None)
    found["value"] = meant.value
    if kind == MONEY:
        found["currency"] = _currency(meant, written, (there or {}).get("currency"), text)
    return found | (_place(text, written.start, written.end) if written else {})


def _currency(typed: Span, written: Span | None, previous: str | None, text: str) -> str | None:
    """Return a typed sum's currency. What it leaves open comes from the sum as `written`, or the `previous` answer."""
    if sign := typed.shared_sign:
        if written and not written.shared_sign and written.currency in codes_of(sign):
            return written.currency
        currency, is_unclear = inferred_currency(sign, [currency_hints(text)])
        return previous if (is_unclear or not currency) and previous in codes_of(sign) else currency
    if typed.currency or not written or previous in codes_of(written.shared_sign):
        return typed.currency or previous
    return written.currency or previous


def _only(spans: Sequence[Span], name: str, kind: str, typed: str) -> Span:
    rest = typed[: spans[0].start] + typed[spans[0].end :] if spans else ""
    if kind == MONEY and spans and spans[0].currency:  # as in "$120 CAD"
        rest = rest.replace(spans[0].currency, "")
    # A dash or a bracket that is left over may have been meant as a minus.
    if len(spans) != 1 or spans[0].value is None or re.search(r"\w" if kind == DATE else rf"[{DASHES}\w()]", rest):
        raise UsageError(f"{name} takes {_EXAMPLES[kind]}, not {typed[:60]!r}.")
    if spans[0].doubt:
        raise UsageError(f"{typed[:60]!r} can be read in more than one way. {name} takes {_EXAMPLES[kind]}.")
    return spans[0]


def _place(text: str, start: int, end: int) -> dict[str, Any]:
    return {"text": text[start:end], "start": start, "end": end}
