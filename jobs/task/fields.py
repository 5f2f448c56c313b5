"""Fields: who, how much and by when, each a span of the document or one of the user's choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from jobs.errors import UsageError
from jobs.task.field_lists import DATE, DATE_ORDERS, MONEY, NUMBER, TEXT, Field, parse_fields, with_job_labels
from jobs.task.label import Label
from jobs.task.options import TaskOptions
from jobs.task.question import SCORER_VERSION, Correction, Question, SheetColumn, Values, short_name, with_page

_FIELD_WEIGHT = 130
#: Raise it when stored texts, dates, sums or numbers may be wrong. They are then found again, even with `--new-only`.
SPANS_VERSION = 2


@dataclass(frozen=True)
class Fields(Question):
    name = "fields"
    columns = ("fields",)
    part_keys = ("findings", "currency_hints")

    fields: tuple[Field, ...] = ()
    date_order: str = ""
    spans_version: int = 0  # SPANS_VERSION when the job was submitted, if it asks for one of those
    choices_version: int = 0  # SCORER_VERSION then, if it has choices

    @classmethod
    def parse(cls, options: TaskOptions) -> Self:
        labels = Label.parse(options).labels
        fields = tuple(with_job_labels(field, labels) for field in parse_fields(options.get("fields")))
        versions = _present_versions(fields)
        typed_order = options.get("date_order")
        if typed_order is None:
            return cls(fields, "", *versions)
        order = typed_order.strip().lower()
        if order not in DATE_ORDERS:
            raise UsageError.naming("{date_order} takes {}, not {!r}.", ", ".join(DATE_ORDERS), typed_order[:40])
        if not any(field["type"] == DATE for field in fields):
            raise UsageError.naming("{date_order} needs a date to find, such as {fields} due:date.")
        return cls(fields, order, *versions)

    @property
    def embeds(self) -> bool:
        return _has_choices(self.fields)

    @property
    def versions(self) -> tuple[int, ...]:
        return self.spans_version, self.choices_version

    def reuse_key(self) -> list[Any]:
        asked = sorted((field["name"], field["type"], field["description"]) for field in self.fields)
        # The present versions, not the job's: an old job that is still queued must not take old answers either.
        return [asked, self.date_order, *filter(None, _present_versions(self.fields))]

    def weight(self, parts: int) -> int:
        return parts * sum(
            _FIELD_WEIGHT + len("".join((*field["type"], field["description"])).encode()) for field in self.fields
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
        answer: Values | None = row["fields"][short_name(name)]
        return answer

    def typed_answer(self, typed: str) -> None:
        """Return the answer of a field that is not in the text. `jobs/review/field_values.py` parses the others."""

    @staticmethod
    def shown_answer(answer: Values | None) -> str:
        if answer is None:
            return "not found"
        value = answer["text"] if answer["value"] is None else answer["value"]
        if isinstance(value, bool):
            return "yes" if value else "no"
        if "currency" in answer:
            has_cents = isinstance(value, float) and round(value, 2) == value
            return f"{answer['currency'] or ''} {value:{',.2f' if has_cents else ','}}".strip()
        return str(value)

    def corrected(self, row: Values, name: str, answer: Values | None) -> Values:
        field = short_name(name)
        doubts = {other: doubt for other, doubt in (row["fields_doubt"] or {}).items() if other != field}
        fields = {**row["fields"], field: answer and {**answer, "confidence": 1.0}}
        return {"fields": fields, "fields_doubt": doubts or None}

    @staticmethod
    def describe_doubt(doubt: Mapping[str, str]) -> str:
        return " ".join(f"The field {name} {reason}." for name, reason in doubt.items())

    def fill_in(self, row: Values) -> Values:
        stored = row["fields"]
        if not stored:
            return {}
        names = (field["name"] for field in self.fields)
        return {"fields": {name: stored[name] and with_page(stored[name], row) for name in names}}

    def sheet_columns(self) -> list[SheetColumn]:
        columns = []
        for field in self.fields:
            answer_name = f"{self.name}.{field['name']}"
            columns.append(SheetColumn(field["name"], answer_name))
            if field["type"] == MONEY:
                columns.append(SheetColumn(f"{field['name']}_currency", answer_name))
        return columns

    def sheet_cells(self, row: Values) -> list[object]:
        cells: list[object] = []
        for field in self.fields:
            answer = (row["fields"] or {}).get(field["name"]) or {}
            value = answer.get("value")
            # A date without a year has only its text.
            cells.append(
                answer.get("text") if value is None else date.fromisoformat(value) if field["type"] == DATE else value
            )
            if field["type"] == MONEY:
                cells.append(answer.get("currency"))
        return cells

    @staticmethod
    def searched(stored: Any) -> str:
        return " ".join(answer["text"] or "" for answer in stored.values() if answer)

    def without_document_text(self, row: Values) -> Values:
        return {"fields": None}

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        return [f"{name}: {Fields.shown_answer(answer)}" for name, answer in (row["fields"] or {}).items()]


def _has_choices(fields: Sequence[Field]) -> bool:
    return any(isinstance(field["type"], list) for field in fields)


def _present_versions(fields: Sequence[Field]) -> tuple[int, int]:
    has_spans = any(field["type"] in (TEXT, DATE, MONEY, NUMBER) for field in fields)
    return SPANS_VERSION if has_spans else 0, SCORER_VERSION if _has_choices(fields) else 0
