"""What a job does to each of its documents."""

import re
import unicodedata
from dataclasses import dataclass

from jobs.errors import UsageError

DEFAULT_SENTENCES = 2
MAX_SENTENCES = 20
MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 100


@dataclass(frozen=True)
class Task:
    sentences: int = 0  # 0: no summary
    labels: tuple[str, ...] = ()

    def weight(self, characters: int) -> int:
        """Roughly what a document costs, in characters of input. Only the ETA depends on it."""
        return characters + 450 * self.sentences + (100 + len("".join(self.labels)) if self.labels else 0)


def parse_task(summarize: bool, sentences: int | None, labels: list[str] | None) -> Task:
    if sentences is not None and not 1 <= sentences <= MAX_SENTENCES:
        raise UsageError(f"--sentences must be from 1 to {MAX_SENTENCES}, not {sentences}.")
    wants_summary = summarize or sentences is not None or labels is None
    return Task(
        sentences=(sentences or DEFAULT_SENTENCES) if wants_summary else 0,
        labels=() if labels is None else _parse_labels(",".join(labels)),
    )


def _parse_labels(typed: str) -> tuple[str, ...]:
    parts = re.split(r"[,，、\n]", unicodedata.normalize("NFC", typed))
    labels = tuple(" ".join(part.split()) for part in parts if part.strip())
    if len(labels) < 2:
        raise UsageError(f"--labels needs at least two labels with commas between them, not {typed!r}.")
    if len(labels) > MAX_LABELS:
        raise UsageError(f"--labels takes at most {MAX_LABELS} labels, not {len(labels)}.")
    seen: set[str] = set()
    for label in labels:
        if len(label) > MAX_LABEL_CHARACTERS:
            raise UsageError(f"The label {label[:30]!r}… is over {MAX_LABEL_CHARACTERS} characters long.")
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
            raise UsageError(f"The label {label!r} has control characters or is not UTF-8.")
        if label.casefold() in seen:
            raise UsageError(f"The label {label!r} is a duplicate. Labels must differ by more than case.")
        seen.add(label.casefold())
    return labels
