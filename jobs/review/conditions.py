"""Conditions as people type them, such as `due<1 Feb 2027`. Values are read as those of a correction are."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

from sqlalchemy import Connection

from jobs.errors import UsageError
from jobs.results.conditions import OPPOSITES, Condition
from jobs.results.filters import Filter
from jobs.results.values import CHOICE, SHARE, TIME, Askable, Value, askable, find_askable
from jobs.review.field_values import EXAMPLES, sole_span
from jobs.store.queries import job_row
from jobs.task import Task
from jobs.task.field_lists import DATE, ID, MONEY, NUMBER, TEXT, YES_NO, YES_OR_NO
from jobs.task.fields import Fields
from jobs.task.signs import sign_in
from jobs.typed import check_text, parse_share, tidy
from worker.spans import Span
from worker.spans.amounts import find_money, find_numbers
from worker.spans.currencies import codes_of
from worker.spans.dates import find_dates
from worker.spans.negatives import DASHES

MAX_CONDITIONS, MAX_CONDITION_CHARACTERS = 50, 1000
_SPELLINGS = {"==": "=", "<>": "!=", "=<": "<=", "=>": ">=", "≠": "!=", "≤": "<=", "≥": ">=", "=~": "~"}
_OPERATOR = "|".join([*_SPELLINGS, "!=", "!~", "<=", ">=", "[=<>~]"])
_QUOTED = re.compile(r"\"(.*)\"|'(.*)'|“(.*)”")
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_PERIODS_FROM_NOW = {"last": -1, "this": 0, "next": 1}
_MONTH_FORMS = ("%Y-%m", "%Y/%m", "%Y.%m", "%m/%Y", "%m.%Y", "%B %Y", "%b %Y", "%Y년 %m월", "%Y年%m月")
_EXAMPLES = EXAMPLES | {
    DATE: "a date such as 2027-05-31, 2027-05, today+30 or this month",
    YES_NO: "yes or no",
}


def with_where(connection: Connection, job_id: int, wanted: Filter, typed: Iterable[str] | None) -> Filter:
    """Return the filter with the typed conditions, as the job's fields and labels give them meaning."""
    return replace(wanted, where=parse_where(Task.of_job(job_row(connection, job_id)), typed))


def parse_where(task: Task, typed: Iterable[str] | None, today: date | None = None) -> tuple[Condition, ...]:
    texts = [text for text in map(tidy, typed or ()) if text]
    if len(texts) > MAX_CONDITIONS:
        raise UsageError.naming("{where} takes at most {} conditions, not {}.", MAX_CONDITIONS, len(texts))
    return tuple(_condition(task, text, today or datetime.now().astimezone().date()) for text in texts)


def _condition(task: Task, typed: str, today: date) -> Condition:
    check_text(typed, "The condition", MAX_CONDITION_CHARACTERS)
    # A field's name may itself hold an operator, so the job's names are tried first.
    names = "|".join(map(re.escape, sorted(askable(task), key=len, reverse=True)))
    match = re.fullmatch(rf"({names}|.+?) ?({_OPERATOR}) ?(.*)", typed, re.IGNORECASE)
    if not match:
        raise UsageError.naming(
            "{where} takes a name, one of = != < <= > >= ~ !~ and a value, not {!r}. "
            "In a shell, put it in quotes, as in 'due<2027-02-01'.",
            typed[:60],
        )
    asked, operator = find_askable(task, match[1], "{where}"), _SPELLINGS.get(match[2], match[2])
    date_order = task.question(Fields).date_order
    if operator in ("=", "!=") and (listed := _listed(match[3])) is not None:
        return Condition(asked.name, operator, whole=tuple(_exact(asked, words, date_order, today) for words in listed))
    quoted = _QUOTED.fullmatch(match[3])
    words = "".join(filter(None, quoted.groups())).strip() if quoted else match[3]
    if not quoted and re.search(rf"(?:\b(?:and|or)\b|[,;&|]) ?(?:{names}) ?(?:{_OPERATOR})", words, re.IGNORECASE):
        raise UsageError.naming(
            "{where} takes one condition, not {!r}. Repeat it, and a row must meet all.", typed[:60]
        )
    test = OPPOSITES.get(operator, operator)
    if not words:
        if test != "=":
            hint = f"'{asked.name}=' finds the rows without one"
            raise UsageError.naming("{where} needs a value after {!r}. {}.", typed[:60], hint)
        return Condition(asked.name, operator)
    if (test == "~" and asked.kind not in (TEXT, ID)) or (asked.kind == YES_NO and test != "="):
        able = "= or !=" if asked.kind == YES_NO else "=, !=, <, <=, > or >="
        raise UsageError.naming("{where} compares {} by {}, not by {}.", asked.name, able, operator)
    if asked.kind == MONEY:
        return Condition(asked.name, operator, *_sum(asked, words))
    return Condition(asked.name, operator, _value(asked, words, date_order, today))


