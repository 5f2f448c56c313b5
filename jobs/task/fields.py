"""Fields: who, how much and by when, each a span of the document or one of the user's choices."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Self

from jobs.errors import UsageError
from jobs.task.field_lists import DATE, DATE_ORDERS, MONEY, Field, is_asked, parse_fields, with_job_labels
from jobs.task.label import Label
from jobs.task.options import TaskOptions
from jobs.task.question import SCORER_VERSION, Correction, Question, SheetColumn, Values, short_name, with_page
from jobs.units import yes_or_no

_FIELD_WEIGHT, _EXCERPT_WEIGHT = 130, 700
#: Raise it when stored values or their evidence may be wrong. They are then found again, even with `--new-only`.
SPANS_VERSION = 2
BETWEEN_VALUES = "; "
NOT_ASKED = "was not looked for, as the model gave the document another label"

#: A field's answer: one value, None, or the list of a field that has `many`.
Answer = Values | list[Values] | None


@dataclass(frozen=True)
class Fields(Question):
    name = "fields"
    columns = ("fields",)
    part_keys = ("offers", "currency_hints")

    fields: tuple[Field, ...] = ()
    date_order: str = ""
    spans_version: int = 0  # SPANS_VERSION when the job was submitted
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
        return bool(self.fields)

    @property
    def depends_on(self) -> tuple[str, ...]:
        return (Label.name,) if any("labels" in field for field in self.fields) else ()

    def field(self, name: str) -> Field:
        """Return the field that has this name in `correctable`."""
        return next(field for field in self.fields if field["name"] == short_name(name))

    @property
    def versions(self) -> tuple[int, ...]:
        return self.spans_version, self.choices_version

    def reuse_key(self) -> list[Any]:
        asked = sorted(
            (field["name"], _asked_type(field), field["description"], *sorted(field.get("labels", ())))
            for field in self.fields
        )
        # The present versions, not the job's: an old job that is still queued must not take old answers either.
        return [asked, self.date_order, *filter(None, _present_versions(self.fields))]

    def weight(self, parts: int) -> int:
        return parts * sum(
            _FIELD_WEIGHT + len("".join((*field["type"], field["description"])).encode()) for field in self.fields
        )

    def combining_weight(self, part_weight: int) -> int:
        return self.weight(1) + _EXCERPT_WEIGHT * len(self.fields)

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return all(part["offers"] and part["currency_hints"] for part in parts if part["level"] == 0)

    def describe(self) -> str:
        return f"find {', '.join(field['name'] for field in self.fields)}"

    def needs_whole_text(self) -> str | None:
        return "A field"

    def correctable(self) -> dict[str, Any]:
        return {f"{self.name}.{field['name']}": _asked_type(field) for field in self.fields}

    def name_for(self, correction: Correction) -> str | None:
        for name, kind in self.correctable().items():
            answer = correction.answer
            is_choice = isinstance(kind, list) and isinstance(answer, dict) and answer.get("value") in kind
            if name.casefold() == correction.name.casefold() and (kind == correction.asked or is_choice):
                return name
        return None

    def answer_in(self, row: Values, name: str) -> Answer:
        answer: Answer = row["fields"][short_name(name)]
        return answer

    def typed_answer(self, typed: str) -> None:
        """Return the answer of a field that is not in the text. `jobs/review/field_values.py` parses the others."""

    @staticmethod
    def shown_answer(answer: Answer) -> str:
        if not answer:
            return "not found"
        if isinstance(answer, list):
            return BETWEEN_VALUES.join(map(Fields.shown_answer, answer))
        value = answer["text"] if answer["value"] is None else answer["value"]
        if isinstance(value, bool):
            return yes_or_no(value)
        if "currency" in answer:
            has_cents = isinstance(value, float) and round(value, 2) == value
            return f"{answer['currency'] or ''} {value:{',.2f' if has_cents else ','}}".strip()
        return str(value)

    def corrected(self, row: Values, name: str, answer: Answer) -> Values:
        field = short_name(name)
        doubts = {other: doubt for other, doubt in (row["fields_doubt"] or {}).items() if other != field}
        fields = {**row["fields"], field: each_value(answer, lambda value: {**value, "confidence": 1.0})}
        return {"fields": fields, "fields_doubt": doubts or None}

    @staticmethod
    def describe_doubt(doubt: Mapping[str, str]) -> str:
        return " ".join(f"The field {name} {reason}." for name, reason in doubt.items())

    def reconsidered(self, models: Values, row: Values, by_person: Collection[str]) -> Values:
        """Doubt each field that the row's label calls for, but the model's did not."""
        if not self.depends_on:
            return {}
        before, now = (Label().answer_in(answers, Label.name) for answers in (models, row))
        unasked = [field["name"] for field in self.fields if is_asked(field, now) and not is_asked(field, before)]
        doubts = {name: NOT_ASKED for name in unasked if f"{self.name}.{name}" not in by_person}
        return {"fields_doubt": (row["fields_doubt"] or {}) | doubts} if doubts else {}

    def fill_in(self, row: Values) -> Values:
        stored = row["fields"]
        if not stored:
            return {}
        names = (field["name"] for field in self.fields)
        return {"fields": {name: each_value(stored[name], lambda value: with_page(value, row)) for name in names}}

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
            values = values_in((row["fields"] or {}).get(field["name"]))
            if field.get("many"):
                cells.append(BETWEEN_VALUES.join(map(listed_value, values)) or None)
            else:
                cells.append(_cell(field, values[0]) if values else None)
            if field["type"] == MONEY:
                # An unknown currency keeps its place, so that each stands where its sum does.
                currencies = [value.get("currency") or "" for value in values]
                cells.append(BETWEEN_VALUES.join(currencies).strip() if any(currencies) else None)
        return cells

    @staticmethod
    def searched(stored: Any) -> str:
        values = (value for answer in stored.values() for value in values_in(answer))
        return " ".join(f"{value['text'] or ''} {Fields.shown_answer(value)}" for value in values)

    def without_document_text(self, row: Values) -> Values:
        return {"fields": None}

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        return [f"{name}: {Fields.shown_answer(answer)}" for name, answer in (row["fields"] or {}).items()]


def values_in(answer: Answer) -> list[Values]:
    """Return the values of a field's answer, whether or not the field is a list."""
    return answer if isinstance(answer, list) else [answer] if answer else []


def each_value(answer: Answer, change: Callable[[Values], Values]) -> Answer:
    """Return the answer in the same shape, with each of its values changed."""
    return list(map(change, answer)) if isinstance(answer, list) else change(answer) if answer else None


def listed_value(found: Values) -> str:
    """Return one value of a list as a spreadsheet's cell has it."""
    value = found["text"] if found["value"] is None else found["value"]
    return value if isinstance(value, str) else f"{Decimal(str(value)).normalize():f}"


def _cell(field: Field, found: Values) -> object:
    if found["value"] is None:  # A date without a year has only its text.
        return found["text"]
    return date.fromisoformat(found["value"]) if field["type"] == DATE else found["value"]


def _asked_type(field: Field) -> str | list[str]:
    return f"{field['type']}+" if field.get("many") else field["type"]


def _has_choices(fields: Sequence[Field]) -> bool:
    return any(isinstance(field["type"], list) for field in fields)


def _present_versions(fields: Sequence[Field]) -> tuple[int, int]:
    return SPANS_VERSION if fields else 0, SCORER_VERSION if _has_choices(fields) else 0
