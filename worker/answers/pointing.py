"""Constrained decoding: the model can answer only with one of the document's own spans."""

import math
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from worker.answers import Branch, openers, prompts
from worker.engine.request import Feed, Logits, softmax
from worker.engine.vocabulary import Vocabulary

MOST_TOKENS = 64
_EXPECTED_TOKENS = 4
_LONGEST_PIECE = 24
_MOST_OPENERS = 2  # as for a title that is both bold and quoted
_CLOSERS = frozenset({b".", b",", b";", b"\n", b"\n\n", b".\n", b".\n\n", b" (", b'"', b'."'})
# Where the model wants neither to end nor to go on as the text does, it is correcting a misprint.
_LEAST_ENDING = 0.05
_LEAST_WILLINGNESS, _AMPLE_WILLINGNESS, _TELLING_TOKENS = 0.02, 0.05, 3

_Allowed = dict[bytes, tuple[list[int], float]]


@dataclass(frozen=True, slots=True)
class Option:
    """An answer that the model may write, in upper or lower case."""

    spelling: bytes
    meaning: Hashable  # once only options of one meaning are left, nothing more is written
    #: Lengths at which it may also end, for a text whose end the model chooses. Its meaning is then not enough.
    stops: frozenset[int] = frozenset()
    weight: float = 1.0  # multiplies its chance, for what the text around it says


@dataclass(frozen=True)
class _Step:
    done: int  # bytes written before it
    pieces: dict[bytes, float]  # each allowed piece's chance, times the greatest weight of the options it leads to
    ending: float  # the weighted chance that the answer ends here
    allowed: float  # the unweighted chance of all the pieces and the ending


def spelled(text: str) -> bytes:
    return f" {' '.join(text.split())}".encode().lower()


class Pointing(Branch):
    """Picks one of the options, or none if the chance of a denial, such as "not stated", is over `most_denial`."""

    def __init__(
        self, vocabulary: Vocabulary, question: Sequence[int], options: Sequence[Option], most_denial: float = 1.0
    ) -> None:
        self._vocabulary = vocabulary
        self._most_denial = most_denial
        self._steps: list[_Step] = []
        self._opening = 1.0  # the chance of the openers that were fed, such as ` **`
        self._closers = _CLOSERS
        self._denials = set(map(spelled, prompts.DENIALS))  # those that could come next
        self.left = list(options)  # the options that still fit what is written
        self.written = b""
        self.denial = 0.0
        self.tokens: list[int] = []
        self.expected_tokens = _EXPECTED_TOKENS
        self.feed = Feed(question, self._first)
        self.most_tokens = len(question) + MOST_TOKENS

    @property
    def confidence(self) -> float:
        """Return the answer's chance among the options, however it is tokenized. It is less if none was wanted."""
        chance = min(1.0, self._willingness / _AMPLE_WILLINGNESS)
        for step in self._steps:
            rests = {option.spelling[step.done :] for option in self.left}
            fitting = sum(p for piece, p in step.pieces.items() if any(rest.startswith(piece) for rest in rests))
            chosen = step.ending if step.done == len(self.written) else fitting
            chance *= chosen / (sum(step.pieces.values()) + step.ending)
        return chance

    @property
    def _willingness(self) -> float:
        """Return the chance that the unconstrained model would begin as some option does. Later tokens only copy."""
        return self._opening * math.prod(step.allowed for step in self._steps[:_TELLING_TOKENS])

    def _first(self, logits: Logits) -> list[Feed]:
        chances = softmax(logits)
        denial = float(chances[self._tokens_of(self._denials)].sum())
        self.denial += self._opening * denial
        if self.denial > self._most_denial:
            self.left = []
            return []
        allowed = self._allowed()
        rivals = denial + sum(chances.item(token) for tokens, _ in allowed.values() for token in tokens)
        opener = openers.opener_above(self._vocabulary, chances, rivals, b"" if self.written else b" ")
        if opener is None or len(self.tokens) == _MOST_OPENERS:
            self._denials = set()
            return self._go_on(chances, allowed)
        # The opener stands for the space with which every spelling begins.
        self.tokens.append(opener)
        self.written = b" "
        self._opening *= chances.item(opener)
        self._closers = _CLOSERS | openers.CLOSERS
        self._denials = {denial.lstrip() for denial in self._denials}
        return [Feed([opener], self._first, generated=True)]

    def _go_on(self, chances: NDArray[np.float64], allowed: _Allowed) -> list[Feed]:
        done = len(self.written)
        unweighted = {piece: max(1e-300, sum(map(chances.item, tokens))) for piece, (tokens, _) in allowed.items()}
        pieces = {piece: chance * allowed[piece][1] for piece, chance in unweighted.items()}
        whole = [option for option in self.left if done == len(option.spelling) or done in option.stops]
        closers = [*self._tokens_of(self._closers - allowed.keys()), *self._vocabulary.markers]
        ending = max(1e-300, float(chances[closers].sum())) if whole else 0.0
        weight = max((option.weight for option in whole), default=0)
        step = _Step(done, pieces, ending * weight, sum(unweighted.values()) + ending)
        self._steps.append(step)
        # Only a text is refused for this, as a date or a sum is often wanted in another form than the document's.
        if self._willingness < _LEAST_WILLINGNESS and any(option.stops for option in self.left):
            self.left = []
            return []
        if not pieces or step.ending > max(_LEAST_ENDING, sum(pieces.values())):
            self.left = whole
            return []
        piece = max(pieces, key=pieces.__getitem__)
        self.tokens.append(max(allowed[piece][0], key=chances.item))
        self.written += piece
        self.left = [option for option in self.left if option.spelling.startswith(self.written)]
        # A space or a currency's sign tells nothing of whether the model wants even a lone value.
        has_begun = bool(re.search(rb"[a-z0-9]", self.written))
        is_open = any((option.stops or not has_begun) and option.spelling != self.written for option in self.left)
        if len(self.tokens) == MOST_TOKENS or not (is_open or len({option.meaning for option in self.left}) > 1):
            return []
        return [Feed(self.tokens[-1:], lambda logits: self._go_on(softmax(logits), self._allowed()), generated=True)]

    def _allowed(self) -> _Allowed:
        """Return each piece that can come next, with its tokens and its weight."""
        by_piece, done = self._vocabulary.by_lower_piece, len(self.written)
        rests = sorted({(option.weight, option.spelling[done : done + _LONGEST_PIECE]) for option in self.left})
        starts = {rest[:length]: weight for weight, rest in rests for length in range(1, len(rest) + 1)}
        pieces = sorted(starts.keys() - self._denials)
        return {piece: (by_piece[piece], starts[piece]) for piece in pieces if piece in by_piece}

    def _tokens_of(self, pieces: Collection[bytes]) -> list[int]:
        return [token for piece in sorted(pieces) for token in self._vocabulary.by_lower_piece.get(piece, ())]
