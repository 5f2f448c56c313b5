"""A model of one token for each byte, which gives each of some answers with its probability."""

import zlib
from types import SimpleNamespace

import numpy as np

from jobs.task.vectors import unit

END = 256
_PIECES = {}
for _token in range(END):
    _PIECES.setdefault(bytes([_token]).lower(), []).append(_token)
BYTES = SimpleNamespace(
    markers={END},
    piece=lambda token: bytes([token]),
    text=chr,
    plain=lambda text: list(text.encode()),
    by_lower_piece=_PIECES,
    begins_word=np.array([bytes([token]).isalnum() or token == 32 or token > 127 for token in range(END)] + [False]),
)


def play(first, answers):
    """Returns the number of tokens fed."""
    fed, pending = 0, [(first, b"")]
    while pending:
        feed, written = pending.pop()
        weights = np.full(END + 1, 1e-12)
        for answer, chance in answers.items():
            if answer.encode().startswith(written):
                weights[[*answer.encode(), END][len(written)]] += chance
        fed += len(feed.tokens)
        pending += [(after, written + bytes(after.tokens)) for after in feed.then(np.log(weights).astype(np.float32))]
    return fed


def rounds(asked):
    """Yield each branch of a question. Play it before taking the next, as later rounds depend on it."""
    yield from asked.branches
    for branches in asked.follow_ups or ():
        yield from branches


def hashed_vector(text):
    """A stand-in for an embedding that knows nothing: unlike texts get nearly the same vector, as real ones do."""
    return unit(1 + np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.3, 384))
