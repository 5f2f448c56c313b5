"""What a job with `--fast` does next. These functions only decide; docs/answers.md describes the rounds.

The constants here decide how much work is saved. The agreement rests on `bound` alone.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from jobs.store.fast import Entry, Guess, Move, RoundProgress
from jobs.task import Task
from jobs.task.label import Label
from worker.fast import bound
from worker.fast.guessing import FEWEST_TEXTS_TO_LEARN, Guessed, Starts, guess_labels

SKIM_LIMITS = (64, 256, 1024)  # tokens
_DEAREST_SKIM = 0.4  # of a full read
_FEWEST_SKIMS_TO_JUDGE = 10
_SKIM_MARGIN = 1.5  # a pilot is small, so skims must seem to pay this many times over
_PILOT_TEXTS = (30, 200)
_MOST_SAMPLED_SHARE = 0.6
_LEAST_CERTAINTY = 0.5
_DOUBT_PER_MISS = 6  # a guess is read on if its doubt is this many times the share of misses allowed
_MOST_ROUNDS = 12

_TOO_SMALL = "The job has too few documents to prove a shortcut on, so all were read in full."
_TOO_SHORT = "The documents are too short to skim and too few to learn from, so all were read in full."
_NO_SKIMS = "The documents' starts did not foretell their labels, so skims were not used."
_NO_GUESSES = "No guess could be proved, so all were read in full."
_SCANS = "Scans were read in full."


class Policy:
    def __init__(self, task: Task, entries: Sequence[Entry], starts: Starts, seed: int) -> None:
        self._task = task
        self._entries = entries
        self._starts = starts
        self._seed = seed
        self._held = [entry for entry in entries if entry.is_held]
        self._least_certainty = max(_LEAST_CERTAINTY, task.question(Label).min_confidence or 0)
        # Rows of earlier nights must not buy misses for tonight's.
        labelled_rows = sum(entry.rows for entry in entries if entry.is_held or (entry.label and not entry.is_reused))
        self._afforded = bound.afforded_misses(labelled_rows, task.agreement)
        # Skimming a text that then falls into the sample is wasted.
        rows = sum(entry.rows for entry in self._held)
        self._unsampled_share = 1 - bound.design(rows, self._afforded).rows / max(1, rows)

    def next_move(self, progress: RoundProgress) -> Move:
        if progress.sample_rows:
            return self._judge_sample(progress)
        scans = [entry.document_id for entry in self._held if entry.is_scan]
        if scans:
            return Move(progress.noting(_SCANS), reads=scans, is_last=len(scans) == len(self._held))
        if progress.skim_limits is None:
            return self._pilot(progress)
        guessed = self._guess(progress)
        return self._learn(progress, guessed) or self._draw_sample(progress, guessed)

    def _pilot(self, progress: RoundProgress) -> Move:
        """Skim some texts at random and then read them in full, to see which skims pay."""
        if not progress.pilot:
            count = min(max(_PILOT_TEXTS[0], len(self._held) // 40), _PILOT_TEXTS[1])
            if count >= (self._unsampled_share - 1 + _MOST_SAMPLED_SHARE) * len(self._held):
                return _give_up(progress, _TOO_SMALL)
            skimmable = sum(self._may_skim(entry, SKIM_LIMITS[0]) for entry in self._held) / len(self._held)
            if len(self._entries) < FEWEST_TEXTS_TO_LEARN and skimmable * count < _FEWEST_SKIMS_TO_JUDGE:
                return _give_up(progress, _TOO_SHORT)
            drawn = random.Random(f"pilot {self._seed}").sample(self._held, count)
            progress = replace(progress, pilot=[entry.document_id for entry in drawn])
        ids = set(progress.pilot)
        pilot = [entry for entry in self._entries if entry.document_id in ids]
        unread = [entry for entry in pilot if entry.is_held]
        skims = []
        for limit in SKIM_LIMITS:
            tried = [entry for entry in unread if self._may_skim(entry, limit)]
            if len(tried) >= _FEWEST_SKIMS_TO_JUDGE:
                skims += [(entry, limit) for entry in tried if limit not in entry.skims]
        if skims:
            return Move(progress, skims=skims)
        if unread:
            return Move(progress, reads=[entry.document_id for entry in unread])
        limits = [limit for limit in SKIM_LIMITS if self._skims_pay(pilot, limit)]
        if not limits and any(entry.skims for entry in pilot):
            progress = progress.noting(_NO_SKIMS)
        if not limits and len(self._entries) < FEWEST_TEXTS_TO_LEARN:
            return Move(progress, is_last=True)
        return self.next_move(replace(progress, skim_limits=limits))

    def _skim_cost(self, entry: Entry, limit: int) -> float:
        """Return the cost of a skim, as a share of the reading that it may spare."""
        weights = self._task.skim(limit).weight(entry.text_bytes), self._task.weight(entry.text_bytes)
        return weights[0] / weights[1] / max(1e-6, self._unsampled_share)

    def _may_skim(self, entry: Entry, limit: int) -> bool:
        return self._skim_cost(entry, limit) <= _DEAREST_SKIM

    def _skims_pay(self, pilot: Sequence[Entry], limit: int) -> bool:
        """Return whether enough skims, from the surest down, come before the misses that the job cannot afford."""
        tried = [(entry, skim) for entry in pilot if entry.label and (skim := entry.skims.get(limit)) is not None]
        if len(tried) < _FEWEST_SKIMS_TO_JUDGE:
            return False
        labels = self._task.question(Label).labels
        misses = (max(skim) for entry, skim in tried if labels[np.argmax(skim)] != entry.label)
        cut = bound.cut(misses, bound.afforded_misses(len(tried), self._task.agreement))
        settled = fmean(max(skim) > cut for _, skim in tried)
        return settled >= _SKIM_MARGIN * fmean(self._skim_cost(entry, limit) for entry, _ in tried)

    def _guess(self, progress: RoundProgress) -> Guessed:
        return guess_labels(self._task, self._entries, progress.skim_limits or (), self._starts)

    def _learn(self, progress: RoundProgress, guessed: Guessed) -> Move | None:
        """Read on in the most doubtful texts. Their answers teach the classifier, which then doubts fewer."""
        sure = max(self._least_certainty, 1 - _DOUBT_PER_MISS * (1 - self._task.agreement))
        wanted: list[tuple[float, Entry, int]] = []
        for entry in self._held:
            guess = guessed.guesses.get(entry.document_id)
            certainty = guess.certainty if guess else 0.0
            deeper = (limit for limit in progress.skim_limits or () if limit > max(entry.skims, default=0))
            limit = next((limit for limit in deeper if self._may_skim(entry, limit)), 0)
            if certainty < (sure if limit else self._least_certainty):
                wanted.append((certainty, entry, limit))
        if progress.rounds >= _MOST_ROUNDS or len(wanted) <= len(self._held) // 100:
            return None
        # Skims go first, as they are cheap and may yet make the classifier sure of the rest.
        wanted.sort(key=lambda item: (not item[2], item[0]))
        budget = math.inf if progress.rounds == _MOST_ROUNDS - 1 else self._budget()
        skims, reads = [], []
        for _, entry, limit in wanted:
            if limit:
                skims.append((entry, limit))
            else:
                reads.append(entry.document_id)
            budget -= (self._task.skim(limit) if limit else self._task).weight(entry.text_bytes)
            if budget <= 0:
                break
        return Move(replace(progress, rounds=progress.rounds + 1), skims=skims, reads=reads)

    def _budget(self) -> float:
        """Return one round's budget: half of the work done so far, and at least a fiftieth of what is left."""
        task = self._task
        done = sum(task.weight(entry.text_bytes) for entry in self._entries if not entry.is_held)
        done += sum(task.skim(limit).weight(entry.text_bytes) for entry in self._entries for limit in entry.skims)
        return max(done / 2, sum(task.weight(entry.text_bytes) for entry in self._held) / 50)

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
        later = self._guess(progress)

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
