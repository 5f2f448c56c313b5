"""What a job's page offers to filter, sort and total by. The fields' types decide it, so nobody types a condition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from jobs.results.values import CHOICE, Askable
from jobs.task import Task
from jobs.task.field_lists import DATE, MONEY, NUMBER, TEXT, YES_NO
from jobs.task.label import Label

#: The words for the lowest first, and for the highest first.
_DIRECTIONS = {
    DATE: ("earliest first", "latest first"),
    MONEY: ("smallest first", "largest first"),
    NUMBER: ("smallest first", "largest first"),
    YES_NO: ("no first", "yes first"),
    CHOICE: ("as listed", "in reverse"),
}
# A report holds a table for each pair of these.
_REPORTED_SUMS, _REPORTED_GROUPS = 3, 6


@dataclass(frozen=True)
class Controls:
    """Each mapping gives the words for a value of the address."""

    fields: Sequence[Askable]
    orders: dict[str, str]
    sums: list[str]
    groups: dict[str, str]

    @classmethod
    def of(cls, task: Task, fields: Sequence[Askable], is_live: bool) -> Self:
        orders, groups = {"path": "Path, A to Z", "-path": "Path, Z to A"}, {}
        if task.question(Label).labels:
            orders |= {"label": "Label, A to Z", "-label": "Label, Z to A"}
            orders |= {"confidence": "Least sure first", "-confidence": "Surest first"}
            groups["label"] = "label"
        for asked in fields:
            rising, falling = _DIRECTIONS.get(asked.kind, ("A to Z", "Z to A"))
            orders |= {asked.name: f"{asked.name}, {rising}", f"-{asked.name}": f"{asked.name}, {falling}"}
        groups |= {asked.name: asked.name for asked in fields if asked.kind in (TEXT, CHOICE, YES_NO)}
        for period in ("month", "year"):
            groups |= {f"{asked.name}:{period}": f"{period} of {asked.name}" for asked in fields if asked.kind == DATE}
        sums = [asked.name for kind in (MONEY, NUMBER) for asked in fields if asked.kind == kind]
        if is_live:
            rest = {asked.name: asked.name for asked in fields if asked.kind not in (DATE, MONEY)}
            return cls(fields, orders, sums, groups | rest)
        return cls(fields, orders, sums[:_REPORTED_SUMS], dict(list(groups.items())[:_REPORTED_GROUPS]))

    @property
    def kinds(self) -> dict[str, str]:
        return {asked.name: asked.kind for asked in self.fields}
