"""A guess at each held text's label, from its skim, the classifier or both."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jobs.answers.label import Label
from jobs.batching import batched
from jobs.store.fast.types import Chances, Entry, Guess, Shortcut
from jobs.task import Task
from worker.fast.classifier import Classifier, NothingToLearn, Opinion

Starts = Callable[[Sequence[Entry]], list[str]]  # the first characters of each
FEWEST_TEXTS_TO_LEARN = 200
_MOST_TEXTS_TO_LEARN = 5000
_BATCH = 500


@dataclass(frozen=True)
class Guessed:
    guesses: dict[int, Guess]  # by document id; none for a text that nothing is known of
    rare_labels: list[str]  # that some text may have


def guess_labels(task: Task, entries: Sequence[Entry], limits: Sequence[int], starts: Starts) -> Guessed:
    """Only skims of these limits count. A text that any sign points to a rare label for has no certainty."""
    held = [entry for entry in entries if entry.is_held and not entry.is_scan]
    guesses: dict[int, Guess] = {}
    signs: dict[int, set[str]] = {}
    rows = Counter[str]()
    for entry, opinion in zip(held, _opinions(_train(entries, limits, starts), held, starts), strict=True):
        tokens, skim = _deepest_skim(entry, limits)
        sources = [np.asarray(one) for one in (skim, opinion.chances if opinion else None) if one is not None]
        if not sources:
            continue
        chances = np.prod(np.clip(sources, 1e-6, None), axis=0)
        shortcut = Shortcut.BOTH if len(sources) > 1 else Shortcut.CLASSIFIER if opinion else Shortcut.SKIM
        guess = Guess(
            task.question(Label).labels[chances.argmax()], float(chances.max() / chances.sum()), shortcut, tokens
        )
        pointed_to = [one.argmax() for one in (chances, *sources)] + ([opinion.neighbour_label] if opinion else [])
        guesses[entry.document_id], signs[entry.document_id] = (
            guess,
            {task.question(Label).labels[index] for index in pointed_to},
        )
        rows[guess.label] += entry.rows
    for entry in entries:
        if entry.label:
            rows[entry.label] += entry.rows
    # A label this rare could be lost altogether within the agreement, and a sample would hardly see it.
    fewest = rows.total() * min(1 - task.agreement, 1 / (4 * len(task.question(Label).labels)))
    rare = {label for label in task.question(Label).labels if rows[label] < fewest}
    doubted = {id_: replace(guesses[id_], certainty=0.0) for id_, labels in signs.items() if labels & rare}
    return Guessed(guesses | doubted, sorted(label for label in rare if rows[label]))


def _deepest_skim(entry: Entry, limits: Sequence[int]) -> tuple[int, Chances | None]:
    tokens = max((limit for limit in limits if entry.skims.get(limit) is not None), default=0)
    return tokens, entry.skims.get(tokens)


def _train(entries: Sequence[Entry], limits: Sequence[int], starts: Starts) -> Classifier | None:
    def answer(entry: Entry) -> Chances | None:
        return entry.chances if entry.chances is not None else _deepest_skim(entry, limits)[1]

    texts = [entry for entry in entries if not entry.is_scan]
    if len(texts) < FEWEST_TEXTS_TO_LEARN:
        return None
    random.Random(0).shuffle(texts)
    texts.sort(key=lambda entry: answer(entry) is None)
    examples = [entry for entry in texts[:_MOST_TEXTS_TO_LEARN] if answer(entry) is not None]
    if not examples:
        return None
    read = [text for batch in batched(texts[:_MOST_TEXTS_TO_LEARN], _BATCH) for text in starts(batch)]
    try:
        return Classifier(read[: len(examples)], np.array(list(map(answer, examples))), read[len(examples) :])
    except NothingToLearn:
        return None


def _opinions(classifier: Classifier | None, held: Sequence[Entry], starts: Starts) -> Iterator[Opinion | None]:
    for batch in batched(held, _BATCH):
        yield from classifier.judge(starts(batch)) if classifier else [None] * len(batch)
