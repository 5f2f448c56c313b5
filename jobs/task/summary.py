"""A summary of a few sentences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from jobs.errors import UsageError
from jobs.task.languages import find_language
from jobs.task.options import TaskOptions
from jobs.task.question import Correction, Question, Values, with_page
from jobs.typed import check_text, tidy
from jobs.units import counted

DEFAULT_SENTENCES, PART_SENTENCES, MAX_SENTENCES = 2, 3, 20
MAX_INSTRUCTIONS_CHARACTERS = 2000
MAX_TYPED_CHARACTERS = 20_000
_SENTENCE_WEIGHT = 450
#: Raise it when summaries that are stored should be made again, even with `--new-only`.
SUMMARY_VERSION = 1


class Style(StrEnum):
    QUOTED = "quoted"
    CHECKED = "checked"
    WRITTEN = "written"


@dataclass(frozen=True)
class Summary(Question):
    name = "summary"
    columns = ("summary", "part_summaries", "summary_sentences")
    part_keys = ("summary", "language", "script", "draft", "passages", "is_thread", "brief")
    writes = rereads = True

    sentences: int = 0
    instructions: str = ""
    language: str = ""  # "" is each document's own
    summary_style: str = ""
    summary_version: int = 0  # SUMMARY_VERSION when the job was submitted

    @classmethod
    def parse(cls, options: TaskOptions) -> Self:
        sentences = options.get("sentences")
        if sentences is not None and not 1 <= sentences <= MAX_SENTENCES:
            raise UsageError.naming("{sentences} must be from 1 to {}, not {}.", MAX_SENTENCES, sentences)
        instructions = tidy(options.get("instructions") or "")
        check_text(instructions, "The text of the instructions", MAX_INSTRUCTIONS_CHARACTERS)
        typed_language = options.get("language")
        language = "" if typed_language is None else _language(tidy(typed_language))
        style = options.get("summary_style")
        if not (options.get("summarize") or sentences or instructions or language or style is not None):
            return cls()
        chosen = _style(style, instructions, language).value
        return cls(sentences or DEFAULT_SENTENCES, instructions, language, chosen, SUMMARY_VERSION)

    @property
    def versions(self) -> tuple[int, ...]:
        return (self.summary_version,)

    def reuse_key(self) -> list[Any]:
        return [self.sentences, self.instructions, self.language, self.summary_style, SUMMARY_VERSION]

    def weight(self, parts: int) -> int:
        return _SENTENCE_WEIGHT * (self.sentences + (parts * PART_SENTENCES if parts > 1 else 0))

    def can_combine(self, parts: Sequence[Values]) -> bool:
        needed = "brief" if self.summary_style == Style.QUOTED else "summary"
        return all(part["summary" if part["level"] else needed] is not None for part in parts)

    def describe(self) -> str:
        return f"summarize in {counted(self.sentences, 'sentence')}"

    def needs_whole_text(self) -> str | None:
        return "A summary"

    def answer_in(self, row: Values, name: str) -> Values:
        return {"summary": row["summary"], "summary_sentences": row["summary_sentences"]}

    def typed_answer(self, typed: str) -> Values:
        summary = tidy(typed)
        if not summary:
            raise UsageError("The summary is empty.")
        check_text(summary, "The summary", MAX_TYPED_CHARACTERS)
        return {"summary": summary, "summary_sentences": [{"text": summary, "quoted": False, "evidence": []}]}

    def shown_answer(self, answer: Values) -> str:
        return tidy(answer["summary"] or "")

    def correctable(self) -> dict[str, Any]:
        return {self.name: [self.language, self.instructions]}

    def name_for(self, correction: Correction) -> str | None:
        """Accept only a correction with this language and these instructions: English does not answer for Korean."""
        return self.name if correction.asked == [self.language, self.instructions] else None

    def corrected(self, row: Values, name: str, answer: Values) -> Values:
        return {**answer, "summary_doubt": None}

    def text_to_combine(self, parts: Sequence[Values]) -> str:
        top = max(part["level"] for part in parts)
        drafts = (part["summary"] if part["draft"] is None else part["draft"] for part in parts if part["level"] == top)
        return "\n\n".join(filter(None, drafts))

    def fill_in(self, row: Values) -> Values:
        sentences = row["summary_sentences"] or ()
        paged = [
            sentence | {"evidence": [with_page(span, row) for span in sentence["evidence"]]} for sentence in sentences
        ]
        return {"summary_sentences": paged or None}

    def without_document_text(self, row: Values) -> Values:
        """Drop the evidence, and a quoted summary. A `checked` one is as close to the document as a quote."""
        is_quoted = self.summary_style in (Style.QUOTED, Style.CHECKED)
        return {"summary": None if is_quoted else row["summary"], "summary_sentences": None}

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        parts = enumerate(row["part_summaries"] or () if with_parts else (), 1)
        return [row["summary"] or "", *(f"Part {number}: {summary}" for number, summary in parts)]


def _style(typed: str | None, instructions: str, language: str) -> Style:
    if typed is None:
        return Style.WRITTEN if instructions or language else Style.QUOTED
    name = typed.strip().lower()
    if name not in list(Style):
        raise UsageError.naming("{summary_style} takes {}, not {!r}.", ", ".join(Style), typed[:40])
    if language and name != Style.WRITTEN:
        raise UsageError.naming("A {} summary keeps the document's own words, so it cannot go with {language}.", name)
    return Style(name)


def _language(typed: str) -> str:
    """Return a language's English name. One that is not in the table is named to the model as it was typed."""
    locale = re.fullmatch(r"([A-Za-z]{2})[-_]\w{2,4}(\.[\w-]+)?", typed)
    if known := find_language(locale[1] if locale else typed):
        return known.name
    if locale or not re.fullmatch(r"(?=[^\W\d_]).{4,40}", typed) or not typed.isprintable():
        raise UsageError.naming(
            "{language} does not know {!r}. Give the language's English name, such as Korean.", typed[:40]
        )
    return typed
