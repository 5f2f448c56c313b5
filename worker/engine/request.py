"""What the engine is asked to compute: a tree of token runs that share their beginnings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
MAX_FORKS = 2


def softmax(logits: Logits) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = np.exp(logits - logits.max(), dtype=np.float64)
    weights /= weights.sum()
    return weights


@dataclass(frozen=True)
class Feed:
    """Tokens to append to a sequence, and what comes after them.

    Every feed that follows starts from the state after `tokens`. The last takes the sequence over and
    the others get copies of it. Nothing is ever rolled back, which hybrid models cannot do.
    """

    tokens: Sequence[int]
    #: What follows, which is at least one feed; or a function that chooses it from the last token's logits.
    #: They are valid only during the call.
    then: "Sequence[Feed] | Callable[[Logits], Sequence[Feed]]"
    #: How many copies of the sequence what follows needs at once, if its branches run one by one.
    forks: int = 0
    #: The model chose these tokens, so they count as decoding and not as prompt.
    generated: bool = False


@dataclass(eq=False)
class Request:
    """One reading or completion. It holds a slot until every branch has ended."""

    first: Feed
    #: The most tokens that all its branches together can add to the context. It may be raised on the way.
    reserved_tokens: int
    #: `first` is a whole prompt, with no branches, and does not follow the engine's prefix.
    standalone: bool = False
    #: It is a chat, so it goes ahead of the job's requests until chat has used up its share.
    urgent: bool = False
    cached_tokens: int = 0  # of a standalone prompt: those that an earlier request computed
    prompt_tokens: int = 0
    decoded_tokens: int = 0
    prefill_seconds: float = 0.0
    decode_seconds: float = 0.0
