"""A person who corrects rows while their jobs run, and remembers what each answer may be."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from benchmarks.chaos.commands import Commands
from benchmarks.chaos.stock import Stock
from tests.support.site import Site

_ANSWERS = {
    "short": ("label", "summary"),
    "long": ("summary",),
    "scans": ("summary",),
    "fields": ("fields.total",),
    "second": ("label", "summary", "summary"),  # A row whose label is corrected needs no second opinion.
    "nights": ("label",),
}
_LABELS = ("a", "b")


@dataclass
class Answer:
    job_id: int
    path: str
    name: str
    lacked_opinion: bool
    allowed: set[str | None] = field(default_factory=lambda: {None})  # None stands for the model's own


class Corrections:
    def __init__(self, site: Site, stock: Stock, commands: Commands, chance: random.Random) -> None:
        self._site, self._stock, self._commands, self._chance = site, stock, commands, chance
        self._answers: dict[tuple[str, str], Answer] = {}  # by text and name, as a correction belongs to a text
        self.counts: Counter[str] = Counter()

    def choose(self) -> Answer | None:
        """Choose an answer of a recent job. Rows that have a second opinion to come are preferred."""
        kinds = {job_id: folder.kind for job_id, folder in self._stock.kept.items() if folder.kind in _ANSWERS}
        query = "SELECT job_id, path, text_digest, second_opinion FROM documents WHERE state = 'succeeded'"
        rows = self._site.sql(f"{query} AND job_id >= {min(list(kinds)[-6:], default=0)}")
        rows = [row for row in rows if row.job_id in kinds]
        to_come = [row for row in rows if kinds[row.job_id] == "second" and row.second_opinion != "given"]
        if not rows:
            return None
        row = self._chance.choice(to_come if to_come and self._chance.random() < 0.5 else rows)
        name = self._chance.choice(_ANSWERS[kinds[row.job_id]])
        return self._answers.setdefault((row.text_digest, name), Answer(row.job_id, row.path, name, row in to_come))

    def correct(self, answer: Answer, kill: bool = False) -> int | None:
        number = self.counts.total() + 1000
        value = {"label": self._chance.choice(_LABELS), "summary": f"Correction {number}."}.get(
            answer.name, str(number)
        )
        option = f"--field=total={value}" if answer.name == "fields.total" else f"--{answer.name}={value}"
        code = self._commands.run("correct", answer.job_id, answer.path, option, kill=kill)
        # One that was not acknowledged may have been stored or not.
        answer.allowed = {value} if code == 0 else answer.allowed | {value}
        self.counts["acknowledged" if code == 0 else "killed" if code is None else "refused"] += 1
        return code

    def audit(self, rows_of: dict[int, dict[str, Any]]) -> Iterator[tuple[str, object]]:
        for answer in self._answers.values():
            row = rows_of.get(answer.job_id, {}).get(answer.path)
            if not row or _persons(row, answer.name) not in answer.allowed:
                yield "lost", answer
            elif answer.lacked_opinion and row["second_opinion"] == "given" and None not in answer.allowed:
                self.counts["answers kept through a second opinion"] += 1
        twice = "SELECT text_digest, name FROM corrections GROUP BY text_digest, name HAVING count(*) > 1"
        yield from (("doubled", correction) for correction in self._site.sql(twice))


def _persons(row: dict[str, Any], name: str) -> str | None:
    if name not in (row["by_person"] or ()):
        return None
    return f"{float(row['fields']['total']['value']):.0f}" if name == "fields.total" else str(row[name])
