"""How many guesses may stand, judged on a random sample that was read in full.

The guesses are ranked by certainty before the sample is drawn. Going down the ranking, the cut falls at the first miss
in the sample that is one more than is tolerated. The promise is broken only if more misses than the job can afford
lie above the cut outside the sample. That means that of the first `afforded + tolerated + 1` misses the sample caught
no more than `tolerated`, and the chance of this is hypergeometric whatever the documents and the guesses are.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import hypergeom

from jobs.task import FAST_RISK

# A larger sample lets the cut come nearer to what the job can afford. The two costs balance at about this power.
_TOLERANCE_POWER, _TOLERANCE_SCALE = 2 / 3, 1 / 40


@dataclass(frozen=True)
class SampleDesign:
    rows: int  # how many to draw
    tolerated: int  # how many misses among them may lie above the cut


def afforded_misses(rows: int, agreement: float) -> int:
    return math.floor(round(rows * (1 - agreement), 6))


def design(population: int, afforded: int) -> SampleDesign:
    """Return the smallest sample of the guesses that keeps the risk within FAST_RISK."""
    tolerated = min(afforded // 4, math.floor(_TOLERANCE_SCALE * population**_TOLERANCE_POWER + 0.5))
    # A sample is read even where every guess could be wrong, so that there is an agreement to report.
    misses = min(population, afforded + tolerated + 1)
    rows = bisect_left(
        range(population), True, key=lambda drawn: hypergeom.cdf(tolerated, population, misses, drawn) <= FAST_RISK
    )
    return SampleDesign(rows, tolerated)


def cut(certainties_of_misses: Iterable[float], tolerated: int) -> float:
    """Return the certainty above which guesses may stand."""
    ranked = sorted(certainties_of_misses, reverse=True)
    return ranked[tolerated] if len(ranked) > tolerated else -math.inf
