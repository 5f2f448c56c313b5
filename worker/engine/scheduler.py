"""Chooses what goes into each batch. It never calls the model.

Chat goes first, but leaves a job a third of the engine's time, context and slots. Either alone has them all.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jobs.store.turns import CHAT_PER_JOB_SECOND, JOB_SHARE
from worker.engine.pool import PREFIX_SEQUENCE, CachedPrefix, Pool
from worker.engine.request import Batch, Chunk, Feed, Logits, Request, Wait, count_tokens
from worker.models.sizing import MAX_FORKS, Limits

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


@dataclass
class _Lane:
    """One sequence and the feeds that wait for it. With more than one, it waits to be copied."""

    request: Request
    position: int
    feeds: list[Feed] = field(default_factory=list)
    fed: int = 0  # tokens of feeds[0] that are in the sequence
    to_cache: CachedPrefix | None = None  # cached once the sequence is that long

    @property
    def is_ready(self) -> bool:
        return len(self.feeds) == 1 and not isinstance(self.feeds[0], Wait)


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
        """Return the size of the largest request that can ever be admitted."""
        return self._limits.context_tokens - self._prefix_tokens

    @property
    def idle(self) -> bool:
        return not self._lanes and not self._waiting

    @property
    def wants_request(self) -> bool:
        """Return whether a slot and the next batch have room. Taking work sooner would keep it from other children."""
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
        self._waiting = [other for other in self._waiting if other is not request]
        sequences = [sequence for sequence, lane in self._lanes.items() if lane.request is request]
        self._copies = [(source, target) for source, target in self._copies if target not in sequences]
        for sequence in sequences:
            self._set_feeds(sequence, [])
        if sequences:
            self._pool.release(request)

    def forget(self) -> None:
        """Drop the cached prefixes and remembered prompts of the requests that have ended."""
        self._pool.forget()

    def choose(self) -> Batch:
        """Return the next batch, with the shortest feeds first.

        A small batch waits on memory for the weights. So whatever is being written, and every short question, goes
        along with the next text, and a stream never stands still for another's prompt.
        """
        while not self._pool.make_room():
            self._evict(self._next_to_evict())
        for sequence in list(self._lanes):
            self._fork(sequence)
        is_chats_turn = self._is_chats_turn
        self._admit(urgent=is_chats_turn)
        self._admit(urgent=not is_chats_turn)
        ready = {sequence: lane for sequence, lane in self._lanes.items() if lane.is_ready}
        # A batch is all chat or all job, so that its energy has one owner.
        ready = {sequence: lane for sequence, lane in ready.items() if lane.request.urgent == is_chats_turn} or ready
        chunks: list[Chunk] = []
        for sequence in sorted(ready, key=lambda sequence: _pending_tokens(ready[sequence])):
            size = count_tokens(chunks)
            if size < self._limits.fill_tokens:
                chunks += self._take(sequence, self.batch_tokens - size)
        batch = Batch(self._pool.cleared, self._copies, chunks, self._kept)
        self._pool.cleared, self._copies, self._kept = [], [], []
        return batch

    def record(self, batch: Batch, logits: Mapping[int, Logits], seconds: float) -> list[Request]:
        """Pass a batch's logits, by sequence, to its requests, and return the requests that finished."""
        token_seconds = seconds / batch.tokens
        for chunk in batch.chunks:
            request = chunk.request
            tokens = len(chunk.tokens)
            if chunk.generated:
                request.decoded_tokens += tokens
                request.decode_seconds += tokens * token_seconds
            else:
                request.prompt_tokens += tokens
                request.prefill_seconds += tokens * token_seconds
            if chunk.wants_logits:
                then = self._lanes[chunk.sequence].feeds[0].then
                assert callable(then)
                self._set_feeds(chunk.sequence, then(logits[chunk.sequence]))
        self._resume_waiting()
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

    def _resume_waiting(self) -> None:
        lane_counts = Counter(lane.request for lane in self._lanes.values())
        for sequence, lane in list(self._lanes.items()):
            if lane_counts[lane.request] == 1 and isinstance(lane.feeds[0], Wait):
                self._set_feeds(sequence, lane.feeds[0].resume())

    @property
    def _is_chats_turn(self) -> bool:
        return self._allowance.seconds > 0 or not self._has(urgent=False)

    @property
    def _is_job_undisturbed(self) -> bool:
        """Return whether the job has been getting its work done with no chat around."""
        return self._undisturbed_seconds >= HEAD_START_SECONDS

    def _admitted(self, urgent: bool) -> list[Request]:
        return [request for request in self._pool.admitted if request.urgent == urgent]

    def _queued(self, urgent: bool) -> list[Request]:
        return [request for request in self._waiting if request.urgent == urgent]

    def _has(self, urgent: bool) -> bool:
        return bool(self._admitted(urgent) or self._queued(urgent))

    def _within_share(self, requests: Sequence[Request]) -> bool:
        """Return whether one side's requests leave the other side its share. A single request may be of any size."""
        if len(requests) <= 1:
            return True
        tokens, sequences = self._pool.held_by(requests)
        if not requests[0].urgent:
            return tokens <= JOB_SHARE * self.room_tokens
        job_sequences = 1 + math.ceil(JOB_SHARE * self._limits.slots) + MAX_FORKS
        return tokens <= (1 - JOB_SHARE) * self.room_tokens and sequences <= self._limits.sequences - job_sequences

    def _take(self, sequence: int, room_tokens: int) -> list[Chunk]:
        """Take as much of a lane's feed as fits. Questions that are known already go into the batch of their text."""
        lane = self._lanes[sequence]
        feed = lane.feeds[0]
        position = lane.position
        if lane.to_cache:
            room_tokens = min(room_tokens, len(lane.to_cache.tokens) - position)
        tokens = feed.tokens[lane.fed : lane.fed + room_tokens]
        if not tokens:
            return []
        lane.position += len(tokens)
        lane.fed += len(tokens)
        if lane.to_cache and lane.position == len(lane.to_cache.tokens):
            self._kept.append((sequence, lane.to_cache.sequence))
            lane.to_cache.maker = None
            lane.to_cache = None
        is_over = lane.fed == len(feed.tokens)
        if not is_over or callable(feed.then):
            return [Chunk(lane.request, sequence, position, tokens, is_over, (), feed.generated)]
        self._set_feeds(sequence, feed.then)
        copies = self._fork(sequence) if len(lane.feeds) <= self._most_sharing else ()
        chunks = [Chunk(lane.request, sequence, position, tokens, False, copies, feed.generated)]
        for branch in (*copies, sequence) if len(lane.feeds) == 1 else copies:
            chunks += self._take(branch, room_tokens - count_tokens(chunks))
        return chunks

    def _set_feeds(self, sequence: int, feeds: Sequence[Feed]) -> None:
        lane = self._lanes[sequence]
        lane.feeds = list(feeds)
        lane.fed = 0
        if not feeds:
            del self._lanes[sequence]
            self._pool.free_sequence(sequence)

    def _admit(self, urgent: bool) -> None:
        """Start the waiting requests of chat, or those of the job, in the order in which they came."""
        while queued := self._queued(urgent):
            request = queued[0]
            prefix = self._pool.prefix_for(request)
            if (prefix and prefix.maker) or not self._may_start(request):
                return
            rivals = self._admitted(not urgent)
            # Only a chat that ends a quiet spell takes the job's own share, so the job cannot lose it over and over.
            may_take_all = urgent and self._is_job_undisturbed and not self._admitted(urgent)
            if self._pool.make_room(request, prefix):
                self._waiting.remove(request)
                self._start(request, prefix)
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

    def _start(self, request: Request, prefix: CachedPrefix | None) -> None:
        sequence, to_cache = self._pool.admit(request, prefix, self._waiting)
        request.cached_tokens = len(prefix.tokens) if prefix else 0
        position = request.cached_tokens if request.standalone else self._prefix_tokens
        self._lanes[sequence] = _Lane(request, position, [request.first], request.cached_tokens, to_cache)
        if prefix or not request.standalone:
            self._copies.append((prefix.sequence if prefix else PREFIX_SEQUENCE, sequence))

    def _next_to_evict(self) -> Request:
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
        lane = self._lanes[sequence]
        copies = []
        # A branch starts only if its own branches could too, so some branch can always run to its end.
        while len(lane.feeds) > 1 and self._pool.free_for(lane.request) > lane.feeds[0].forks:
            copy = self._pool.free.pop()
            copies.append(copy)
            self._lanes[copy] = _Lane(lane.request, lane.position, [lane.feeds.pop(0)])
            self._copies.append((sequence, copy))
        return tuple(copies)


def _pending_tokens(lane: _Lane) -> int:
    feed = lane.feeds[0]
    following = () if callable(feed.then) else feed.then
    return len(feed.tokens) - lane.fed + sum(len(branch.tokens) for branch in following)
