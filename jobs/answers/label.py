"""A label: one of the user's categories, or every one that fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from jobs.answers import Question, Values
from jobs.answers.label_lists import labels_in_file, typed_labels
from jobs.errors import UsageError
from jobs.typed import Flag, parse_share

DOUBT_BELOW = 0.7


@dataclass(frozen=True)
class LabelOptions:
    labels: Annotated[list[str] | None, Flag("Give each document one of these labels.", "A,B,C")] = None
    labels_file: Annotated[
        Path | None, Flag("Labels with descriptions: TOML, CSV, JSON, or `label: description` lines.", "FILE")
    ] = None
    multi_label: Annotated[bool, Flag("Give each document every label that fits.")] = False
    min_confidence: Annotated[
        str | None, Flag("Mark a row for review if its confidence is lower: 0.8, or 80%. With 0, none is.", "P")
    ] = None

    def given_labels(self) -> dict[str, str]:
        if self.labels is not None and self.labels_file is not None:
            raise UsageError("Give --labels or --labels-file, not both.")
        if self.labels_file is not None:
            return labels_in_file(self.labels_file)
        return {} if self.labels is None else typed_labels(",".join(self.labels))


@dataclass(frozen=True)
class Label(Question):
    name = "label"
    columns = ("label", "confidence", "scores", "labels")
    part_keys = ("scores", "fits")

    labels: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()  # of the labels, in their order; empty if none has one
    multi_label: bool = False
    min_confidence: float = 0.0
    doubt_below: float = 0.0  # stands in for it when none is given, and asks the model nothing more

    @classmethod
    def parse(cls, typed: LabelOptions, labels: dict[str, str] | None = None) -> Self:
        labels = labels or typed.given_labels()
        if not labels and (typed.multi_label or typed.min_confidence is not None):
            raise UsageError("--multi-label and --min-confidence need --labels or --labels-file.")
        asked = cls(tuple(labels), tuple(labels.values()) if any(labels.values()) else (), typed.multi_label)
        if typed.min_confidence is None:
            return replace(asked, doubt_below=DOUBT_BELOW) if labels else asked
        return replace(asked, min_confidence=parse_share(typed.min_confidence, "--min-confidence", 0))

    @property
    def described(self) -> dict[str, str]:
        return dict(zip(self.labels, self.descriptions or [""] * len(self.labels), strict=True))

    @property
    def checks_each(self) -> bool:
        """Whether the model is also asked of each label, on its own, if it fits."""
        return self.multi_label or self.min_confidence > 0

    def reuse_key(self) -> list[Any]:
        return [sorted(self.described.items()), self.multi_label, self.checks_each]

    def weight(self, parts: int) -> int:
        listed = len("".join(self.labels + self.descriptions).encode()) + 12 * len(self.labels)
        return parts * (100 + listed + (listed + 100 * len(self.labels)) * self.checks_each)

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return all(part["scores"] for part in parts if part["level"] == 0)

    def describe(self) -> str:
        return f"label as {', '.join(self.labels)}"

    def needs_whole_text(self) -> str | None:
        return "--multi-label" if self.multi_label else None

    def review_below(self) -> dict[str, float]:
        return {"confidence": self.min_confidence or self.doubt_below}

    def fill_in(self, row: Values) -> Values:
        return {"labels": row["labels"] or [row["label"]]} if row["label"] else {}

    @staticmethod
    def heading(row: Values) -> str:
        return ", ".join([f"{row['label']} ({row['confidence']:.0%})", *row["labels"][1:]]) if row["label"] else ""
