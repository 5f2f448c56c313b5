"""A condition on a field or a column, and the rows that meet it. `jobs/review/conditions.py` parses typed ones."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jobs.errors import UsageError
from jobs.results.values import TIME, Askable, Value
from jobs.task.field_lists import DATE, MONEY

OPPOSITES = {"!=": "=", "!~": "~"}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~": operator.contains,
}


@dataclass(frozen=True)
class Condition:
    """A list meets it if any of its values does. `!=` and `!~` choose exactly the rows that `=` and `~` do not."""

    name: str
    operator: str
    #: None stands for having no value. A date is ISO text, and may end after its year or month.
    value: Any = None
    #: Those that a sum's sign can stand for. None leaves the currency open.
    currencies: frozenset[str | None] | None = None
    #: In place of `value`: all the values that a row has, and no others.
    whole: tuple[Value, ...] | None = None

    def judge(self, asked: Askable, rows: Sequence[list[Value]]) -> list[bool | None]:
        """Return whether each row meets it, or None for one that fails for having nothing to compare."""
        is_negated = self.operator in OPPOSITES
        if self.whole is not None:
            length = len(self.whole[0][0]) if self.whole and asked.kind in (DATE, TIME) else None
            meant = asked.as_whole(self.whole, length)
            return [(asked.as_whole(values, length) == meant) != is_negated for values in rows]
        if self.value is None:
            return [(bool(values) and ("", None) not in values) == is_negated for values in rows]
        if asked.kind == MONEY:
            rows = self._in_one_currency(rows)
        test, meant = _TESTS[OPPOSITES.get(self.operator, self.operator)], asked.comparable(self.value)
        comparable = operator.itemgetter(slice(len(meant))) if asked.kind in (DATE, TIME) else asked.comparable
        met = [any(test(comparable(value), meant) for value, _ in values) if values else None for values in rows]
        return [not each for each in met] if is_negated else met

    def _in_one_currency(self, rows: Sequence[list[Value]]) -> Sequence[list[Value]]:
        """Drop the sums in other currencies, and refuse if that leaves several. Zero is the same in all of them."""
        if self.currencies is not None:
            rows = [[value for value in values if value[1] in self.currencies] for values in rows]
        found = sorted({currency for values in rows for _, currency in values if currency})
        if len(found) > 1 and self.value:
            example = f"{self.name}{self.operator}{self.value:f} {next(filter(str.isalpha, found), found[0])}"
            raise UsageError(f"{self.name} has sums in {', '.join(found)}. Name one currency, as in {example!r}.")
        return rows
