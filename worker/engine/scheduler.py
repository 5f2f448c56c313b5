"""Chooses what goes into each batch. It never calls the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from worker.engine.request import MAX_FORKS, Feed, Logits, Request

PREFIX_SEQUENCE = 0
FILL_TOKENS = 384
# Attention scans a mask as long as all of a batch's sequences together, so a text is fed to few of them at once.
MOST_SHARING = 2


@dataclass(frozen=True)
class Limits:
    slots: int  # requests at once
    context_tokens: int  # one pool, shared by all of them
    batch_tokens: int
    #: A batch takes no further text once it has this many tokens. By then the expert kernels are efficient.
    fill_tokens: int = FILL_TOKENS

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
    also_for: tuple[int, ...] = ()  # copies of the sequence that get these tokens too


@dataclass(frozen=True)
class Batch:
    cleared: list[int]  # sequences to empty first
    copies: list[tuple[int, int]]  # then (source, target) sequences to copy
    chunks: list[Chunk]
    decoding: bool

    @property
    def tokens(self) -> int:
        return _size(self.chunks)

    @property
    def shares(self) -> dict[Request, float]:
        """Each request's part of the batch, by tokens. The parts add up to 1."""
        total = self.tokens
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
    def __init__(self, limits: Limits, prefix_tokens: int, most_sharing: int = MOST_SHARING) -> None:
        self._most_sharing = most_sharing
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
        pending = sum(map(_pending_tokens, self._lanes.values()))
        has_slot = self._waiting is None and len(self._active()) < self._limits.slots
        return has_slot and pending < self._limits.fill_tokens

    def add(self, request: Request) -> None:
        if self._waiting is not None or request.reserved_tokens > self.room_tokens:
            raise ValueError("the scheduler has no room for this request")
        self._waiting = request
        self._admit()

    def choose(self) -> Batch:
        """Prompt tokens go first, so that slots are full when decoding, which pays off by the sequence."""
        for sequence in list(self._lanes):
            self._fork(sequence)
        self._admit()
        ready = [sequence for sequence, lane in self._lanes.items() if len(lane.feeds) == 1]
        reading = [sequence for sequence in ready if not self._lanes[sequence].feeds[0].generated]
        chunks: list[Chunk] = []
        for sequence in reading or ready:
            if (size := _size(chunks)) < self._limits.fill_tokens:
                chunks += self._take(sequence, self._limits.batch_tokens - size)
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
            if chunk.wants_logits:
                then = self._lanes[chunk.sequence].feeds[0].then
                assert callable(then)
                self._go_on(chunk.sequence, then(logits[chunk.sequence]))
        active = self._active()
        return [request for request in shares if request not in active]

    def _take(self, sequence: int, room_tokens: int) -> list[Chunk]:
        """As much of a lane's feed as fits. Questions that are known already go into the same batch as their text."""
        lane = self._lanes[sequence]
        feed, position = lane.feeds[0], lane.position
        if not (tokens := feed.tokens[lane.fed : lane.fed + room_tokens]):
            return []
        lane.position += len(tokens)
        lane.fed += len(tokens)
        is_over = lane.fed == len(feed.tokens)
        if not is_over or callable(feed.then):
            return [Chunk(lane.request, sequence, position, tokens, is_over)]
        self._go_on(sequence, feed.then)
        copies = self._fork(sequence) if len(lane.feeds) <= self._most_sharing else ()
        chunks = [Chunk(lane.request, sequence, position, tokens, False, copies)]
        for branch in (*copies, sequence) if len(lane.feeds) == 1 else copies:
            chunks += self._take(branch, room_tokens - _size(chunks))
        return chunks

    def _go_on(self, sequence: int, feeds: Sequence[Feed]) -> None:
        lane = self._lanes[sequence]
        lane.feeds, lane.fed = list(feeds), 0
        if not feeds:
            del self._lanes[sequence]
            self._cleared.append(sequence)
            self._free.append(sequence)

    def _active(self) -> set[Request]:
        return {lane.request for lane in self._lanes.values()}

    def _admit(self) -> None:
        request = self._waiting
        reserved = sum(active.reserved_tokens for active in self._active())
        if request and reserved + request.reserved_tokens <= self.room_tokens and len(self._free) > MAX_FORKS:
            self._waiting = None
            self._open(PREFIX_SEQUENCE, _Lane(request, self._prefix_tokens, [request.first]))

    def _fork(self, sequence: int) -> tuple[int, ...]:
        lane, copies = self._lanes[sequence], []
        # A branch starts only if its own branches could too, so some branch can always run to its end.
        while len(lane.feeds) > 1 and len(self._free) > lane.feeds[0].forks:
            copies.append(self._open(sequence, _Lane(lane.request, lane.position, [lane.feeds.pop(0)])))
        return tuple(copies)

    def _open(self, source: int, lane: _Lane) -> int:
        sequence = self._free.pop()
        self._lanes[sequence] = lane
        self._copies.append((source, sequence))
        return sequence


def _size(chunks: Sequence[Chunk]) -> int:
    return sum(len(chunk.tokens) for chunk in chunks)


def _pending_tokens(lane: _Lane) -> int:
    feed = lane.feeds[0]
    return len(feed.tokens) - lane.fed + (0 if callable(feed.then) else sum(len(one.tokens) for one in feed.then))
