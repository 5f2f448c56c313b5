"""The fields and columns that rows can be chosen, sorted and totalled by, and their values in a row.

The database only picks a value out. Comparing is left to Python, as SQLite and PostgreSQL differ in how they fold case
and order text, and neither adds stored numbers exactly.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Text, func, select

from jobs.errors import UsageError
from jobs.store.search.words import fold
from jobs.store.states import State
from jobs.store.tables import documents
from jobs.task import Task
from jobs.task.field_lists import ID, MONEY, NUMBER, TEXT
from jobs.task.fields import Fields, values_in
from jobs.task.label import Label
from jobs.task.signs import currency_or_sign
from jobs.typed import tidy

CHOICE, TIME, SHARE = "choice", "time", "share"
_PLAIN = {
    "path": TEXT,
    "label": CHOICE,
    "labels": CHOICE,
    "confidence": SHARE,
    "summary": TEXT,
    "reply": TEXT,
    "state": CHOICE,
    "error": TEXT,
    "mail_from": TEXT,
    "mail_to": TEXT,
    "mail_date": TIME,
    "mail_subject": TEXT,
    "change": TEXT,
    "read_share": SHARE,
    "read_tokens": NUMBER,
    "finished_at": TIME,
    "id": NUMBER,
}

#: A value and its currency. A date is ISO text, and a sum or a number is a Decimal.
Value = tuple[Any, str | None]


@dataclass(frozen=True)
class Askable:
    """A field or a column of results, with the type by which it is compared."""

    name: str
    kind: str  # a field's type, or CHOICE, TIME or SHARE
    many: bool = False
    choices: tuple[str, ...] = ()
    field: str = ""  # the field that holds it, or "" for a plain column
    key: str = "value"  # its place in that field's answer

    def source(self, dialect: str) -> ColumnElement[Any]:
        """Return the SQL for the cells that `read` takes."""
        if self.field:
            return _answer_to(self.field, dialect)
        if self.name == "labels":  # They are stored only with `--multi-label`.
            return func.coalesce(documents.c.labels.cast(Text), "") + "\n" + func.coalesce(documents.c.label, "")
        return documents.c[self.name]

    def read(self, cells: Sequence[Any]) -> list[list[Value]]:
        """Return each cell's values. A date without a year has none."""
        if self.field:
            answers = json.loads(f"[{','.join(cell or 'null' for cell in cells)}]")
            return [self._of_answer(answer) if answer else [] for answer in answers]
        if self.name == "labels":
            pairs = (cell.split("\n") for cell in cells)
            return [
                [(name, None) for name in (json.loads(every) if every else [best]) if name] for every, best in pairs
            ]
        if self.kind in (NUMBER, SHARE):
            return [[] if cell is None else [(Decimal(str(cell)), None)] for cell in cells]
        if self.kind == TIME:
            return [[(cell.isoformat(), None)] if cell else [] for cell in cells]
        return [[(cell, None)] if cell else [] for cell in cells]

    def _of_answer(self, answer: Any) -> list[Value]:
        if self.kind in (MONEY, NUMBER):
            # The shortest text of a float is the decimal number that was written in the document.
            return [
                (Decimal(str(found["value"])), currency_or_sign(found) if self.kind == MONEY else None)
                for found in values_in(answer)
                if found["value"] is not None
            ]
        if self.key == "currency":
            # In a list that has some currencies, "" stands for a sum with none.
            currencies = [currency_or_sign(found) or "" for found in values_in(answer)]
            return [(currency, None) for currency in currencies] if any(currencies) else []
        return [(found[self.key], None) for found in values_in(answer) if found.get(self.key) is not None]

    def comparable(self, value: Any) -> Any:
        """Return the form in which a value is compared. A field's choices rank as they were listed."""
        if self.kind == CHOICE and self.field:
            return self.choices.index(value) if value in self.choices else len(self.choices)
        if self.kind == ID:
            return "".join(fold(value).split())
        return " ".join(fold(value).split()) if self.kind in (TEXT, CHOICE) else value

    def as_whole(self, values: Sequence[Value], length: int | None) -> tuple[tuple[str, Any], ...]:
        """Return the form in which all of a row's values are compared at once. `length` cuts a date to its period."""
        cut = ((value[:length] if length else value, currency) for value, currency in values)
        return tuple(sorted({(currency or "", self.comparable(value)) for value, currency in cut}))


def askable(task: Task) -> dict[str, Askable]:
    """Return what can be asked of a job, fields first. As in a spreadsheet, a field `state` becomes `field_state`."""
    labels = task.question(Label).labels
    choices = {"label": labels, "labels": labels, "state": tuple(map(str, State))}
    plain = {name: Askable(name, kind, name == "labels", choices.get(name, ())) for name, kind in _PLAIN.items()}
    taken, found = set(plain), {}

    def free(name: str) -> str:
        while name.casefold() in taken:
            name = f"field_{name}"
        taken.add(name.casefold())
        return name

    for field in task.question(Fields).fields:
        name, kind, many = free(field["name"]), field["type"], field.get("many", False)
        if isinstance(kind, list):
            found[name] = Askable(name, CHOICE, many, tuple(kind), field["name"])
        else:
            found[name] = Askable(name, kind, many, (), field["name"])
        if kind == MONEY:
            name = free(f"{field['name']}_currency")
            found[name] = Askable(name, TEXT, many, (), field["name"], "currency")
    return found | plain


def find_askable(task: Task, typed: str, option: str) -> Askable:
    """Return the field or column of this name, in any case. `option` is a placeholder for the error."""
    known = askable(task)
    by_name = {f"field_{each.field}".casefold(): each for each in reversed(known.values()) if each.field}
    by_name |= {name.casefold(): each for name, each in known.items()}
    if found := by_name.get(tidy(typed).casefold()):
        return found
    fields = ", ".join(name for name, each in known.items() if each.field)
    raise UsageError.naming(
        option + " knows no field or column {!r}. The job has {}. The columns are {}.",
        typed.strip()[:60],
        f"the fields {fields}" if fields else "no fields",
        ", ".join(_PLAIN),
    )


def _answer_to(field: str, dialect: str) -> ColumnElement[str]:
    """Select a field's answer as JSON text."""
    if dialect != "sqlite":
        return documents.c.fields.op("->")(field).cast(Text)
    if '"' in field:  # No path of an older SQLite can hold a quotation mark.
        each = func.json_each(documents.c.fields).table_valued("key", "value")
        return select(each.c.value).where(each.c.key == field).scalar_subquery()
    # An older SQLite compares the key as it is stored, with its escapes.
    return func.json_extract(documents.c.fields, f"$.{json.dumps(field)}", type_=Text)
