"""The options that say what to do with each document, and which files to take."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jobs.cli import options
from jobs.errors import UsageError
from jobs.labels import check_text, labels_in_file, tidy, typed_labels
from jobs.languages import find_language
from jobs.task import DEFAULT_AGREEMENT, DEFAULT_SENTENCES, Task

if TYPE_CHECKING:
    from jobs.intake.plan import Selection

MAX_SENTENCES = 20
MAX_INSTRUCTIONS_CHARACTERS = 2000
FEWEST_INPUT_TOKENS = 16
LOWEST_AGREEMENT = 0.5


@dataclass(frozen=True)
class TaskOptions:
    summarize: Annotated[
        bool, Option("--summarize", help="Summarize each document. A job with no labels does so anyway.")
    ] = False
    sentences: Annotated[int | None, Option(metavar="N", help="The most sentences in a summary. Default: 2.")] = None
    instructions: Annotated[str | None, Option(metavar="TEXT", help="What a summary should dwell on.")] = None
    language: Annotated[
        str | None,
        Option(metavar="NAME", help="The summaries' language, such as Korean or ko. Default: each document's."),
    ] = None
    labels: Annotated[list[str] | None, Option(metavar="A,B,C", help="Give each document one of these labels.")] = None
    labels_file: Annotated[
        Path | None,
        Option(
            metavar="FILE", parser=options.path, help="Labels with descriptions: TOML, or `label: description` lines."
        ),
    ] = None
    multi_label: Annotated[bool, Option("--multi-label", help="Give each document every label that fits.")] = False
    min_confidence: Annotated[
        str | None, Option(metavar="P", help="Mark a row for review if its confidence is lower: 0.8, or 80%.")
    ] = None
    fast: Annotated[bool, Option("--fast", help="For labels alone: read only as much as the answer needs.")] = False
    agreement: Annotated[
        str | None,
        Option(metavar="P", help="With --fast, the share of labels that must match a full read. Default: 0.95."),
    ] = None
    max_input_tokens: Annotated[
        int | None, Option(metavar="N", help="Read only the first N tokens of each document. Default: all.")
    ] = None
    ocr: options.Ocr = False
    ocr_language: options.OcrLanguage = None
    model: options.Model = None

    def given_labels(self) -> dict[str, str]:
        if self.labels is not None and self.labels_file is not None:
            raise UsageError("Give --labels or --labels-file, not both.")
        if self.labels_file is not None:
            return labels_in_file(self.labels_file)
        return {} if self.labels is None else typed_labels(",".join(self.labels))

    def task(self, labels: dict[str, str] | None = None) -> Task:
        labels = self.given_labels() if labels is None else labels
        if self.sentences is not None and not 1 <= self.sentences <= MAX_SENTENCES:
            raise UsageError(f"--sentences must be from 1 to {MAX_SENTENCES}, not {self.sentences}.")
        if self.max_input_tokens is not None and self.max_input_tokens < FEWEST_INPUT_TOKENS:
            raise UsageError(f"--max-input-tokens must be {FEWEST_INPUT_TOKENS} or more, not {self.max_input_tokens}.")
        if not labels and (self.multi_label or self.min_confidence is not None):
            raise UsageError("--multi-label and --min-confidence need --labels or --labels-file.")
        instructions = tidy(self.instructions or "")
        check_text(instructions, "--instructions", MAX_INSTRUCTIONS_CHARACTERS)
        language = "" if self.language is None else _language(tidy(self.language))
        wants_summary = self.summarize or self.sentences or instructions or language or not labels
        return Task(
            sentences=(self.sentences or DEFAULT_SENTENCES) if wants_summary else 0,
            labels=tuple(labels),
            descriptions=tuple(labels.values()) if any(labels.values()) else (),
            multi_label=self.multi_label,
            min_confidence=0.0 if self.min_confidence is None else _share(self.min_confidence, "--min-confidence", 0),
            instructions=instructions,
            language=language,
            max_input_tokens=self.max_input_tokens or 0,
            ocr_language=options.ocr_language(self.ocr, self.ocr_language),
            agreement=self._agreement(bool(labels), bool(wants_summary)),
        )

    def _agreement(self, has_labels: bool, wants_summary: bool) -> float:
        """Naming an agreement asks for `--fast` too."""
        if not self.fast and self.agreement is None:
            return 0.0
        if not has_labels:
            raise UsageError("--fast needs --labels or --labels-file.")
        if wants_summary or self.multi_label:
            needing = "A summary" if wants_summary else "--multi-label"
            raise UsageError(f"{needing} needs the whole of each document, so it cannot go with --fast.")
        return DEFAULT_AGREEMENT if self.agreement is None else _share(self.agreement, "--agreement", LOWEST_AGREEMENT)


def _language(typed: str) -> str:
    """A language that is not in the table is named to the model as it was typed."""
    locale = re.fullmatch(r"([A-Za-z]{2})[-_]\w{2,4}(\.[\w-]+)?", typed)
    if known := find_language(locale[1] if locale else typed):
        return known.name
    if locale or not re.fullmatch(r"(?=[^\W\d_]).{4,40}", typed) or not typed.isprintable():
        raise UsageError(f"--language does not know {typed[:40]!r}. Give the language's English name, such as Korean.")
    return typed


def _share(typed: str, option: str, lowest: float) -> float:
    if number := re.fullmatch(r"\s*(\d{0,3}[.,]?\d{1,17})\s*(%?)\s*", typed, re.ASCII):
        value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if lowest <= value <= 1:
            return value
    raise UsageError(f"{option} must be from {lowest} to 1, such as 0.8 or 80%, not {typed!r}.")


@dataclass(frozen=True)
class FileOptions:
    include: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Read only what matches, such as '*.pdf'. May be repeated.")
    ] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Skip what matches, such as 'drafts/'. May be repeated.")
    ] = None
    modified_since: Annotated[
        str | None, Option(metavar="WHEN", help="Skip older files: 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w.")
    ] = None

    def selection(self, new_only: bool = False) -> "Selection":
        from jobs.intake.patterns import Patterns
        from jobs.intake.plan import Selection
        from jobs.window import parse_since

        since = None if self.modified_since is None else parse_since(self.modified_since, datetime.now(UTC))
        return Selection(new_only, since, Patterns(tuple(self.include or ()), tuple(self.exclude or ())))
