"""A label: one of the user's categories, or every one that fits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jobs.errors import UsageError
from jobs.task.label_lists import parse_labels
from jobs.task.options import TaskOptions
from jobs.task.question import SCORER_VERSION, Correction, Question, Values
from jobs.typed import parse_share, tidy

DOUBT_BELOW = 0.7
FITS_NONE = "It may fit none of the labels."
# Learning leaves a row alone if it would only move its confidence by less than this.
_LEAST_CHANGE = 0.01
_ODDS_TO_STAY = 0.5
_CERTAIN: dict[str, Any] = {"confidence": 1.0, "label_doubt": None}


@dataclass(frozen=True)
class Label(Question):
    name = "label"
    columns = ("label", "confidence", "scores", "labels")
    unshown = ("vector",)
    part_keys = ("scores", "gains", "odds_of_none", "vector")
    quotes, teaches = False, True

    labels: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()  # of the labels, in their order; empty if none has one
    multi_label: bool = False
    min_confidence: float | None = None  # None marks rows under DOUBT_BELOW
    learn: bool = False  # no part of the reuse key, as it changes nothing that the model is asked
    scorer_version: int = 0  # SCORER_VERSION when the job was submitted

    @classmethod
    def parse(cls, options: TaskOptions) -> Self:
        labels = parse_labels(options.get("labels"))
        multi_label = options.get("multi_label", False)
        min_confidence = options.get("min_confidence")
        if not labels and (multi_label or min_confidence is not None):
            raise UsageError.naming("{multi_label} and {min_confidence} need {labels|labels_file}.")
        if options.get("learn") and (options.get("no_learn") or not labels):
            raise UsageError.naming("{learn} needs {labels|labels_file}, and cannot go with {no_learn}.")
        learn = bool(labels) and options.get("learn", True) and not options.get("no_learn")
        descriptions = tuple(labels.values()) if any(labels.values()) else ()
        share = None if min_confidence is None else parse_share(min_confidence, "{min_confidence}", 0)
        return cls(tuple(labels), descriptions, multi_label, share, learn, SCORER_VERSION if labels else 0)

    @property
    def described(self) -> dict[str, str]:
        return dict(zip(self.labels, self.descriptions or [""] * len(self.labels), strict=True))

    @property
    def embeds(self) -> bool:
        return True

    def reuse_key(self) -> list[Any]:
        return [sorted(self.described.items()), self.multi_label, self.min_confidence != 0, SCORER_VERSION]

    @property
    def versions(self) -> tuple[int, ...]:
        return (self.scorer_version,)

    def weight(self, parts: int) -> int:
        each = 12 + len("".join(self.labels + self.descriptions).encode()) // len(self.labels)
        checked = len(self.labels) if self.multi_label else 2
        return parts * (200 + each * min(len(self.labels), 12) + (each + 60) * checked)

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return all(part["vector"] for part in parts if part["level"] == 0)

    def describe(self) -> str:
        return f"label as {', '.join(self.labels)}"

    def needs_whole_text(self) -> str | None:
        return "{multi_label}" if self.multi_label else None

    def answer_in(self, row: Values, name: str) -> list[str]:
        return list(row["labels"] or [row["label"]])

    def typed_answer(self, typed: str) -> list[str]:
        whole = self.spelled([tidy(typed)])
        names = [tidy(name) for name in re.split(r";" if ";" in typed else r",", typed) if name.strip()]
        if whole or (names and all(self.spelled([name]) for name in names) and (self.multi_label or len(names) == 1)):
            return whole or self.spelled(names)
        raise UsageError(f"The job has no label {tidy(typed)[:60]!r}. It has {', '.join(self.labels)}.")

    def spelled(self, names: Sequence[str]) -> list[str]:
        """Those that are its labels, in any case."""
        by_name = {label.casefold(): label for label in self.labels}
        return list(dict.fromkeys(by_name[name.casefold()] for name in names if name.casefold() in by_name))

    def shown_answer(self, answer: list[str]) -> str:
        return "; ".join(answer)

    def correctable(self) -> dict[str, Any]:
        return {self.name: list(self.labels)}

    def name_for(self, correction: Correction) -> str | None:
        """Labels may come and go. But two sets that share only an `other` ask different things."""
        is_alike = 2 * len(self.spelled(correction.asked)) > min(len(self.labels), len(correction.asked))
        return self.name if is_alike and self.spelled(correction.answer) else None

    def corrected(self, row: Values, name: str, answer: list[str]) -> Values:
        labels = self.spelled(answer)
        return {"label": labels[0], "labels": labels if self.multi_label else None} | _CERTAIN

    def learned(self, row: Values, leaning: Values) -> Values:
        scores = row["scores"]
        if not scores:  # A shortcut's label is a guess at what a full read would give, with all that was learned.
            return {}
        logits = {label: leaning["model_weight"] * scores[label] + leaning["logits"][label] for label in self.labels}
        best = max(logits, key=logits.__getitem__)
        odds = {label: math.exp(logit - logits[best]) for label, logit in logits.items()}
        confidence = 1 / sum(odds.values())
        if best == row["label"] and abs(confidence - row["confidence"]) < _LEAST_CHANGE:
            return {}
        # The other labels were each judged to fit on their own, but the model's best may only have been the best.
        others = [
            label
            for label in row["labels"] or ()
            if label != best and (label != row["label"] or odds[label] >= _ODDS_TO_STAY)
        ]
        return {"label": best, "confidence": confidence, "labels": [best, *others] if self.multi_label else None}

    def review_below(self) -> dict[str, float]:
        return {"confidence": DOUBT_BELOW if self.min_confidence is None else self.min_confidence}

    def fill_in(self, row: Values) -> Values:
        return {"labels": row["labels"] or [row["label"]]} if row["label"] else {}

    @staticmethod
    def heading(row: Values) -> str:
        return ", ".join([f"{row['label']} ({row['confidence']:.0%})", *row["labels"][1:]]) if row["label"] else ""
