from itertools import pairwise, product

from hypothesis import given
from hypothesis import strategies as st

from worker.models.merges import reachable_merges

PARTS = ["".join(letters) for length in (1, 2, 3) for letters in product("ab", repeat=length)]


def split(text, merges):
    """Apply BPE: again and again, the earliest merge that fits, at its first place."""
    parts = list(text)
    while fitting := [merge for merge in merges if merge in pairwise(parts)]:
        place = list(pairwise(parts)).index(fitting[0])
        parts[place : place + 2] = ["".join(fitting[0])]
    return parts


@given(st.permutations(list(product(PARTS, PARTS))), st.integers(0, 196), st.text("ab", min_size=8, max_size=40))
def test_the_reachable_merges_split_any_text_as_all_of_them_do(merges, count, text):
    kept = reachable_merges(merges[:count])
    assert split(text, kept) == split(text, merges[:count])
    assert len({left + right for left, right in kept}) == len(kept)
