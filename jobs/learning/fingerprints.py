"""What is kept of a text to learn from: how often it has each hashed term, in no order.

Fingerprints are stored and outlive their texts, so they can never be made again. Any change to `split_terms` or the
hash needs a new `_FORMAT`, and leaves the stored ones with nothing to teach.
"""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from jobs.task.languages import split_terms

#: Words and names share buckets, so none can be read back, though a guessed word can be checked for.
BUCKETS = 2**18
MOST_TERMS = 1000
_FORMAT = b"\x01"
_COUNT_BITS = 6  # A bucket and its count fill three bytes.


def fingerprint(text: str) -> bytes:
    """Return the hashed term counts of the text's beginning, in at most 3 kB."""
    counts: Counter[int] = Counter()
    for term, count in Counter(split_terms(text)).items():
        counts[zlib.crc32(term.encode()) % BUCKETS] += count
    entries = sorted(
        bucket << _COUNT_BITS | min(count, 2**_COUNT_BITS - 1) for bucket, count in counts.most_common(MOST_TERMS)
    )
    return _FORMAT + b"".join(entry.to_bytes(3, "little") for entry in entries)


def has_terms(stored: bytes) -> bool:
    """Return False for a fingerprint that is an empty text's, is damaged, or has another format."""
    return stored[:1] == _FORMAT and len(stored) > 1 and len(stored) % 3 == 1


def term_counts(fingerprints: Sequence[bytes]) -> csr_array:
    """Return a matrix of counts, with a row for each fingerprint and a column for each bucket."""
    bodies = [stored[1:] if has_terms(stored) else b"" for stored in fingerprints]
    triples = np.frombuffer(b"".join(bodies), np.uint8).reshape(-1, 3).astype(np.int32)
    entries = triples[:, 0] | triples[:, 1] << 8 | triples[:, 2] << 16
    counts = np.maximum(entries % 2**_COUNT_BITS, 1).astype(np.float32)
    starts = np.cumsum([0, *(len(body) // 3 for body in bodies)], dtype=np.int32)
    return csr_array((counts, entries >> _COUNT_BITS, starts), shape=(len(bodies), BUCKETS))
