"""What passes between the store and the planner of a job with `--fast`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Self


class Shortcut(StrEnum):
    """Where a label came from that no full read gave. Only rows of earlier releases have `skim` in theirs."""

    SKIM = "skim"
    CLASSIFIER = "classifier"
    BOTH = "skim+classifier"


@dataclass(frozen=True, slots=True)
class Guess:
    label: str
    certainty: float
    shortcut: Shortcut = Shortcut.CLASSIFIER
    drawn_rows: int = 0  # how many of its rows are in the sample


@dataclass(slots=True)
class Entry:
    """One text of the job."""

    document_id: int
    text_bytes: int
    rows: int = 1  # the documents that will share its answer
    is_held: bool = False
    is_scan: bool = False  # its pages have not been read, so there is nothing to guess from
    is_reused: bool = False  # from an earlier job
    label: str | None = None  # of a full read
    vector: str | None = None  # from a full read or a skim, as it is stored
    is_skimmed: bool = False  # a skim was tried, which may have failed
    guess: Guess | None = None  # as it was when the sample was drawn


@dataclass(frozen=True)
class RoundProgress:
    """All that one round passes to the next, besides the entries. It is stored as JSON."""

    pilot: Sequence[int] = ()  # document ids
    rounds: int = 0  # of learning
    sample_rows: int = 0
    tolerated_misses: int = 0
    # Of the sample, down to the cut and with the miss that made it.
    compared_rows: int = 0
    missed_rows: int = 0
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})

    def noting(self, note: str) -> Self:
        return self if note in self.notes else replace(self, notes=[*self.notes, note])


@dataclass(frozen=True)
class Move:
    """A round's plan, by document id. The next round must be able to go on from any beginning of it."""

    progress: RoundProgress
    guesses: Mapping[int, Guess] = field(default_factory=dict)
    accepted: Mapping[int, Guess] = field(default_factory=dict)
    skims: Sequence[Entry] = ()
    reads: Sequence[int] = ()
    is_last: bool = False  # whatever is still held is read in full
