"""What is kept of a text to learn from: how often it has each hashed term, in no order.

Fingerprints are stored and outlive their texts, so they can never be made again. Any change to the terms or the hash
needs a new `_FORMAT`, and leaves the stored ones with nothing to teach.
"""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

#: Words and names share buckets, so none can be read back, though a guessed word can be checked for.
BUCKETS = 2**18
MOST_TERMS = 1000
_FORMAT = b"\x01"
_MOST_CHARACTERS = 20_000
_STEM_LETTERS = 6
_COUNT_BITS = 6  # with the bucket, three bytes

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: words are not spaced apart, or have particles joined on.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# No digits, so nothing is kept of sums and account numbers. Python counts the vowel signs of India as no letters.
_WORD = re.compile(r"(?:[^\W\d_]|[\u0900-\u0963\u0980-\u0dff]){2,}")


def fingerprint(text: str) -> bytes:
    """Of the text's beginning, and at most 3 kB."""
    counts: Counter[int] = Counter()
    for term, count in Counter(_terms(text[:_MOST_CHARACTERS])).items():
        counts[zlib.crc32(term.encode()) % BUCKETS] += count
    entries = sorted(
        bucket << _COUNT_BITS | min(count, 2**_COUNT_BITS - 1) for bucket, count in counts.most_common(MOST_TERMS)
    )
    return _FORMAT + b"".join(entry.to_bytes(3, "little") for entry in entries)


def has_terms(stored: bytes) -> bool:
    """Not if it is an empty text's, is damaged, or is of another format."""
    return stored[:1] == _FORMAT and len(stored) > 1 and len(stored) % 3 == 1


def term_counts(fingerprints: Sequence[bytes]) -> csr_array:
    """A row for each, and a column for each bucket."""
    bodies = [one[1:] if has_terms(one) else b"" for one in fingerprints]
    triples = np.frombuffer(b"".join(bodies), np.uint8).reshape(-1, 3).astype(np.int32)
    entries = triples[:, 0] | triples[:, 1] << 8 | triples[:, 2] << 16
    counts = np.maximum(entries % 2**_COUNT_BITS, 1).astype(np.float32)
    starts = np.cumsum([0, *(len(body) // 3 for body in bodies)], dtype=np.int32)
    return csr_array((counts, entries >> _COUNT_BITS, starts), shape=(len(bodies), BUCKETS))


def _terms(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text)[:_MOST_CHARACTERS].casefold()
    runs = _UNSPACED.findall(text)
    pairs = [run[start : start + 2] for run in runs for start in range(len(run) - 1)]
    stems = [word[:_STEM_LETTERS] for word in _WORD.findall(_UNSPACED.sub(" ", text))]
    return [*stems, *pairs, *"".join(runs)]
