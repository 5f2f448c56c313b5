"""A field's value as a person types it, and its place in the document."""

import re
from collections.abc import Sequence
from typing import Any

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


def parse_answer(question: Question, name: str, typed: str, previous: Any, text: str) -> Any:
    """Parse a typed answer of any kind. Only a field's value needs the previous answer and the document's text."""
    if isinstance(question, Fields) and typed.strip():
        return parse_field_value(question, name, typed, previous, text)
    return question.typed_answer(typed)


def parse_field_value(question: Fields, name: str, typed: str, previous: Values | None, text: str) -> Values:
    """Return a typed value in the form of the model's answers. A sum without a currency keeps the previous one."""
    kind = question.correctable()[name]
    typed, name = tidy(typed), name.partition(".")[2]
    check_text(typed, f"The value of {name}", MAX_VALUE_CHARACTERS)
    answer: dict[str, Any] = dict.fromkeys(("value", "text", "start", "end", "page")) | {"confidence": 1.0}
    if isinstance(kind, list) or kind == YES_NO:
        choices = YES_OR_NO if kind == YES_NO else {choice.casefold(): choice for choice in kind}
        if typed.casefold() not in choices:
            raise UsageError(f"{name} takes {'yes or no' if kind == YES_NO else ', '.join(kind)}, not {typed[:60]!r}.")
        return answer | {"value": choices[typed.casefold()]}
    if kind == TEXT:
        place = re.search(r"\s+".join(map(re.escape, typed.split())), text, re.IGNORECASE)
        return answer | {"value": typed} | (_place(text, *place.span()) if place else {})
    find = {DATE: lambda text: find_dates(text, question.date_order), MONEY: find_money, NUMBER: find_numbers}[kind]
    meant = _only(find(typed) or (find_numbers(typed) if kind == MONEY else []), name, kind, typed)
    text = text[:_MOST_SEARCHED_CHARACTERS]
    spans = find(text)
    # A person who corrects only the sign means the same place.
    values = [meant.value, -meant.value] if isinstance(meant.value, int | float) else [meant.value]
    written = next((span for value in values for span in spans if span.value == value), None)
    answer["value"] = meant.value
    if kind == MONEY:
        answer["currency"] = _currency(meant, written, (previous or {}).get("currency"), text)
    return answer | (_place(text, written.start, written.end) if written else {})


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
