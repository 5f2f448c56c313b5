"""What the engine computes: requests, which are trees of token runs, and the batches that are cut from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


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


@dataclass(frozen=True)
class Wait(Feed):
    """A feed of no tokens. It keeps its sequence until the request's other branches have ended, and then goes on."""

    tokens: Sequence[int] = ()
    then: Sequence[Feed] = ()
    resume: Callable[[], Sequence[Feed]] = tuple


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


@dataclass(frozen=True)
class Chunk:
    """The part of one feed that goes into a batch."""

    request: Request
    sequence: int
    position: int
    tokens: Sequence[int]
    wants_logits: bool
    also_for: tuple[int, ...] = ()  # copies of the sequence that get these tokens too
    generated: bool = False


def count_tokens(chunks: Sequence[Chunk]) -> int:
    return sum(len(chunk.tokens) for chunk in chunks)


@dataclass(frozen=True)
class Batch:
    cleared: list[int]  # sequences to empty first
    copies: list[tuple[int, int]]  # then (source, target) sequences to copy
    chunks: list[Chunk]
    kept: list[tuple[int, int]] = field(default_factory=list)  # (source, target) sequences to copy afterwards

    @property
    def tokens(self) -> int:
        return count_tokens(self.chunks)

    @property
    def decoded_tokens(self) -> int:
        return count_tokens([chunk for chunk in self.chunks if chunk.generated])

    @property
    def shares(self) -> dict[Request, float]:
        """Return each request's part of the batch, by tokens. The parts add up to 1."""
        total = self.tokens
        shares: dict[Request, float] = {}
        for chunk in self.chunks:
            shares[chunk.request] = shares.get(chunk.request, 0.0) + len(chunk.tokens) / total
        return shares
