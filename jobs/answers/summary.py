"""A summary of a few sentences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from jobs.answers import Question, Values
from jobs.errors import UsageError
from jobs.languages import find_language
from jobs.typed import Flag, check_text, tidy
from jobs.units import counted

DEFAULT_SENTENCES, PART_SENTENCES, MAX_SENTENCES = 2, 3, 20
MAX_INSTRUCTIONS_CHARACTERS = 2000
_SENTENCE_WEIGHT = 450


@dataclass(frozen=True)
class SummaryOptions:
    summarize: Annotated[bool, Flag("Summarize each document. A job with no labels does so anyway.")] = False
    sentences: Annotated[int | None, Flag("The most sentences in a summary. Default: 2.", "N")] = None
    instructions: Annotated[str | None, Flag("What a summary should dwell on.", "TEXT")] = None
    language: Annotated[
        str | None, Flag("The summaries' language, such as Korean or ko. Default: each document's.", "NAME")
    ] = None


@dataclass(frozen=True)
class Summary(Question):
    name = "summary"
    columns = ("summary", "part_summaries")
    part_keys = ("summary", "language", "script")
    writes = rereads = True

    sentences: int = 0
    instructions: str = ""
    language: str = ""  # "" is each document's own

    @classmethod
    def parse(cls, typed: SummaryOptions) -> Self:
        if typed.sentences is not None and not 1 <= typed.sentences <= MAX_SENTENCES:
            raise UsageError(f"--sentences must be from 1 to {MAX_SENTENCES}, not {typed.sentences}.")
        instructions = tidy(typed.instructions or "")
        check_text(instructions, "--instructions", MAX_INSTRUCTIONS_CHARACTERS)
        language = "" if typed.language is None else _language(tidy(typed.language))
        is_asked = typed.summarize or typed.sentences or instructions or language
        return cls(typed.sentences or DEFAULT_SENTENCES, instructions, language) if is_asked else cls()

    def reuse_key(self) -> list[Any]:
        return [self.sentences, self.instructions, self.language]

    def weight(self, parts: int) -> int:
        return _SENTENCE_WEIGHT * (self.sentences + (parts * PART_SENTENCES if parts > 1 else 0))

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return all(part["summary"] is not None for part in parts)

    def describe(self) -> str:
        return f"summarize in {counted(self.sentences, 'sentence')}"

    def needs_whole_text(self) -> str | None:
        return "A summary"

    def text_to_combine(self, parts: Sequence[Values]) -> str:
        top = max(part["level"] for part in parts)
        return "\n\n".join(part["summary"] for part in parts if part["level"] == top and part["summary"])

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        parts = enumerate(row["part_summaries"] or () if with_parts else (), 1)
        return [row["summary"] or "", *(f"Part {number}: {summary}" for number, summary in parts)]


def _language(typed: str) -> str:
    """A language that is not in the table is named to the model as it was typed."""
    locale = re.fullmatch(r"([A-Za-z]{2})[-_]\w{2,4}(\.[\w-]+)?", typed)
    if known := find_language(locale[1] if locale else typed):
        return known.name
    if locale or not re.fullmatch(r"(?=[^\W\d_]).{4,40}", typed) or not typed.isprintable():
        raise UsageError(f"--language does not know {typed[:40]!r}. Give the language's English name, such as Korean.")
    return typed
