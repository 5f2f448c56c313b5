"""Chooses what goes into each batch. It never calls the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from worker.engine.request import MAX_FORKS, Feed, Logits, Request

PREFIX_SEQUENCE = 0
# A batch takes no further feed once it has this many tokens. By then the expert kernels are efficient,
# and attention slows with each sequence added, as it scans the mask of every other one.
_FULL_ENOUGH_TOKENS = 384


@dataclass(frozen=True)
class Limits:
    slots: int  # requests at once
    context_tokens: int  # one pool, shared by all of them
    batch_tokens: int

    @property
    def sequences(self) -> int:
        """The prefix, one for each slot, and a few for branches."""
        return 1 + self.slots + max(MAX_FORKS, self.slots // 2)


@dataclass(frozen=True)
class Chunk:
    """The part of one feed that goes into a batch."""

    request: Request
    sequence: int
    position: int
    tokens: Sequence[int]
    wants_logits: bool


@dataclass(frozen=True)
class Batch:
    cleared: list[int]  # sequences to empty first
    copies: list[tuple[int, int]]  # then (source, target) sequences to copy
    chunks: list[Chunk]
    decoding: bool

    @property
    def shares(self) -> dict[Request, float]:
        """Each request's part of the batch, by tokens. The parts add up to 1."""
        total = sum(len(chunk.tokens) for chunk in self.chunks)
        shares: dict[Request, float] = {}
        for chunk in self.chunks:
            shares[chunk.request] = shares.get(chunk.request, 0.0) + len(chunk.tokens) / total
        return shares


@dataclass
class _Lane:
    """One sequence and the feeds that wait for it. With more than one, it waits to be copied."""

    request: Request
    position: int
    feeds: list[Feed] = field(default_factory=list)
    fed: int = 0  # tokens of feeds[0] that are in the sequence


class Scheduler:
    def __init__(self, limits: Limits, prefix_tokens: int) -> None:
        self._limits = limits
        self._prefix_tokens = prefix_tokens
        self._lanes: dict[int, _Lane] = {}
        self._free = list(range(limits.sequences - 1, PREFIX_SEQUENCE, -1))
        self._waiting: Request | None = None
        self._cleared: list[int] = []
        self._copies: list[tuple[int, int]] = []

    @property
    def room_tokens(self) -> int:
        """The largest request that can ever be admitted."""
        return self._limits.context_tokens - self._prefix_tokens

    @property
    def idle(self) -> bool:
        return not self._lanes and self._waiting is None

    @property
    def wants_request(self) -> bool:
        """Is there a slot, and room in the next batch? Taking work sooner would keep it from other children."""
        pending = sum(len(lane.feeds[0].tokens) - lane.fed for lane in self._lanes.values())
        return self._waiting is None and len(self._active()) < self._limits.slots and pending < _FULL_ENOUGH_TOKENS

    def add(self, request: Request) -> None:
        if self._waiting is not None or request.reserved_tokens > self.room_tokens:
            raise ValueError("the scheduler has no room for this request")
        self._waiting = request
        self._admit()

    def choose(self) -> Batch:
        """Prompt tokens go first, so that slots are full when decoding, which pays off by the sequence."""
        self._fork()
        self._admit()
        ready = {sequence: lane for sequence, lane in self._lanes.items() if len(lane.feeds) == 1}
        reading = {sequence: lane for sequence, lane in ready.items() if not lane.feeds[0].generated}
        size, chunks = 0, []
        for sequence, lane in (reading or ready).items():
            feed = lane.feeds[0]
            tokens = feed.tokens[lane.fed : lane.fed + self._limits.batch_tokens - size]
            if tokens and size < _FULL_ENOUGH_TOKENS:
                wants_logits = callable(feed.then) and lane.fed + len(tokens) == len(feed.tokens)
                chunks.append(Chunk(lane.request, sequence, lane.position, tokens, wants_logits))
                size += len(tokens)
        batch = Batch(self._cleared, self._copies, chunks, decoding=not reading)
        self._cleared, self._copies = [], []
        return batch

    def record(self, batch: Batch, logits: Mapping[int, Logits], seconds: float) -> list[Request]:
        """Take in a batch's logits, by sequence. Returns the requests that it finished."""
        shares = batch.shares
        for request, share in shares.items():
            if batch.decoding:
                request.decode_seconds += seconds * share
            else:
                request.prefill_seconds += seconds * share
        for chunk in batch.chunks:
            if batch.decoding:
                chunk.request.decoded_tokens += len(chunk.tokens)
            else:
                chunk.request.prompt_tokens += len(chunk.tokens)
            self._advance(chunk, logits)
        active = self._active()
        return [request for request in shares if request not in active]

    def _advance(self, chunk: Chunk, logits: Mapping[int, Logits]) -> None:
        lane = self._lanes[chunk.sequence]
        lane.position += len(chunk.tokens)
        lane.fed += len(chunk.tokens)
        feed = lane.feeds[0]
        if lane.fed < len(feed.tokens):
            return
        lane.feeds = list(feed.then(logits[chunk.sequence]) if callable(feed.then) else feed.then)
        lane.fed = 0
        if not lane.feeds:
            del self._lanes[chunk.sequence]
            self._cleared.append(chunk.sequence)
            self._free.append(chunk.sequence)

    def _active(self) -> set[Request]:
        return {lane.request for lane in self._lanes.values()}

    def _admit(self) -> None:
        request = self._waiting
        reserved = sum(active.reserved_tokens for active in self._active())
        if request and reserved + request.reserved_tokens <= self.room_tokens and len(self._free) > MAX_FORKS:
            self._waiting = None
            self._open(PREFIX_SEQUENCE, _Lane(request, self._prefix_tokens, [request.first]))

    def _fork(self) -> None:
        # A branch starts only if its own branches could too, so some branch can always run to its end.
        for sequence, lane in list(self._lanes.items()):
            while len(lane.feeds) > 1 and len(self._free) > lane.feeds[0].forks:
                self._open(sequence, _Lane(lane.request, lane.position, [lane.feeds.pop(0)]))

    def _open(self, source: int, lane: _Lane) -> None:
        sequence = self._free.pop()
        self._lanes[sequence] = lane
        self._copies.append((source, sequence))
