"""Writes a summary greedily, and stops it at a sentence's end."""

import re
import time
from collections.abc import Collection, Sequence

import numpy as np

from jobs.task.languages import LANGUAGES
from worker.answers import Branch
from worker.answers.openers import without_emphasis
from worker.engine.request import Feed, Logits
from worker.engine.vocabulary import Vocabulary
from worker.spans.sentences import looks_finished, sentence_ends
from worker.spans.support import terms

Run = tuple[int, int, int]  # three tokens in a row

_TOKENS_PER_SENTENCE = 35
_LEAD = re.compile(
    r"""(?:\s+
    | <(think|thinking|reasoning)>.*?(?:</\1>|\Z) | \[THINK\].*?(?:\[/THINK\]|\Z)
    | (?:Sure|Certainly|Of\ course|Okay|OK|Alright|Absolutely)[,.!](?=\s|\Z)
    | (?:\#+\ *)? (?i:summary|요약) [:\n]
    )*""",
    re.VERBOSE | re.DOTALL,
)
_OTHER_WORDS = "|".join(re.escape(language.summary) for language in LANGUAGES if language.code != "en")
# A first sentence, or the words before a colon, that speaks of the answer and not of the document.
_OPENING = re.compile(
    rf"""(?:here(?:['’]s|\ is|\ are)\b.*:\Z
    | (?:here(?:['’]s|\ is|\ are)|below\ is|the\ following\ is|다음은|아래는)\ .*(?:summary(?!\ judg)|요약)
    | .{{3,40}}(?<![a-z])(?:{_OTHER_WORDS})(?![a-z]).{{0,30}}:\Z
    | (?:so,?\ )?(?:let\ me|let['’]s|I\ (?:will|need\ to)|we\ need\ to|the\ user\ (?:wants|asks|is\ asking))\b
      .*\b(?:a\ (?:\w+\ )?summary|summari[sz]e|figure\ out|think\ about)\b
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_OPENING = 160
_COLON_OR_BREAK = re.compile(r":(?=\s)|\n")
# Asked for two sentences, a model may number them.
_LIST_MARK = re.compile(r"(?:^ *[-*•]|(?:\A1|(?<=\n) *\d{1,2})[.)]) +", re.MULTILINE)
_REST_OF_WORD = re.compile(r"\w*(?=\s)")
_LONGEST_LOOP = 120
# Shorter runs are honest text: "very, very", "1,000,000,000".
_FEWEST_TURNS, _FEWEST_LOOP_CHARACTERS = 3, 24


def _strip_preamble(written: str) -> str:
    """Remove what is not summary: reasoning, openings such as "Here is a summary:", and list marks."""
    while True:
        written = _LEAD.sub("", written, 1)
        start = written[:_LONGEST_OPENING]
        ends = [*sentence_ends(start), *(mark.end() for mark in _COLON_OR_BREAK.finditer(start))]
        if not (ends and _OPENING.match(start[: min(ends)])):
            return _LIST_MARK.sub("", written)
        written = written[min(ends) :]


def _length_before_loop(text: str, ends: list[int]) -> int | None:
    """Return the length of the text before it began to repeat itself, or None if it has not."""
    sentences = [text[start:end].strip().casefold() for start, end in zip([0, *ends], ends, strict=False)]
    if sentences and sentences[-1] in sentences[:-1]:
        return ends[-2]
    for period in range(1, min(_LONGEST_LOOP, len(text) // _FEWEST_TURNS) + 1):
        turns = max(_FEWEST_TURNS, -(-_FEWEST_LOOP_CHARACTERS // period))
        if text.endswith(text[-period:] * turns):
            end = len(text) - period * (turns - 1)
            word = _REST_OF_WORD.match(text, end, end + period)
            return word.end() if word else end
    return None


def _size(draft: str) -> float:
    """Return about how many words a draft has. In Chinese, Japanese, Korean and Thai, a term is half of one."""
    return sum(0.5 if term >= "\u0e00" else 1 for term in terms(draft))


def echoes(vocabulary: Vocabulary, prompt: Sequence[int], text: str) -> set[Run]:
    """Return the runs of tokens that the prompt has and the text lacks. An answer with one speaks of our question."""
    runs = zip(prompt, prompt[1:], prompt[2:], strict=False)
    folded = text.casefold()
    spelled = {run: "".join(map(vocabulary.text, run)).strip().casefold() for run in runs}
    # Where a token is a letter, three of them are no phrase.
    return {run for run, words in spelled.items() if len(words.split()) > 1 and len(words) > 8 and words not in folded}


def token_limit(sentences: int) -> int:
    """Return a backstop for a model that never stops. It is ample, as Hangul can take thrice English's tokens."""
    return 80 + 100 * sentences


class Writing(Branch):
    """One document's summary being written."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        question: Sequence[int],
        sentences: int,
        limit: int | None = None,
        barred: Collection[Run] = (),
        most_words: int | None = None,
    ) -> None:
        """With `most_words` it is a draft that nobody reads, and it ends in mid-sentence once it has so many words."""
        self._most_words = most_words
        self._vocabulary = vocabulary
        self._sentences = sentences
        self._limit = limit or token_limit(sentences)
        self._barred = barred
        self._bytes = b""
        self._begun = False
        self.text = ""
        self.cut_short = False  # whether it stopped inside its first sentence
        self.tokens: list[int] = []
        self.expected_tokens = 2 * most_words if most_words else _TOKENS_PER_SENTENCE * sentences
        self.feed = Feed(question, self._next)
        self.most_tokens = len(question) + self._limit

    def _next(self, logits: Logits) -> list[Feed]:
        token = self._pick(logits)
        self.tokens.append(token)
        self.first_token_at = self.first_token_at or time.monotonic()
        model_stopped = token in self._vocabulary.markers
        if not model_stopped:
            self._bytes += self._vocabulary.piece(token)
        written = _strip_preamble(without_emphasis(self._bytes.decode(errors="ignore")))
        self._begun = bool(written)
        ends = sentence_ends(f"{written}\n" if model_stopped else written)
        fresh = _length_before_loop(written, ends)
        if fresh is not None:
            written, ends = written[:fresh], [end for end in ends if end <= fresh]
        if len(ends) >= self._sentences:
            written = written[: ends[self._sentences - 1]]
        elif self._most_words:
            # The token that begins a further word shows that the last one is whole.
            is_title_over = "\n" in written and not written.partition("\n")[0].endswith(":")
            has_served = _size(written) > self._most_words or is_title_over or len(self.tokens) == self._limit
            if not (has_served or model_stopped or fresh is not None):
                return [Feed([token], self._next, generated=True)]
        elif fresh is not None or not model_stopped:
            if fresh is None and len(self.tokens) < self._limit:
                return [Feed([token], self._next, generated=True)]
            self.cut_short = not ends
            written = written[: ends[-1]] if ends else written and f"{written.rstrip()}…"
        elif ends and not looks_finished(written.rstrip()):
            written = written[: ends[-1]]
        self.text = " ".join(written.replace("\0", "").split())
        return []

    def _pick(self, logits: Logits) -> int:
        barred = {run[2] for run in self._barred if list(run[:2]) == self.tokens[-2:]}
        if not self._begun:  # Before the first word, a marker would end the summary empty or open a thought.
            barred |= self._vocabulary.markers
        token = int(logits.argmax())
        if token not in barred:
            return token
        allowed = logits.copy()
        allowed[list(barred)] = -np.inf
        return int(allowed.argmax())
