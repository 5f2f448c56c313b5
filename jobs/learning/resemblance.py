"""How much a text resembles the examples of each label, judged from the examples alone.

The evidence is one ridge regression on the texts' vectors and words. It is measured from the average example and used
without its intercept, so it says nothing of an average text, however many of the examples have one label. It is a sum
of two parts, as a text's words are known when it is submitted, and its vector only when a worker has read it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.sparse import csr_array

from jobs.learning.fingerprints import term_counts
from jobs.task.vectors import Vector

Floats = NDArray[np.float64]

_VECTOR_SHARE = 0.5  # of the likeness of two texts; the rest is their words'
_RIDGE = 3.0  # in units of a text's likeness to itself
_LEAST_SPREAD = 0.05  # The small differences among near copies must not be magnified.
_SAME_FORM = 0.7  # the cosine of two texts' words from which they begin to count as one form, filled in twice
_BLOCK = 500


class Resemblance:
    """Evidence is indexed by text, label and kind: the regression's, then that of examples of the same form."""

    def __init__(
        self, fingerprints: Sequence[bytes], vectors: Sequence[Vector | None], wanted: Floats, chances: Floats
    ) -> None:
        """Fit to one or more examples. Each has a row of `wanted`, with 1 at its label, and the model's `chances`."""
        self._shortfalls = wanted - chances
        counts = term_counts(fingerprints)
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        self._rarity = 1 + np.log((1 + len(wanted)) / (1 + frequencies))
        self._across = self._words(fingerprints).T.tocsr()
        likeness = np.vstack([self._cosines(fingerprints[at : at + _BLOCK]) for at in range(0, len(wanted), _BLOCK)])
        forms = np.vstack([self._forms(cosines, without=at) for at, cosines in enumerate(likeness)])

        # A part that an example lacks counts as the average.
        self._has_words = likeness.diagonal() > 0
        self._word_shares = _shares(self._has_words)
        self._to_mean = self._word_shares @ likeness
        likeness = self._centred(likeness)
        word_scale = (1 - _VECTOR_SHARE) / _spread(likeness.diagonal(), self._word_shares)
        likeness *= word_scale

        has_vector = np.array([vector is not None for vector in vectors])
        size = next((len(vector) for vector in vectors if vector is not None), 0)
        points = np.array([np.zeros(size) if vector is None else vector for vector in vectors], dtype=float)
        vector_shares = _shares(has_vector)
        #: The vector's part of the evidence is `(vector - centre) @ by_vector`. Both are empty if no example has one.
        self.centre: Floats = vector_shares @ points
        points = (points - self.centre) * has_vector[:, None]
        vector_scale = _VECTOR_SHARE / _spread((points**2).sum(axis=1), vector_shares)
        likeness += (vector_scale * points) @ points.T

        pulls, held_out = ridge(likeness, wanted)
        self._by_likeness = word_scale * pulls
        self.by_vector: Floats = vector_scale * points.T @ pulls
        #: For each example, what the others say of it. A label's only example thus shows how unreviewed labels fare.
        self.held_out: Floats = np.dstack([held_out, forms])

    def by_words(self, fingerprints: Sequence[bytes]) -> Floats:
        """Return the words' part of the evidence."""
        cosines = self._cosines(fingerprints)
        forms = np.array(list(map(self._forms, cosines))).reshape(-1, self._shortfalls.shape[1])
        return np.dstack([self._centred(cosines) @ self._by_likeness, forms])

    def _words(self, fingerprints: Sequence[bytes]) -> csr_array:
        """Return each text's TF-IDF, of unit length."""
        words = term_counts(fingerprints)
        words.data = (1 + np.log(words.data)) * self._rarity[words.indices]
        words.data /= np.sqrt(words.power(2).sum(axis=1)).repeat(np.diff(words.indptr))
        return words

    def _cosines(self, fingerprints: Sequence[bytes]) -> Floats:
        return np.asarray((self._words(fingerprints) @ self._across).toarray())

    def _centred(self, cosines: Floats) -> Floats:
        """Measure the cosines from the average example, in place. Those of a text with no words stay 0."""
        has_words = np.asarray(cosines.any(axis=1))
        cosines -= self._to_mean
        cosines -= (cosines @ self._word_shares)[:, None]
        cosines *= np.outer(has_words, self._has_words)
        return cosines

    def _forms(self, cosines: Floats, without: int | None = None) -> Floats:
        """Return the evidence from a text's near copies, for the label that the model has mostly missed in them.

        If it was mostly right, they may share only a letterhead, and their label says nothing of this text.
        """
        nearness = ((cosines - _SAME_FORM) / (1 - _SAME_FORM)).clip(0)
        if without is not None:
            nearness[without] = 0
        shortfall = nearness @ self._shortfalls / (nearness.sum() or 1)
        return np.asarray(nearness.max() * (2 * shortfall - 1).clip(0))


def _shares(is_known: NDArray[np.bool_]) -> Floats:
    """Return the weights that take the mean of the examples for which something is known."""
    return np.asarray(is_known / max(1, int(is_known.sum())))


def _spread(squared_lengths: Floats, shares: Floats) -> float:
    """Return the variance of points, given their squared distances from their mean."""
    return max(_LEAST_SPREAD, float(shares @ squared_lengths) / max(1 - float(shares @ shares), 1e-9))


def ridge(likeness: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """Fit a kernel ridge regression with a free intercept, overwriting `likeness`.

    Return each example's coefficients, and what a fit without it predicts for it beyond that fit's mean.
    """
    if len(wanted) == 1:
        return np.zeros_like(wanted), np.zeros_like(wanted)
    likeness[np.diag_indices_from(likeness)] += _RIDGE
    root = linalg.cholesky(likeness.T, lower=True, overwrite_a=True, check_finite=False)
    root, _ = linalg.lapack.dtrtri(root, lower=True, overwrite_c=True)  # The inverse is root.T @ root.
    sums = root.T @ root.sum(axis=1)
    pulls = root.T @ (root @ wanted) - np.outer(sums, sums @ wanted) / sums.sum()
    misses = pulls / (np.einsum("ij,ij->j", root, root) - sums**2 / sums.sum())[:, None]
    means = (wanted.sum(axis=0) - wanted) / (len(wanted) - 1)
    return pulls, wanted - misses - means
