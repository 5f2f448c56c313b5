"""How many guesses may stand, judged on a random sample that was read in full.

A miss is a guess that differs from the label of a full read. The agreement lets a job have `afforded` misses, and the
promise is that it has more with a chance of at most FAST_RISK.

Proof:

1. The guesses are ranked by certainty before the sample is drawn, so the misses have fixed places in the ranking.
2. The cut falls at the sample's miss number `tolerated + 1`, going down the ranking. Only the guesses above the cut and
   outside the sample may stand. Everything else is read in full, and so is no miss.
3. Take the first `afforded + tolerated + 1` misses in the ranking. If the sample holds more than `tolerated` of them,
   the cut falls at one of them. At most `afforded + tolerated` misses then lie above it, of which `tolerated` are in
   the sample. So at most `afforded` misses stand.
4. The promise can therefore be broken only if the sample holds at most `tolerated` of those misses. The sample is drawn
   uniformly without replacement, so that chance is hypergeometric, whatever the documents and the guesses are.
   `design` takes the smallest sample that keeps it within FAST_RISK.

For example, 1,000 guesses at an agreement of 95% can afford 50 misses, and 2 are tolerated. The job falls short only if
the sample holds at most 2 of the first 53 misses. With a sample of 113, that chance is at most 5%.

Dropping more guesses afterwards can only remove misses. A sampled document that fails or is forgotten counts as a miss,
each copy of a text counts as a document, and answers reused from earlier jobs do not count.

The method follows BARGAIN (Zeighami, Shankar and Parameswaran, SIGMOD 2026), which also tests a sample to find how
confident a cheap answer must be. Here the sample has a fixed size, and the test is exact.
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
