"""The limits of a context, the memory that a model takes within them, and how to make do with less."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

FILL_TOKENS = 384
MAX_FORKS = 2  # the most copies of its sequence that a request needs at once
_KV_BYTES = 1_250_000_000
_SLOTS = 16
# Recurrent layers keep a fixed state per sequence, 57 MB in Granite 4 Tiny, however short the text.
_RECURRENT_SLOTS = 8
# Without such layers a sequence costs no memory. With the slots' own, these hold 32 chats and what they share.
_CHAT_SEQUENCES = 16
_BRANCH_SEQUENCES = 31
SMALLEST_CONTEXT_TOKENS = 4096
_SMALLEST_BATCH_TOKENS = 512
_CELLS = 256  # llama.cpp rounds a context up to a multiple
_PROCESS_BYTES = 170_000_000  # Python, the libraries and the vocabulary
EMBEDDING_FILE_BYTES = 111_000_000
# The embedding model's vocabulary and one pass add 60 MB to a process, and its matrices 30 MB if they are repacked.
_EMBEDDER_BYTES = 90_000_000
_SPARE_SHARE = 0.05  # of the free memory, left for the supervisor and for error


@dataclass(frozen=True)
class Limits:
    slots: int  # requests at once
    context_tokens: int  # one pool, shared by all of them
    batch_tokens: int
    #: A batch takes no further text once it has this many tokens. By then the expert kernels are efficient.
    fill_tokens: int = FILL_TOKENS
    chat_sequences: int = 0  # kept from documents. Chats are not held to the slots, and take any that are free.
    branch_sequences: int = 0  # With too few, a document's branches run one by one, in tiny batches.

    @property
    def document_sequences(self) -> int:
        """Count the sequences for documents: the prefix, one for each slot, and some for branches."""
        return 1 + self.slots + max(MAX_FORKS, self.slots // 2, self.branch_sequences)

    @property
    def sequences(self) -> int:
        return self.document_sequences + self.chat_sequences


@dataclass(frozen=True)
class Shape:
    parameters: int
    active_parameters: int  # those that one token passes through
    weights_bytes: int
    kv_bytes_per_token: int  # in all attention layers
    activation_bytes_per_token: int  # of a micro-batch
    windowed_bytes_per_token: int = 0  # the part of the KV bytes in sliding-window layers
    window_tokens: int = 0
    state_bytes_per_sequence: int = 0  # in recurrent layers

    @property
    def active_bytes(self) -> int:
        return self.weights_bytes * self.active_parameters // self.parameters


def activation_bytes(width: int, feed_forward: int, experts_used: int = 1) -> int:
    """Return a token's peak of 32-bit activations in a layer: every expert in use has its hidden and output rows."""
    return 4 * (experts_used * (width + 2 * feed_forward) + 2 * width)


def embedding_bytes(children: int = 1) -> int:
    """Return the memory of the embedding model in all children. They always share its weights."""
    return EMBEDDING_FILE_BYTES + children * _EMBEDDER_BYTES


@dataclass(frozen=True)
class Need:
    weights_bytes: int
    kv_cache_bytes: int
    overhead_bytes: int

    def total_bytes(self, children: int = 1, copied: bool = False) -> int:
        """Return the memory for all children. They share the weights through the page cache, unless each has a copy.

        The embedding model always counts, as a child keeps its context when a job with labels follows one without.
        """
        weights_bytes = self.weights_bytes * (children if copied else 1)
        return weights_bytes + children * (self.kv_cache_bytes + self.overhead_bytes) + embedding_bytes(children)


def need(shape: Shape, limits: Limits) -> Need:
    """Return one child's memory. Sliding-window layers have as many cells as others, so that sequences can share."""
    cells = -(-limits.context_tokens // _CELLS) * _CELLS
    mask_bytes = 2 * cells * (2 if shape.windowed_bytes_per_token else 1)
    compute_bytes = limits.batch_tokens * (shape.activation_bytes_per_token + mask_bytes)
    kv_bytes = cells * shape.kv_bytes_per_token + limits.sequences * shape.state_bytes_per_sequence
    return Need(shape.weights_bytes, kv_bytes, _PROCESS_BYTES + compute_bytes)


def server_kv_bytes(shape: Shape, streams: int, context_tokens: int) -> int:
    """Return the KV cache of a server that drops what leaves a sliding window, with one recurrent state a stream."""
    dropped = shape.windowed_bytes_per_token * max(0, context_tokens - shape.window_tokens)
    return streams * (shape.kv_bytes_per_token * context_tokens - dropped + shape.state_bytes_per_sequence)


def limits_for(shape: Shape, context_tokens: int | None, batch_tokens: int, slots: int | None) -> Limits:
    """Return the limits, with defaults for those not given that keep a child within 2 GB of its model file."""
    affordable = _KV_BYTES // max(1, shape.kv_bytes_per_token) // 1024 * 1024
    context_tokens = context_tokens or max(SMALLEST_CONTEXT_TOKENS, min(16_384, affordable))
    slots = slots or (_RECURRENT_SLOTS if shape.state_bytes_per_sequence else _SLOTS)
    spare_sequences = (0, 0) if shape.state_bytes_per_sequence else (_CHAT_SEQUENCES, _BRANCH_SEQUENCES)
    batch_tokens = min(batch_tokens, context_tokens)
    # The fewer of its weights a token uses, the more tokens it takes to keep each expert's kernels busy.
    fill_tokens = min(batch_tokens, FILL_TOKENS * max(1, round(shape.parameters / shape.active_parameters / 3)))
    return Limits(slots, context_tokens, batch_tokens, fill_tokens, *spare_sequences)


def _shrunk_limits(limits: Limits) -> Iterator[Limits]:
    """Yield the limits, then smaller and smaller ones that still hold a part of a long document."""
    while True:
        yield limits
        context_tokens = min(limits.context_tokens, max(SMALLEST_CONTEXT_TOKENS, limits.context_tokens // 2))
        batch_tokens = min(limits.batch_tokens, max(_SMALLEST_BATCH_TOKENS, limits.batch_tokens // 2))
        slots = max(1, limits.slots // 2)
        smaller = replace(limits, slots=slots, context_tokens=context_tokens, batch_tokens=batch_tokens)
        if smaller == limits:
            return
        limits = smaller


def fits(needed_bytes: int, free_bytes: int) -> bool:
    return needed_bytes <= (1 - _SPARE_SHARE) * free_bytes


def fitting_limits(shape: Shape, wanted: Limits, children: int, free_bytes: int) -> Limits | None:
    fitting = (
        limits for limits in _shrunk_limits(wanted) if fits(need(shape, limits).total_bytes(children), free_bytes)
    )
    return next(fitting, None)


def fitting_children(shape: Shape, wanted: Limits, most: int, free_bytes: int) -> int:
    """Return how many children fit, which may be 0. Slots shrink first, as a child fewer leaves cores idle."""
    return next((count for count in range(most, 0, -1) if fitting_limits(shape, wanted, count, free_bytes)), 0)


def least_bytes(shape: Shape, wanted: Limits, children: int = 1) -> int:
    *_, smallest = _shrunk_limits(wanted)
    return round(need(shape, smallest).total_bytes(children) / (1 - _SPARE_SHARE))