def _listed(words: str) -> list[str] | None:
    """Return the texts of a list such as `["Reed", "Holt"]`, or None if the words are not one."""
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(words), list) and all(isinstance(each, str) for each in listed):
            return listed
    return None


def _exact(asked: Askable, words: str, date_order: str, today: date) -> Value:
    """Read one value of a list. A number is as a total's group has it: plain, and after any currency or sign."""
    if asked.kind not in (MONEY, NUMBER, SHARE):
        return _value(asked, words, date_order, today), None
    match = re.fullmatch(r"(?:(\S+) )?(-?[0-9]+(?:\.[0-9]+)?)", words)
    if not match or (match[1] and asked.kind != MONEY):
        example = "EUR 1200.50" if asked.kind == MONEY else "0.5"
        raise UsageError(f"In a list, {asked.name} takes values such as {example!r}, not {words[:60]!r}.")
    return Decimal(match[2]), match[1] and (sign_in(match[1]) or match[1].upper())


def _value(asked: Askable, words: str, date_order: str, today: date) -> object:
    if asked.kind in (DATE, TIME):
        return _period(words.lower(), today) or _only(asked, find_dates(words, date_order), words).value
    if asked.kind == NUMBER:
        return _plain_number(words) or Decimal(str(_only(asked, find_numbers(words), words).value))
    if asked.kind == SHARE:
        return Decimal(str(round(parse_share(words, asked.name, 0), 15)))
    if asked.kind in (CHOICE, YES_NO):
        choices = YES_OR_NO if asked.kind == YES_NO else {choice.casefold(): choice for choice in asked.choices}
        if words.casefold() not in choices:
            raise _misfit(asked, words)
        return choices[words.casefold()]
    return (asked.key == "currency" and sign_in(words)) or words


def _period(words: str, today: date) -> str | None:
    """Return the ISO text of a year, a month, or a day that is counted from today."""
    if re.fullmatch(r"[0-9]{4}", words):
        return words
    if match := re.fullmatch(r"(yesterday|today|tomorrow)(?: ?([-+ ]) ?([0-9]{1,4}) ?(?:(w|weeks?)|d|days?)?)?", words):
        days = int(match[3] or 0) * (7 if match[4] else 1) * (-1 if match[2] == "-" else 1)
        return (today + timedelta(_DAYS_FROM_TODAY[match[1]] + days)).isoformat()
    if match := re.fullmatch(r"(last|this|next)[-_ ](month|year)", words):
        step = _PERIODS_FROM_NOW[match[1]]
        year, month = divmod(12 * today.year + today.month - 1 + step, 12)
        return f"{year}-{month + 1:02}" if match[2] == "month" else str(today.year + step)
    for form in _MONTH_FORMS:
        with suppress(ValueError):
            return datetime.strptime(words, form).isoformat()[:7]  # noqa: DTZ007 - a month has no zone
    return None


def _sum(asked: Askable, words: str) -> tuple[Decimal, frozenset[str | None] | None]:
    """Return a typed sum, and the currencies that it may be in."""
    if (number := _plain_number(words)) is not None:
        return number, None
    # The reader of documents wants a code in capitals, as `all` and `try` are words too.
    words = re.sub(
        r"(?<![^\W\d])[a-z]{3}(?![^\W\d])", lambda m: m[0].upper() if codes_of(m[0].upper()) else m[0], words
    )
    sums, stem = find_money(words), sign_in(words)
    if not sums and stem and stem in words.split():  # as totals write it, such as "kron 500"
        return _sum(asked, words.replace(stem, "").strip())[0], frozenset([stem])
    span = _only(asked, sums or find_numbers(words), words)
    sign = span.shared_sign
    currencies = {stem, *codes_of(sign)} if sign else {span.currency} if span.currency else None
    return Decimal(str(span.value)), frozenset(currencies) if currencies else None


def _plain_number(words: str) -> Decimal | None:
    """Read a number as a program writes it. Only one such as 1.200 is left, which may be over a thousand."""
    is_plain = re.fullmatch(r"[-+]?[0-9]+(\.[0-9]+)?", words) and not re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", words)
    return Decimal(words) if is_plain else None


def _only(asked: Askable, spans: list[Span], words: str) -> Span:
    span = sole_span(spans, words, rf"[{DASHES}\w()<>=]")
    if span is None:
        raise _misfit(asked, words)
    if span.doubt:
        raise UsageError(f"{words[:60]!r} can be read in more than one way. {_misfit(asked, '')}")
    return span


def _misfit(asked: Askable, words: str) -> UsageError:
    takes = _EXAMPLES.get(DATE if asked.kind == TIME else asked.kind) or ", ".join(asked.choices)[:300]
    if not takes:
        return UsageError("The job has no labels.")
    return UsageError(f"{asked.name} takes {takes}{f', not {words[:60]!r}' if words else ''}.")
