"""Who holds the context's sequences and cells: the requests in flight, and beginnings kept for later ones."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from worker.engine.request import MAX_FORKS, Request

PREFIX_SEQUENCE = 0
_MOST_STEMS = 6
_REMEMBERED_PROMPTS = 16
_FEWEST_SAVED_TOKENS = 16  # a stem ends a batch early, which costs about as much


@dataclass(eq=False)
class Stem:
    """The beginning of a prompt, in a sequence of its own. Requests start from copies of it."""

    tokens: Sequence[int]
    sequence: int
    parent: "Stem | None"  # whose cells it shares
    maker: Request | None  # until that request has computed it


def _length(stem: Stem | None) -> int:
    return len(stem.tokens) if stem else 0


def _common_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


class Pool:
    def __init__(self, sequences: int, chat_sequences: int, room_tokens: int) -> None:
        self.free = list(range(sequences - 1, PREFIX_SEQUENCE, -1))
        self.cleared: list[int] = []  # given back since the last batch
        self.admitted: dict[Request, Stem | None] = {}  # oldest first
        self._plenty = sequences // 2
        self._chat_sequences = chat_sequences
        self._room_tokens = room_tokens
        self._stems: list[Stem] = []  # the last one used comes last
        self._prompts: deque[Sequence[int]] = deque(maxlen=_REMEMBERED_PROMPTS)

    def free_for(self, request: Request) -> int:
        """A document's reservation counts on no more branches at once than the documents' own sequences allow."""
        taken = len(self._stems) + sum(one.standalone for one in self.admitted)
        return len(self.free) - (0 if request.standalone else max(0, self._chat_sequences - taken))

    def give_back(self, sequence: int) -> None:
        self.cleared.append(sequence)
        self.free.append(sequence)

    def stem_for(self, request: Request) -> Stem | None:
        """The longest that leaves a token to compute. An urgent request waits for none that a resting one makes."""
        prompt = request.first.tokens
        fitting = (
            stem
            for stem in self._stems
            if request.standalone and _length(stem) < len(prompt) and prompt[: _length(stem)] == stem.tokens
            if not (request.urgent and stem.maker and not stem.maker.urgent)
        )
        return max(fitting, key=_length, default=None)

    def unread_tokens(self, request: Request) -> int:
        return len(request.first.tokens) - _length(self.stem_for(request))

    def held_by(self, requests: Iterable[Request]) -> tuple[int, int]:
        """Return the tokens and the sequences that these requests hold or would hold, with their stems."""
        tokens = sequences = 0
        stems = set()
        for request in requests:
            is_admitted = request in self.admitted
            stem = self.admitted[request] if is_admitted else self.stem_for(request)
            tokens += request.reserved_tokens - _length(stem)
            sequences += 1 if is_admitted else 2  # it may make a stem as it starts
            while stem:
                stems.add(stem)
                stem = stem.parent
        return tokens + sum(_length(stem) - _length(stem.parent) for stem in stems), sequences + len(stems)

    def make_room(self, request: Request | None = None, stem: Stem | None = None) -> bool:
        """For this request beside the admitted ones, or for those alone, which may have grown. Stems give way."""
        tokens = request.reserved_tokens - _length(stem) if request else 0
        while self._used_tokens() + tokens > self._room_tokens or (
            request and self.free_for(request) <= self._spare(request)
        ):
            if not self._drop_a_stem(sparing=stem):
                return False
        return True

    def admit(self, request: Request, stem: Stem | None, waiting: Iterable[Request]) -> tuple[int, Stem | None]:
        """Its sequence, and the stem that it is to leave behind on its way."""
        sequence, self.admitted[request] = self.free.pop(), stem
        if stem:
            self._stems.remove(stem)
            self._stems.append(stem)
        length = self._worth_keeping(request, _length(stem), waiting) if request.standalone else 0
        is_full = len(self._stems) >= _MOST_STEMS or len(self.free) <= self._spare(request)
        if not length or (is_full and not self._drop_a_stem()):
            return sequence, None
        self.admitted[request] = new = Stem(request.first.tokens[:length], self.free.pop(), stem, request)
        self._stems.append(new)
        return sequence, new

    def release(self, request: Request) -> None:
        if (stem := self.admitted.pop(request)) and stem.maker is request:
            self._stems.remove(stem)
            self.give_back(stem.sequence)

    def forget(self) -> None:
        """All that is left of the requests that have ended."""
        self._prompts.clear()
        while self._drop_a_stem():
            pass

    def _worth_keeping(self, request: Request, known_tokens: int, waiting: Iterable[Request]) -> int:
        """What it shares with the prompts around it; or else all of a chat's, which its next turn will begin with."""
        prompt = request.first.tokens
        others = [*self._prompts, *(one.first.tokens for one in waiting if one.standalone)]
        shared = min(len(prompt) - 1, max((_common_length(prompt, other) for other in others), default=0))
        self._prompts.append(prompt)
        whole = len(prompt) if request.urgent and len(self.free) + len(self._stems) > self._plenty else 0
        return next((length for length in (shared, whole) if length - known_tokens >= _FEWEST_SAVED_TOKENS), 0)

    def _spare(self, request: Request) -> int:
        """The sequences that must stay free, so that some branch of a document can always run."""
        return 0 if all(one.standalone for one in (request, *self.admitted)) else MAX_FORKS

    def _used_tokens(self) -> int:
        kept = sum(_length(stem) - _length(stem.parent) for stem in self._stems)
        return kept + sum(request.reserved_tokens - _length(stem) for request, stem in self.admitted.items())

    def _drop_a_stem(self, sparing: Stem | None = None) -> bool:
        """One with a single child hands its cells on to it. With more, they would be counted for each."""
        for stem in self._stems:
            children = [one for one in self._stems if one.parent is stem]
            in_use = stem is sparing or stem in self.admitted.values() or any(one.maker for one in children)
            if not in_use and len(children) <= 1:
                for child in children:
                    child.parent = stem.parent
                self._stems.remove(stem)
                self.give_back(stem.sequence)
                return True
        return False
