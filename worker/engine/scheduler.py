"""Chooses what goes into each batch. It never calls the model.

Chat goes first, but leaves a job a third of the engine's time, context and slots. Either alone has them all.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jobs.store.turns import CHAT_PER_JOB_SECOND, JOB_SHARE
from worker.engine.pool import PREFIX_SEQUENCE, Pool, Stem
from worker.engine.request import MAX_FORKS, Feed, Logits, Request

FILL_TOKENS = 384
# Attention scans a mask as long as all of a batch's sequences together, so a text is fed to few of them at once.
MOST_SHARING = 2
#: A chat runs at full speed for this long before the job gets its first turn.
HEAD_START_SECONDS = 3.0


@dataclass
class ChatAllowance:
    """The seconds for which chat may still go ahead of a job. They are negative while it owes the job time."""

    seconds: float = HEAD_START_SECONDS

    def earn(self, job_seconds: float) -> None:
        self.seconds = min(HEAD_START_SECONDS, self.seconds + CHAT_PER_JOB_SECOND * job_seconds)


@dataclass(frozen=True)
class Limits:
    slots: int  # requests at once
    context_tokens: int  # one pool, shared by all of them
    batch_tokens: int
    #: A batch takes no further text once it has this many tokens. By then the expert kernels are efficient.
    fill_tokens: int = FILL_TOKENS
    chat_sequences: int = 0  # kept from documents. Chats are not held to the slots, and take any that are free.

    @property
    def document_sequences(self) -> int:
        """The prefix, one for each slot, and a few for branches."""
        return 1 + self.slots + max(MAX_FORKS, self.slots // 2)

    @property
    def sequences(self) -> int:
        return self.document_sequences + self.chat_sequences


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


@dataclass(frozen=True)
class Batch:
    cleared: list[int]  # sequences to empty first
    copies: list[tuple[int, int]]  # then (source, target) sequences to copy
    chunks: list[Chunk]
    kept: list[tuple[int, int]] = field(default_factory=list)  # (source, target) sequences to copy afterwards

    @property
    def tokens(self) -> int:
        return _size(self.chunks)

    @property
    def decoded_tokens(self) -> int:
        return _size([chunk for chunk in self.chunks if chunk.generated])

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
    stem: Stem | None = None  # to leave behind when the sequence is that long


class Scheduler:
    def __init__(self, limits: Limits, prefix_tokens: int, most_sharing: int = MOST_SHARING) -> None:
        #: May be lowered, so that an urgent request never has long to wait for the batch that is running.
        self.batch_tokens = limits.batch_tokens
        #: Requests that were dropped to make room. Their owners take them from here, and add them afresh.
        self.evicted: list[Request] = []
        self._most_sharing = most_sharing
        self._limits = limits
        self._prefix_tokens = prefix_tokens
        self._pool = Pool(limits.sequences, limits.chat_sequences, self.room_tokens)
        self._lanes: dict[int, _Lane] = {}
        self._waiting: list[Request] = []
        self._allowance = ChatAllowance()
        self._undisturbed_seconds = math.inf  # of the requests that the job has finished since chat was last here
        self._copies: list[tuple[int, int]] = []
        self._kept: list[tuple[int, int]] = []

    @property
    def room_tokens(self) -> int:
        """The largest request that can ever be admitted."""
        return self._limits.context_tokens - self._prefix_tokens

    @property
    def idle(self) -> bool:
        return not self._lanes and not self._waiting

    @property
    def wants_request(self) -> bool:
        """Is there a slot, and room in the next batch? Taking work sooner would keep it from other children."""
        waiting = self._queued(urgent=False)
        if not all(request.standalone for request in waiting):
            return False
        if len(waiting) == 1:
            return True  # only the prompt after it can show how much of it is worth keeping
        pending = sum(_pending_tokens(lane) for lane in self._lanes.values() if not lane.request.urgent)
        pending += sum(map(self._pool.unread_tokens, waiting))
        has_slot = len(self._admitted(urgent=False)) + len(waiting) < self._limits.slots
        return has_slot and pending < self._limits.fill_tokens

    def add(self, request: Request) -> None:
        if request.reserved_tokens > self.room_tokens:
            raise ValueError("the scheduler has no room for this request")
        self._waiting.append(request)
        if not request.standalone:
            self._admit(request.urgent)

    def drop(self, request: Request) -> None:
        """Between batches, give up a request and free what it holds."""
        self._waiting = [one for one in self._waiting if one is not request]
        own = [sequence for sequence, lane in self._lanes.items() if lane.request is request]
        self._copies = [(source, target) for source, target in self._copies if target not in own]
        for sequence in own:
            self._go_on(sequence, [])
        if own:
            self._pool.release(request)

    def forget(self) -> None:
        """Keep nothing of the requests that have ended."""
        self._pool.forget()

    def choose(self) -> Batch:
        """Prompt tokens go first, so that slots are full when decoding, which pays off by the sequence.

        Standalone requests decode beside them, so that a stream never stands still for another's prompt.
        """
        while not self._pool.make_room():
            self._evict(self._first_to_give_way())
        for sequence in list(self._lanes):
            self._fork(sequence)
        is_chats_turn = self._is_chats_turn
        self._admit(urgent=is_chats_turn)
        self._admit(urgent=not is_chats_turn)
        ready = {sequence: lane for sequence, lane in self._lanes.items() if len(lane.feeds) == 1}
        ready = {sequence: lane for sequence, lane in ready.items() if lane.request.urgent == is_chats_turn} or ready
        reading = [sequence for sequence, lane in ready.items() if not lane.feeds[0].generated]
        reading.sort(key=lambda sequence: ready[sequence].request.urgent and _pending_tokens(ready[sequence]))
        riding = [sequence for sequence, lane in ready.items() if lane.request.standalone and sequence not in reading]
        chunks: list[Chunk] = []
        for sequence in (*riding, *reading) if reading else ready:
            if (size := _size(chunks)) < self._limits.fill_tokens:
                chunks += self._take(sequence, self.batch_tokens - size)
        batch = Batch(self._pool.cleared, self._copies, chunks, self._kept)
        self._pool.cleared, self._copies, self._kept = [], [], []
        return batch

    def record(self, batch: Batch, logits: Mapping[int, Logits], seconds: float) -> list[Request]:
        """Take in a batch's logits, by sequence. Returns the requests that it finished."""
        token_seconds = seconds / batch.tokens
        for chunk in batch.chunks:
            request, tokens = chunk.request, len(chunk.tokens)
            if chunk.generated:
                request.decoded_tokens += tokens
                request.decode_seconds += tokens * token_seconds
            else:
                request.prompt_tokens += tokens
                request.prefill_seconds += tokens * token_seconds
            if chunk.wants_logits:
                then = self._lanes[chunk.sequence].feeds[0].then
                assert callable(then)
                self._go_on(chunk.sequence, then(logits[chunk.sequence]))
        active = {lane.request for lane in self._lanes.values()}
        finished = [request for request in batch.shares if request not in active]
        for request in finished:
            self._pool.release(request)
        if batch.chunks[0].request.urgent:
            self._allowance.seconds -= seconds if self._has(urgent=False) else 0
            self._undisturbed_seconds = 0
        else:
            self._allowance.earn(seconds)
            if not self._has(urgent=True):
                self._undisturbed_seconds += sum(done.prefill_seconds + done.decode_seconds for done in finished)
        return finished

    @property
    def _is_chats_turn(self) -> bool:
        return self._allowance.seconds > 0 or not self._has(urgent=False)

    @property
    def _is_job_undisturbed(self) -> bool:
        """Whether the job has been getting its work done with no chat around."""
        return self._undisturbed_seconds >= HEAD_START_SECONDS

    def _admitted(self, urgent: bool) -> list[Request]:
        return [request for request in self._pool.admitted if request.urgent == urgent]

    def _queued(self, urgent: bool) -> list[Request]:
        return [request for request in self._waiting if request.urgent == urgent]

    def _has(self, urgent: bool) -> bool:
        return bool(self._admitted(urgent) or self._queued(urgent))

    def _within_share(self, requests: Sequence[Request]) -> bool:
        """Whether one side's requests leave the other side its share. A single request may be of any size."""
        if len(requests) <= 1:
            return True
        tokens, sequences = self._pool.held_by(requests)
        if not requests[0].urgent:
            return tokens <= JOB_SHARE * self.room_tokens
        job_sequences = 1 + math.ceil(JOB_SHARE * self._limits.slots) + MAX_FORKS
        return tokens <= (1 - JOB_SHARE) * self.room_tokens and sequences <= self._limits.sequences - job_sequences

    def _take(self, sequence: int, room_tokens: int) -> list[Chunk]:
        """As much of a lane's feed as fits. Questions that are known already go into the same batch as their text."""
        lane = self._lanes[sequence]
        feed, position = lane.feeds[0], lane.position
        if lane.stem:
            room_tokens = min(room_tokens, len(lane.stem.tokens) - position)
        if not (tokens := feed.tokens[lane.fed : lane.fed + room_tokens]):
            return []
        lane.position += len(tokens)
        lane.fed += len(tokens)
        if lane.stem and lane.position == len(lane.stem.tokens):
            self._kept.append((sequence, lane.stem.sequence))
            lane.stem.maker, lane.stem = None, None
        is_over = lane.fed == len(feed.tokens)
        if not is_over or callable(feed.then):
            return [Chunk(lane.request, sequence, position, tokens, is_over, (), feed.generated)]
        self._go_on(sequence, feed.then)
        copies = self._fork(sequence) if len(lane.feeds) <= self._most_sharing else ()
        chunks = [Chunk(lane.request, sequence, position, tokens, False, copies, feed.generated)]
        for branch in (*copies, sequence) if len(lane.feeds) == 1 else copies:
            chunks += self._take(branch, room_tokens - _size(chunks))
        return chunks

    def _go_on(self, sequence: int, feeds: Sequence[Feed]) -> None:
        lane = self._lanes[sequence]
        lane.feeds, lane.fed = list(feeds), 0
        if not feeds:
            del self._lanes[sequence]
            self._pool.give_back(sequence)

    def _admit(self, urgent: bool) -> None:
        """Start the waiting requests of chat, or those of the job, in the order in which they came."""
        while queued := self._queued(urgent):
            request, stem = queued[0], self._pool.stem_for(queued[0])
            if (stem and stem.maker) or not self._may_start(request):
                return
            rivals = self._admitted(not urgent)
            # Only a chat that ends a quiet spell takes the job's own share, so the job cannot lose it over and over.
            may_take_all = urgent and self._is_job_undisturbed and not self._admitted(urgent)
            if self._pool.make_room(request, stem):
                self._waiting.remove(request)
                self._start(request, stem)
            elif rivals and (may_take_all or not self._within_share(rivals)):
                self._evict(rivals[-1])
            else:
                return

    def _may_start(self, request: Request) -> bool:
        urgent = request.urgent
        peers = self._admitted(urgent)
        if not urgent and len(peers) >= self._limits.slots:
            return False
        if urgent != self._is_chats_turn and self._queued(not urgent) and not self._admitted(not urgent):
            return False  # the other side is due and too large to fit beside this one, which must first run empty
        # The job does not spread out in a short gap between chats, as the next would only evict what it began there.
        is_alone = not self._has(not urgent) and (urgent or self._is_job_undisturbed)
        return is_alone or self._within_share([*peers, request])

    def _start(self, request: Request, stem: Stem | None) -> None:
        sequence, new_stem = self._pool.admit(request, stem, self._waiting)
        request.cached_tokens = len(stem.tokens) if stem else 0
        position = request.cached_tokens if request.standalone else self._prefix_tokens
        self._lanes[sequence] = _Lane(request, position, [request.first], request.cached_tokens, new_stem)
        if stem or not request.standalone:
            self._copies.append((stem.sequence if stem else PREFIX_SEQUENCE, sequence))

    def _first_to_give_way(self) -> Request:
        """Choose whom to evict when requests outgrow the context. The newest has the least to lose.

        Chat never costs the job its last request in this way, or a long document might never be finished.
        """
        chats, job = self._admitted(urgent=True), self._admitted(urgent=False)
        is_chat_to_blame = chats and (len(job) <= 1 or not self._within_share(chats))
        return chats[-1] if is_chat_to_blame else job[-1]

    def _evict(self, request: Request) -> None:
        self.drop(request)
        self.evicted.append(request)

    def _fork(self, sequence: int) -> tuple[int, ...]:
        lane, copies = self._lanes[sequence], []
        # A branch starts only if its own branches could too, so some branch can always run to its end.
        while len(lane.feeds) > 1 and self._pool.free_for(lane.request) > lane.feeds[0].forks:
            copies.append(copy := self._pool.free.pop())
            self._lanes[copy] = _Lane(lane.request, lane.position, [lane.feeds.pop(0)])
            self._copies.append((sequence, copy))
        return tuple(copies)


def _size(chunks: Sequence[Chunk]) -> int:
    return sum(len(chunk.tokens) for chunk in chunks)


def _pending_tokens(lane: _Lane) -> int:
    feed = lane.feeds[0]
    return len(feed.tokens) - lane.fed + (0 if callable(feed.then) else sum(len(one.tokens) for one in feed.then))
