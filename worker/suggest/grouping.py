"""Groups texts by their vectors, with spectral clustering. It never calls a model.

Each text is linked to its nearest neighbours, and the graph is cut where few links cross. Unlike k-means on the
vectors themselves, that keeps a wide topic together beside a narrow one.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from jobs.task.vectors import Vector, unit

Matrix = NDArray[np.float32]
Numbers = NDArray[np.intp]  # the number of each text's group

MOST_CHOSEN_GROUPS = 20
_FEWEST_TEXTS_PER_GROUP = 3  # on average
# A faint link between all pairs keeps the graph connected, so that every text has a place in its eigenvectors.
_FAINT_LINKS = 0.01
_KMEANS_STARTS = 10
# Above 1, modularity leans to more groups. Two can be joined later, but a mixed one hides what is in it.
_RESOLUTION = 1.5


def group(vectors: Vector, count: int | None = None) -> list[list[int]]:
    """Return the rows of each group, with the largest group first and its most typical row first.

    Without a `count`, the number of groups is the one with the highest modularity. Equal vectors stay together, so
    there may be fewer groups than were asked for.
    """
    centred, places = _centre(vectors)
    with threadpool_limits(1):  # Sums that threads share are rounded differently from run to run.
        numbers = _cut(centred, count)[places]
    return _in_order(centred[places], [np.flatnonzero(numbers == number).tolist() for number in np.unique(numbers)])


def join(vectors: Vector, groups: Sequence[list[int]], categories: Sequence[str]) -> list[list[int]]:
    """Join the groups of one category that are also more alike than texts are on average. At least two are left.

    The category alone will not do, as a model may call every group of a hospital's archive "medicine".
    """
    distinct, places = _centre(vectors)
    centred, joined = distinct[places], dict(enumerate(groups))
    while len(joined) > 2:
        centres = {number: unit(centred[rows].mean(axis=0)) for number, rows in joined.items()}
        pairs = [
            (float(centres[first] @ centres[second]), first, second)
            for first, second in combinations(joined, 2)
            if categories[first] and categories[first] == categories[second]
        ]
        cosine, first, second = max(pairs, default=(0, 0, 0))
        if cosine <= 0:
            break
        joined[first] = joined[first] + joined.pop(second)
    return _in_order(centred, joined.values())


def _centre(vectors: Vector) -> tuple[Matrix, NDArray[np.intp]]:
    """Return the distinct vectors less what all have in common, and each text's row among them.

    Unrelated texts have a cosine of about 0.7 before that. The rows are sorted, so the texts' order does not matter.
    """
    distinct, places = np.unique(vectors, axis=0, return_inverse=True)
    return normalize(distinct - distinct.mean(axis=0)), places


def _in_order(centred: Matrix, groups: Iterable[list[int]]) -> list[list[int]]:
    def most_typical_first(rows: list[int]) -> list[int]:
        centre = centred[sorted(rows)].mean(axis=0)
        return sorted(rows, key=lambda row: (-(centred[row] @ centre), row))

    return sorted(map(most_typical_first, groups), key=len, reverse=True)


def _cut(centred: Matrix, count: int | None) -> Numbers:
    texts = len(centred)
    if texts <= (count or 2):
        return np.arange(texts)
    counts = [count] if count else range(2, max(2, min(MOST_CHOSEN_GROUPS, texts // _FEWEST_TEXTS_PER_GROUP)) + 1)
    links = _link_neighbours(centred, min(round(math.sqrt(texts)), texts // counts[0]))
    scales = links.sum(axis=1) ** -0.5
    _, eigenvectors = eigh(links * scales * scales[:, None], subset_by_index=(texts - counts[-1], texts - 1))
    cuts = (_kmeans(normalize(eigenvectors[:, -size:]), size) for size in counts)
    return max(cuts, key=lambda numbers: _modularity(links, numbers))


def _link_neighbours(centred: Matrix, neighbours: int) -> Matrix:
    """Return the weights of the graph, in which a link is as strong as its two texts are alike."""
    cosines = centred @ centred.T
    np.fill_diagonal(cosines, -1)
    least = np.partition(cosines, -neighbours, axis=1)[:, [-neighbours]]
    links = np.where(cosines >= np.maximum(least, 0), cosines, 0)
    return np.asarray(links + links.T + _FAINT_LINKS * neighbours / len(links), dtype=np.float32)


def _kmeans(points: Matrix, count: int) -> Numbers:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # It found fewer groups.
        return np.asarray(KMeans(count, n_init=_KMEANS_STARTS, random_state=0).fit_predict(points), dtype=np.intp)


def _modularity(links: Matrix, numbers: Numbers) -> float:
    """Return the share of the links that lie inside groups, less the share that would do so by chance."""
    membership = np.eye(numbers.max() + 1, dtype=np.float32)[numbers]
    shares = membership.T @ links @ membership / links.sum()
    return float(np.trace(shares) - _RESOLUTION * np.square(shares.sum(axis=0)).sum())
