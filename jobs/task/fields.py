"""Fields: who, how much and by when, each a span of the document or one of the user's choices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from jobs.errors import UsageError
from jobs.task.field_lists import DATE, DATE_ORDERS, MONEY, NUMBER, Field, parse_fields
from jobs.task.options import TaskOptions
from jobs.task.question import SCORER_VERSION, Correction, Question, Values, with_page

_FIELD_WEIGHT = 130
#: Raise it when sums or numbers that are stored may be wrong. They are then found again, even with `--new-only`.
SUMS_VERSION = 2


@dataclass(frozen=True)
class Fields(Question):
    name = "fields"
    columns = ("fields",)
    part_keys = ("findings", "currency_hints")

    fields: tuple[Field, ...] = ()
    date_order: str = ""
    sums_version: int = 0  # SUMS_VERSION when the job was submitted, if it asks for a sum or a number

    @classmethod
    def parse(cls, options: TaskOptions) -> Self:
        fields = parse_fields(options.get("fields"))
        version = _sums_version(fields)
        typed_order = options.get("date_order")
        if typed_order is None:
            return cls(fields, "", version)
        order = typed_order.strip().lower()
        if order not in DATE_ORDERS:
            raise UsageError.naming("{date_order} takes {}, not {!r}.", ", ".join(DATE_ORDERS), typed_order[:40])
        if not any(field["type"] == DATE for field in fields):
            raise UsageError.naming("{date_order} needs a date to find, such as {fields} due:date.")
        return cls(fields, order, version)

    @property
    def embeds(self) -> bool:
        return any(isinstance(field["type"], list) for field in self.fields)

    def reuse_key(self) -> list[Any]:
        asked = sorted((field["name"], field["type"], field["description"]) for field in self.fields)
        # The present version, not the job's: an old job that is still queued must not take old answers either.
        version = _sums_version(self.fields)
        return [asked, self.date_order, *filter(None, (version, self.embeds and SCORER_VERSION))]

    def weight(self, parts: int) -> int:
        return parts * sum(
            _FIELD_WEIGHT + len("".join((*one["type"], one["description"])).encode()) for one in self.fields
        )

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return all(part["findings"] and part["currency_hints"] for part in parts if part["level"] == 0)

    def describe(self) -> str:
        return f"find {', '.join(field['name'] for field in self.fields)}"

    def needs_whole_text(self) -> str | None:
        return "A field"

    def correctable(self) -> dict[str, Any]:
        return {f"{self.name}.{field['name']}": field["type"] for field in self.fields}

    def name_for(self, correction: Correction) -> str | None:
        for name, kind in self.correctable().items():
            is_choice = isinstance(kind, list) and (correction.answer or {}).get("value") in kind
            if name.casefold() == correction.name.casefold() and (kind == correction.asked or is_choice):
                return name
        return None

    def answer_in(self, row: Values, name: str) -> Values | None:
        found: Values | None = row["fields"][name.partition(".")[2]]
        return found

    def typed_answer(self, typed: str) -> None:
        """Only a field that is not there. A value is looked for in the text, by `jobs/review/field_values.py`."""

    def shown_answer(self, answer: Values | None) -> str:
        return _shown(answer)

    def corrected(self, row: Values, name: str, answer: Values | None) -> Values:
        field, names = name.partition(".")[2], sorted((one["name"] for one in self.fields), key=len, reverse=True)
        doubts = re.findall(rf"(The field ({'|'.join(map(re.escape, names))}) .*?\.)(?= |$)", row["fields_doubt"] or "")
        return {
            "fields": {**row["fields"], field: answer and {**answer, "confidence": 1.0}},
            "fields_doubt": " ".join(doubt for doubt, about in doubts if about != field) or None,
        }

    def fill_in(self, row: Values) -> Values:
        if not (found := row["fields"]):
            return {}
        names = (field["name"] for field in self.fields)
        return {"fields": {name: found[name] and with_page(found[name], row) for name in names}}

    def sheet_columns(self) -> list[str]:
        both = ([one["name"], f"{one['name']}_currency"][: 1 + (one["type"] == MONEY)] for one in self.fields)
        return [name for names in both for name in names]

    def sheet_names(self) -> list[str]:
        return [f"{self.name}.{one['name']}" for one in self.fields for _ in range(1 + (one["type"] == MONEY))]

    def sheet_cells(self, row: Values) -> list[object]:
        cells: list[object] = []
        for field in self.fields:
            found = (row["fields"] or {}).get(field["name"]) or {}
            value = found.get("value")
            # A date without a year has only its text.
            cells.append(
                found.get("text") if value is None else date.fromisoformat(value) if field["type"] == DATE else value
            )
            cells += [found.get("currency")] * (field["type"] == MONEY)
        return cells

    @staticmethod
    def searched(stored: Any) -> str:
        return " ".join(found["text"] or "" for found in stored.values() if found)

    def without_document_text(self, row: Values) -> Values:
        return {"fields": None}

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        return [f"{name}: {_shown(found)}" for name, found in (row["fields"] or {}).items()]


def _sums_version(fields: Sequence[Field]) -> int:
    return SUMS_VERSION if any(field["type"] in (MONEY, NUMBER) for field in fields) else 0


def _shown(found: Values | None) -> str:
    if found is None:
        return "not found"
    value = found["text"] if found["value"] is None else found["value"]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if "currency" in found:
        cents = isinstance(value, float) and round(value, 2) == value
        return f"{found['currency'] or ''} {value:{',.2f' if cents else ','}}".strip()
    return str(value)
