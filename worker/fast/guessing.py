"""A guess at each held text's label, by the learner. The texts that were read in full are its examples."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jobs.learning.learner import Example, Learner
from jobs.learning.resemblance import Floats
from jobs.store.database import batched
from jobs.store.fast import Entry, Guess
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.vectors import Vector, decode_vector

Fingerprints = Callable[[Sequence[Entry]], list[bytes]]

_BATCH = 500
_MOST_EXAMPLES = 1500  # The learner needs their square in memory, of which a worker has little to spare.
_LOGIT_PER_COSINE = 40.0
_TRIES_PER_LABEL = 3


@dataclass(frozen=True)
class Guessed:
    guesses: dict[int, Guess]  # by document id; none for a text that has no vector
    rare_labels: list[str]  # that some text may have


def guess_labels(task: Task, entries: Sequence[Entry], label_vectors: Vector, fingerprints: Fingerprints) -> Guessed:
    """Guess the held texts' labels. Any sign of a rare label makes the certainty 0."""
    labels = task.question(Label).labels
    read = [entry for entry in entries if entry.label and entry.vector]
    read = random.Random(0).sample(read, min(len(read), _MOST_EXAMPLES))
    if not read:
        return Guessed({}, [])

    def features(batch: Sequence[Entry]) -> tuple[list[bytes], Vector, Floats]:
        """Return what is known of texts without the model. Their nearness to each label stands in for its scores."""
        vectors = np.array([decode_vector(entry.vector or "") for entry in batch])
        return fingerprints(batch), vectors, np.asarray(_LOGIT_PER_COSINE * vectors @ label_vectors.T, dtype=float)

    examples = [
        Example(entry.label or "", words, vector, dict(zip(labels, scores, strict=True)))
        for batch in batched(read, _BATCH)
        for entry, words, vector, scores in zip(batch, *features(batch), strict=True)
    ]
    learner, known = Learner(labels, examples, by_people=False), np.array([example.vector for example in examples])
    guesses: dict[int, Guess] = {}
    signs: dict[int, set[str]] = {}
    rows = Counter[str]()
    for batch in batched([entry for entry in entries if entry.is_held and entry.vector], _BATCH):
        words, vectors, scores = features(batch)
        neighbours = (vectors @ known.T).argmax(axis=1)
        for entry, chances, neighbour in zip(batch, learner.chances(words, vectors, scores), neighbours, strict=True):
            guess = guesses[entry.document_id] = Guess(labels[chances.argmax()], float(chances.max()))
            signs[entry.document_id] = {guess.label, examples[neighbour].label}
            rows[guess.label] += entry.rows
    for entry in entries:
        if entry.label:
            rows[entry.label] += entry.rows
    # A label this rare could be lost altogether within the agreement, and a sample would hardly see it.
    fewest = rows.total() * min(1 - task.agreement, 1 / (4 * len(labels)))
    rare = {label for label in labels if rows[label] < fewest}
    doubted = {id_ for id_, possible in signs.items() if possible & rare}
    # The learner cannot know a label that it has no example of, so the texts nearest to it are tried.
    given = {example.label for example in examples}
    doubted |= _nearest(entries, label_vectors, [at for at, label in enumerate(labels) if label not in given])
    guesses |= {id_: replace(guesses[id_], certainty=0.0) for id_ in doubted & guesses.keys()}
    return Guessed(guesses, sorted(label for label in rare if rows[label]))


def _nearest(entries: Sequence[Entry], label_vectors: Vector, chosen: list[int]) -> set[int]:
    """Return the ids of the texts, read or not, that the chosen labels fit best compared with the average label."""
    directions = label_vectors[chosen] - label_vectors.mean(axis=0)
    leads = {
        entry.document_id: directions @ decode_vector(entry.vector) for entry in entries if chosen and entry.vector
    }
    ids, ranks = list(leads), np.argsort(list(leads.values()), axis=0)
    return {ids[at] for at in ranks[-_TRIES_PER_LABEL:].flat}
