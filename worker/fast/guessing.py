"""A guess at each held text's label, from its skim, the classifier or both."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from jobs.store.database import batched
from jobs.store.fast import Chances, Entry, Guess, Shortcut
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.languages import split_terms

Floats = NDArray[np.float64]
Starts = Callable[[Sequence[Entry]], list[str]]  # returns the first characters of each entry's text

FEWEST_TEXTS_TO_LEARN = 200
_MOST_TEXTS_TO_LEARN = 5000
_BATCH = 500
_FEWEST_TOPICS, _MOST_TOPICS, _EXAMPLES_PER_TOPIC = 30, 150, 10
_LABELS_PER_EXAMPLE = 3


class NothingToLearn(Exception):
    """The texts have too few words that some share and others lack."""


@dataclass(frozen=True)
class Opinion:
    chances: Floats
    neighbour_label: int  # the label of the most similar example


class Classifier:
    """TF-IDF, reduced to topics, then logistic regression on the model's probabilities. Each round trains a new one."""

    def __init__(self, examples: Sequence[str], chances: Floats, unlabelled: Sequence[str]) -> None:
        """Train on the examples. The unlabelled texts help to find the topics, so that few examples go a long way."""
        # What nearly every text has, such as a letterhead, is left out.
        self._words = TfidfVectorizer(
            analyzer=split_terms, sublinear_tf=True, min_df=2, max_df=0.9, max_features=30_000
        )
        try:
            weights = self._words.fit_transform([*examples, *unlabelled])
        except ValueError as error:
            raise NothingToLearn from error
        self._labels = chances.shape[1]
        topics = min(max(_FEWEST_TOPICS, 2 * self._labels, len(examples) // _EXAMPLES_PER_TOPIC), _MOST_TOPICS)
        if min(weights.shape) < 3 or len(examples) < 2:
            raise NothingToLearn
        self._topics = TruncatedSVD(min(topics, min(weights.shape) - 1), random_state=0).fit(weights)
        self._examples = normalize(self._topics.transform(weights[: len(examples)]))
        self._example_labels = chances.argmax(axis=1)

        likeliest = np.argsort(-chances, axis=1)[:, :_LABELS_PER_EXAMPLE]
        self._model = LogisticRegression(C=10, max_iter=300).fit(
            self._examples.repeat(likeliest.shape[1], axis=0),
            likeliest.ravel(),
            sample_weight=np.take_along_axis(chances, likeliest, axis=1).ravel().clip(1e-6),
        )
        some = self._examples[:500]
        self._least_similarity = np.median(np.sort(some @ self._examples.T, axis=1)[:, -2]) / 2

    def judge(self, texts: Sequence[str]) -> list[Opinion | None]:
        """Classify the texts. One like no example gets None, as the regression would be sure of the commonest label."""
        points = normalize(self._topics.transform(self._words.transform(texts)))
        chances = np.full((len(texts), self._labels), 1e-6)
        chances[:, self._model.classes_] = self._model.predict_proba(points)
        return [
            Opinion(row, int(self._example_labels[similar.argmax()]))
            if similar.max() > self._least_similarity
            else None
            for row, similar in zip(chances, points @ self._examples.T, strict=True)
        ]


@dataclass(frozen=True)
class Guessed:
    guesses: dict[int, Guess]  # by document id; none for a text that nothing is known of
    rare_labels: list[str]  # that some text may have


def guess_labels(task: Task, entries: Sequence[Entry], limits: Sequence[int], starts: Starts) -> Guessed:
    """Guess the held texts' labels from skims of these limits. Any sign of a rare label makes the certainty 0."""
    labels = task.question(Label).labels
    held = [entry for entry in entries if entry.is_held and not entry.is_scan]
    guesses: dict[int, Guess] = {}
    signs: dict[int, set[str]] = {}
    rows = Counter[str]()
    for entry, opinion in zip(held, _opinions(_train(entries, limits, starts), held, starts), strict=True):
        tokens, skim = _deepest_skim(entry, limits)
        sources = [np.asarray(source) for source in (skim, opinion.chances if opinion else None) if source is not None]
        if not sources:
            continue
        chances = np.prod(np.clip(sources, 1e-6, None), axis=0)
        shortcut = Shortcut.BOTH if len(sources) > 1 else Shortcut.CLASSIFIER if opinion else Shortcut.SKIM
        guess = Guess(labels[chances.argmax()], float(chances.max() / chances.sum()), shortcut, tokens)
        guesses[entry.document_id] = guess
        signs[entry.document_id] = {labels[source.argmax()] for source in (chances, *sources)}
        if opinion:
            signs[entry.document_id].add(labels[opinion.neighbour_label])
        rows[guess.label] += entry.rows
    for entry in entries:
        if entry.label:
            rows[entry.label] += entry.rows
    # A label this rare could be lost altogether within the agreement, and a sample would hardly see it.
    fewest = rows.total() * min(1 - task.agreement, 1 / (4 * len(labels)))
    rare = {label for label in labels if rows[label] < fewest}
    doubted = {id_: replace(guesses[id_], certainty=0.0) for id_, possible in signs.items() if possible & rare}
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
