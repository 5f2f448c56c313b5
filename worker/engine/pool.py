"""Allots the context's sequences and KV cells to running requests, and to prompt prefixes cached for later ones."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from worker.engine.request import Request
from worker.models.sizing import MAX_FORKS

PREFIX_SEQUENCE = 0
_MOST_PREFIXES = 6
_REMEMBERED_PROMPTS = 16
_FEWEST_SAVED_TOKENS = 16  # Caching a prefix ends a batch early, which costs about as much.


@dataclass(eq=False)
class CachedPrefix:
    """The beginning of a prompt, in a sequence of its own. Requests start from copies of it."""

    tokens: Sequence[int]
    sequence: int
    parent: "CachedPrefix | None"  # whose cells it shares
    maker: Request | None  # until that request has computed it


def _length(prefix: CachedPrefix | None) -> int:
    return len(prefix.tokens) if prefix else 0


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Pool:
    def __init__(self, sequences: int, chat_sequences: int, room_tokens: int) -> None:
        self.free = list(range(sequences - 1, PREFIX_SEQUENCE, -1))
        self.cleared: list[int] = []  # freed since the last batch
        self.admitted: dict[Request, CachedPrefix | None] = {}  # oldest first
        self._plentiful_sequences = sequences // 2
        self._chat_sequences = chat_sequences
        self._room_tokens = room_tokens
        self._prefixes: list[CachedPrefix] = []  # the last one used comes last
        self._prompts: deque[Sequence[int]] = deque(maxlen=_REMEMBERED_PROMPTS)

    def free_for(self, request: Request) -> int:
        """Count the sequences that a request may take. A document gets none of those that are reserved for chat."""
        taken = len(self._prefixes) + sum(other.standalone for other in self.admitted)
        return len(self.free) - (0 if request.standalone else max(0, self._chat_sequences - taken))

    def free_sequence(self, sequence: int) -> None:
        self.cleared.append(sequence)
        self.free.append(sequence)

    def prefix_for(self, request: Request) -> CachedPrefix | None:
        """Return the longest cached prefix that leaves a token to compute. Chat never waits for the job to make one."""
        prompt = request.first.tokens
        fitting = (
            prefix
            for prefix in self._prefixes
            if request.standalone and _length(prefix) < len(prompt) and prompt[: _length(prefix)] == prefix.tokens
            if not (request.urgent and prefix.maker and not prefix.maker.urgent)
        )
        return max(fitting, key=_length, default=None)

    def unread_tokens(self, request: Request) -> int:
        return len(request.first.tokens) - _length(self.prefix_for(request))

    def held_by(self, requests: Iterable[Request]) -> tuple[int, int]:
        """Return the tokens and the sequences that these requests hold or would hold, with their cached prefixes."""
        tokens = sequences = 0
        prefixes = set()
        for request in requests:
            is_admitted = request in self.admitted
            prefix = self.admitted[request] if is_admitted else self.prefix_for(request)
            tokens += request.reserved_tokens - _length(prefix)
            sequences += 1 if is_admitted else 2  # It may cache a prefix as it starts.
            while prefix:
                prefixes.add(prefix)
                prefix = prefix.parent
        return tokens + sum(_length(prefix) - _length(prefix.parent) for prefix in prefixes), sequences + len(prefixes)

    def make_room(self, request: Request | None = None, prefix: CachedPrefix | None = None) -> bool:
        """Drop cached prefixes until the admitted requests, which may have grown, fit beside any new `request`."""
        tokens = request.reserved_tokens - _length(prefix) if request else 0
        while self._used_tokens() + tokens > self._room_tokens or (
            request and self.free_for(request) <= self._spare(request)
        ):
            if not self._drop_prefix(sparing=prefix):
                return False
        return True

    def admit(
        self, request: Request, prefix: CachedPrefix | None, waiting: Iterable[Request]
    ) -> tuple[int, CachedPrefix | None]:
        """Admit a request. Return its sequence, and the prefix that it is to cache on its way, if any."""
        sequence = self.free.pop()
        self.admitted[request] = prefix
        if prefix:
            self._prefixes.remove(prefix)
            self._prefixes.append(prefix)
        length = self._tokens_to_cache(request, _length(prefix), waiting) if request.standalone else 0
        is_full = len(self._prefixes) >= _MOST_PREFIXES or len(self.free) <= self._spare(request)
        if not length or (is_full and not self._drop_prefix()):
            return sequence, None
        self.admitted[request] = new = CachedPrefix(request.first.tokens[:length], self.free.pop(), prefix, request)
        self._prefixes.append(new)
        return sequence, new

    def release(self, request: Request) -> None:
        prefix = self.admitted.pop(request)
        if prefix and prefix.maker is request:
            self._prefixes.remove(prefix)
            self.free_sequence(prefix.sequence)

    def forget(self) -> None:
        """Drop the cached prefixes and remembered prompts of the requests that have ended."""
        self._prompts.clear()
        while self._drop_prefix():
            pass

    def _tokens_to_cache(self, request: Request, known_tokens: int, waiting: Iterable[Request]) -> int:
        """Return how many tokens to cache: those shared with nearby prompts, or else a whole chat for its next turn."""
        prompt = request.first.tokens
        others = [*self._prompts, *(queued.first.tokens for queued in waiting if queued.standalone)]
        shared = min(len(prompt) - 1, max((_common_length(prompt, other) for other in others), default=0))
        self._prompts.append(prompt)
        whole = (
            len(prompt) if request.urgent and len(self.free) + len(self._prefixes) > self._plentiful_sequences else 0
        )
        return next((length for length in (shared, whole) if length - known_tokens >= _FEWEST_SAVED_TOKENS), 0)

    def _spare(self, request: Request) -> int:
        """Count the sequences that must stay free, so that some branch of a document can always run."""
        return 0 if all(other.standalone for other in (request, *self.admitted)) else MAX_FORKS

    def _used_tokens(self) -> int:
        kept = sum(_length(prefix) - _length(prefix.parent) for prefix in self._prefixes)
        return kept + sum(request.reserved_tokens - _length(prefix) for request, prefix in self.admitted.items())

    def _drop_prefix(self, sparing: CachedPrefix | None = None) -> bool:
        """Drop the oldest unused prefix. A single child takes over its cells; several would each count them."""
        for prefix in self._prefixes:
            children = [other for other in self._prefixes if other.parent is prefix]
            in_use = prefix is sparing or prefix in self.admitted.values() or any(child.maker for child in children)
            if not in_use and len(children) <= 1:
                for child in children:
                    child.parent = prefix.parent
                self._prefixes.remove(prefix)
                self.free_sequence(prefix.sequence)
                return True
        return False
