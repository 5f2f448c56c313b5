"""What a job with `--fast` does next. These functions only decide; docs/answers.md describes the rounds.

The constants here decide how much work is saved. The agreement rests on `bound` alone.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from jobs.store.fast import Entry, Guess, Move, RoundProgress
from jobs.task import Task
from jobs.task.label import Label
from worker.fast import bound
from worker.fast.guessing import Guessed

_PILOT_TEXTS = (30, 200)
_MOST_SAMPLED_SHARE = 0.6
_LEAST_CERTAINTY = 0.5
_MOST_ROUNDS = 12
_ROUND_SHARE = 0.5  # A round reads at most this share of what has been read, or else a fiftieth of what is left.
_SPENT_SHARE = 0.9  # Rounds go on until the guesses are expected to have only this share of the misses afforded.

_TOO_SMALL = "The job has too few documents to prove a shortcut on, so all were read in full."
_NO_GUESSES = "No guess could be proved, so all were read in full."
_SCANS = "Scans were read in full."


class Policy:
    def __init__(self, task: Task, entries: Sequence[Entry], guess: Callable[[], Guessed], seed: int) -> None:
        self._task = task
        self._entries = entries
        self._guess = guess
        self._seed = seed
        self._held = [entry for entry in entries if entry.is_held]
        self._least_certainty = max(_LEAST_CERTAINTY, task.question(Label).min_confidence or 0)
        # Rows of earlier nights must not buy misses for tonight's.
        labelled_rows = sum(entry.rows for entry in entries if entry.is_held or (entry.label and not entry.is_reused))
        self._afforded = bound.afforded_misses(labelled_rows, task.agreement)

    def next_move(self, progress: RoundProgress) -> Move:
        if progress.sample_rows:
            return self._judge_sample(progress)
        scans = [entry.document_id for entry in self._held if entry.is_scan]
        if scans:
            return Move(progress.noting(_SCANS), reads=scans, is_last=len(scans) == len(self._held))
        if move := self._prepare(progress):
            return move
        guessed = self._guess()
        return self._learn(progress, guessed) or self._draw_sample(progress, guessed)

    def _prepare(self, progress: RoundProgress) -> Move | None:
        """Read a pilot of random texts in full, as the first examples, and skim the rest."""
        if not progress.pilot:
            count = min(max(_PILOT_TEXTS[0], len(self._held) // 40), _PILOT_TEXTS[1])
            rows = sum(entry.rows for entry in self._held)
            sampled_share = bound.design(rows, self._afforded).rows / max(1, rows)
            if count >= (_MOST_SAMPLED_SHARE - sampled_share) * len(self._held):
                return _give_up(progress, _TOO_SMALL)
            drawn = random.Random(f"pilot {self._seed}").sample(self._held, count)
            progress = replace(progress, pilot=[entry.document_id for entry in drawn])
        pilot = set(progress.pilot)
        reads = [entry.document_id for entry in self._held if entry.document_id in pilot]
        skims = [entry for entry in self._held if not (entry.is_skimmed or entry.document_id in pilot)]
        return Move(progress, skims=skims, reads=reads) if skims or reads else None

    def _learn(self, progress: RoundProgress, guessed: Guessed) -> Move | None:
        """Read the most doubtful texts. Their answers teach the learner, which then doubts fewer."""
        certainties = {entry.document_id: 0.0 for entry in self._held}
        certainties |= {id_: guess.certainty for id_, guess in guessed.guesses.items()}
        ranked = sorted(self._held, key=lambda entry: certainties[entry.document_id])
        # The sample would cut off the guesses that hold the misses beyond these, so they may as well teach first.
        surplus = sum(entry.rows * (1 - certainties[entry.document_id]) for entry in ranked)
        surplus -= _SPENT_SHARE * self._afforded
        wanted = []
        for entry in ranked:
            if surplus <= 0 and certainties[entry.document_id] >= self._least_certainty:
                break
            wanted.append(entry.document_id)
            surplus -= entry.rows * (1 - certainties[entry.document_id])
        if progress.rounds >= _MOST_ROUNDS or len(wanted) <= len(self._held) // 100:
            return None
        most = max(1, int(_ROUND_SHARE * (len(self._entries) - len(self._held))), len(self._held) // 50)
        return Move(replace(progress, rounds=progress.rounds + 1), reads=wanted[:most])

    def _draw_sample(self, progress: RoundProgress, guessed: Guessed) -> Move:
        """Freeze the guesses and draw the sample to read. No guess may learn from the sample that judges it."""
        guesses = {id_: guess for id_, guess in guessed.guesses.items() if guess.certainty >= self._least_certainty}
        if not guesses:
            return _give_up(progress, _NO_GUESSES)
        rows = [entry.document_id for entry in self._held if entry.document_id in guesses for _ in range(entry.rows)]
        trial = bound.design(len(rows), self._afforded)
        drawn = Counter(random.Random(f"sample {self._seed}").sample(rows, trial.rows))
        held = (entry.document_id for entry in self._held)
        return Move(
            replace(progress, sample_rows=trial.rows, tolerated_misses=trial.tolerated),
            guesses={id_: replace(guess, drawn_rows=drawn[id_]) for id_, guess in guesses.items()},
            reads=[id_ for id_ in held if id_ in drawn or id_ not in guesses],
        )

    def _judge_sample(self, progress: RoundProgress) -> Move:
        sample = [(entry, entry.guess) for entry in self._entries if entry.guess for _ in range(entry.guess.drawn_rows)]
        unread = {entry.document_id for entry, _ in sample if entry.is_held}
        if unread:
            return Move(progress, reads=sorted(unread))
        # A row that failed is a miss, and one that was forgotten might have been the surest.
        misses = [guess.certainty for entry, guess in sample if entry.label != guess.label]
        misses += [math.inf] * (progress.sample_rows - len(sample))
        cut = bound.cut(misses, progress.tolerated_misses)
        # What the sample taught may still hold a guess back. Fewer guesses cannot be more misses.
        later = self._guess()

        def stands(document_id: int, guess: Guess) -> bool:
            now = later.guesses.get(document_id, guess)
            return guess.certainty > cut and now.label == guess.label and now.certainty > 0

        guesses = {entry.document_id: entry.guess for entry in self._held if entry.guess}
        accepted = {id_: guess for id_, guess in guesses.items() if stands(id_, guess)}
        # The note is added only once, however often the round is cut short.
        if not progress.compared_rows and (later.rare_labels or not accepted):
            rare = f"Rare labels were read in full: {', '.join(later.rare_labels)}."
            progress = progress.noting(rare if accepted else _NO_GUESSES)
        progress = replace(
            progress,
            compared_rows=sum(guess.certainty >= cut for _, guess in sample) + misses.count(math.inf),
            missed_rows=sum(certainty >= cut for certainty in misses),
        )
        return Move(progress, accepted=accepted, is_last=True)


def _give_up(progress: RoundProgress, why: str) -> Move:
    return Move(progress.noting(why), is_last=True)
