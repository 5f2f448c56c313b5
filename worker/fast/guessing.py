"""A guess at each held text's label, from its skim, the classifier or both."""

import random
import re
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

# A small text classifier that learns from the model's answers. It is trained afresh each round, and never stored.


Floats = NDArray[np.float64]

_WORD = re.compile(r"[^\W\d_]{2,}")
# Thai, kana, Han and Hangul: words are not spaced apart, or have particles joined on.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_FEWEST_TOPICS, _MOST_TOPICS, _EXAMPLES_PER_TOPIC = 30, 150, 10
_LABELS_PER_EXAMPLE = 3


class NothingToLearn(Exception):
    """The texts have too few words that some share and others lack."""


@dataclass(frozen=True)
class Opinion:
    chances: Floats
    neighbour_label: int  # that of the most similar example


def terms(text: str) -> list[str]:
    pairs = [run[start : start + 2] for run in _UNSPACED.findall(text) for start in range(max(1, len(run) - 1))]
    return _WORD.findall(_UNSPACED.sub(" ", text).casefold()) + pairs


class Classifier:
    """TF-IDF, reduced to topics, then logistic regression on the model's probabilities."""

    def __init__(self, examples: Sequence[str], chances: Floats, unlabelled: Sequence[str]) -> None:
        """The unlabelled texts help to find the topics, so that few examples go a long way."""
        # What nearly every text has, such as a letterhead, is left out.
        self._words = TfidfVectorizer(analyzer=terms, sublinear_tf=True, min_df=2, max_df=0.9, max_features=30_000)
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
        """None for a text that is like no example: the regression would still be sure of the commonest label."""
        points = normalize(self._topics.transform(self._words.transform(texts)))
        chances = np.full((len(texts), self._labels), 1e-6)
        chances[:, self._model.classes_] = self._model.predict_proba(points)
        return [
            Opinion(own, int(self._example_labels[similar.argmax()]))
            if similar.max() > self._least_similarity
            else None
            for own, similar in zip(chances, points @ self._examples.T, strict=True)
        ]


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
