"""Finding the BPE merges that can ever apply.

A tokenizer that comes from tiktoken lists every way to split each token in two, and llama.cpp indexes them all
each time that it opens the model.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

Merge = tuple[str, str]


def reachable_merges(merges: Sequence[Merge]) -> list[Merge]:
    """Return the merges that some text uses, in their order. They split every text just as all of them do.

    No merge crosses the ends of a token that is being built, so BPE builds it in the same steps wherever it stands.
    Only the last of those steps ever makes that token.
    """
    ranks: dict[Merge, int] = {}
    for rank, merge in enumerate(merges):
        ranks.setdefault(merge, rank)
    used = {_last_merge(token, ranks) for token in {left + right for left, right in merges}}
    return [merge for merge in ranks if merge in used]


def _last_merge(token: str, ranks: Mapping[Merge, int]) -> Merge | None:
    """Return the two parts from which BPE makes the token, or None if it never gets that far."""
    parts = list(token)
    while len(parts) > 2:
        choices = [(ranks[pair], place) for place, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not choices:
            return None
        _, place = min(choices)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]
    return parts[0], parts[1]
