"""A small text classifier that learns from the model's answers. It is trained afresh each round, and never stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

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
