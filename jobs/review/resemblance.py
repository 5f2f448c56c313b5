"""How much a text resembles the reviewed ones of each label, by its words and by its topics.

Both are ridge regressions from TF-IDF, measured from the average text and used without their intercepts. So they say
nothing of an average text, however many of the examples have one label.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from jobs.review.fingerprints import term_counts

Floats = NDArray[np.float64]

_MOST_TOPICS, _TEXTS_PER_TOPIC = 50, 10
_MOST_TERMS = 50_000
# In units of a text's likeness to itself. A small intercept leaves alike examples of a single label something to teach.
_RIDGE, _INTERCEPT = 1.0, 0.25
_BLOCK = 500


class Resemblance:
    """Evidence is indexed by text, label and kind: words, then topics."""

    def __init__(self, examples: Sequence[bytes], wanted: Floats, unlabelled: Sequence[bytes]) -> None:
        """Fit to examples that all have terms. `wanted` has a row for each, with 1 at its label."""
        counts = term_counts([*examples, *unlabelled])
        counts = counts[np.flatnonzero(np.diff(counts.indptr))]
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        self._tf_idf = TfidfTransformer(sublinear_tf=True).fit(counts)
        words = csr_array(self._tf_idf.transform(counts))
        reviewed = words[: len(examples)]
        self._mean = np.asarray(words.mean(axis=0), dtype=float)

        shares, by_words = _ridge(self._likeness(reviewed), wanted)
        self._by_word = reviewed.T @ shares - np.outer(self._mean, shares.sum(axis=0))

        commonest = np.argsort(-frequencies, kind="stable")[:_MOST_TERMS]
        self._shared = np.sort(commonest[frequencies[commonest] > 1])
        self._axes = _topic_axes(words[:, self._shared], wanted.shape[1])
        self._usual_length = max(float(np.median(np.linalg.norm(self._projected(words), axis=1))), 1e-3)
        topics = self._topics(reviewed)
        shares, by_topics = _ridge(topics @ topics.T, wanted)
        self._by_topic = topics.T @ shares
        #: The leave-one-out evidence: for each example, what the others say of it.
        self.held_out: Floats = np.stack([by_words, by_topics], axis=2)

    def evidence(self, fingerprints: Sequence[bytes]) -> Floats:
        words = csr_array(self._tf_idf.transform(term_counts(fingerprints)))
        by_words = words @ self._by_word - self._mean @ self._by_word
        return np.stack([by_words, self._topics(words) @ self._by_topic], axis=2)

    def _likeness(self, words: csr_array) -> Floats:
        """Return the centred Gram matrix. It is built in blocks, as the whole product would be sparse in name only."""
        across, to_mean = words.T.tocsr(), words @ self._mean
        blocks = [(words[start : start + _BLOCK] @ across).toarray() for start in range(0, words.shape[0], _BLOCK)]
        likeness = np.vstack(blocks, dtype=float)
        likeness -= to_mean[:, None]
        likeness -= to_mean - self._mean @ self._mean
        return likeness

    def _projected(self, words: csr_array) -> Floats:
        return np.asarray(words[:, self._shared] @ self._axes - self._mean[self._shared] @ self._axes)

    def _topics(self, words: csr_array) -> Floats:
        """Return unit vectors of topics. A text with little of any topic is not stretched to that length."""
        points = self._projected(words)
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(self._usual_length))


def _topic_axes(words: csr_array, labels: int) -> Floats:
    """Return the directions in which the texts differ most. A few texts have none that can be trusted."""
    topics = min(max(_MOST_TOPICS, 2 * labels), min(words.shape) // _TEXTS_PER_TOPIC)
    if topics < 2 * labels:
        return np.zeros((words.shape[1], 0))
    return np.asarray(randomized_svd(words, topics, n_iter=4, random_state=0)[2].T, dtype=float, order="C")


def _ridge(likeness: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Fit a kernel ridge regression, overwriting `likeness`. Return its weights and leave-one-out predictions."""
    likeness += _INTERCEPT
    likeness[np.diag_indices_from(likeness)] += _RIDGE
    root = linalg.cholesky(likeness.T, lower=True, overwrite_a=True, check_finite=False)
    root, _ = linalg.lapack.dtrtri(root, lower=True, overwrite_c=True)  # The inverse is root.T @ root.
    shares, pulls = root.T @ (root @ wanted), root.T @ root.sum(axis=1)
    misses = shares / np.einsum("ij,ij->j", root, root)[:, None]
    intercepts = _INTERCEPT * (shares.sum(axis=0) - pulls[:, None] * misses)
    return shares, wanted - misses - intercepts
