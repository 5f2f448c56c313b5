"""Has the model name and describe each group, from its keywords and the openings of a few typical texts."""

from collections.abc import Callable, Sequence

from worker.answers import prompts
from worker.answers.template import frame_for
from worker.answers.writing import Writing
from worker.engine.model import Model
from worker.engine.request import Feed, Request
from worker.engine.runner import Engine, Runner
from worker.suggest.names import distinct_names, tidy_description, tidy_name

_SHOWN_TEXTS = 6
_OPENING_TOKENS = 32
_KEYWORD_TOKENS = 96  # of all of a group's together
_NAME_TOKENS = 12
_DESCRIPTION_TOKENS = 28


def spread(most_typical_first: Sequence[int], count: int) -> list[int]:
    """Pick evenly from the more typical half of a group. The very first are often all on one story."""
    typical = most_typical_first[: max(count, len(most_typical_first) // 2)]
    count = min(count, len(typical))
    return [typical[place * len(typical) // count] for place in range(count)]


class Namer:
    def __init__(self, model: Model, runner: Runner, show: Callable[[str, float, float], None]) -> None:
        self._vocabulary = model.vocabulary
        self._frame = frame_for(model, prompts.SYSTEM)
        self._engine = Engine(runner, self._frame.before)
        self._show = show
        self._answers: dict[str, tuple[str, str]] = {}

    def categories(self, groups: Sequence[Sequence[str]], keywords: Sequence[Sequence[str]]) -> list[str]:
        """Return each group's broad category. Its texts must come with the most typical first."""
        return [category for category, _ in self._ask(groups, keywords)]

    def labels(self, groups: Sequence[Sequence[str]], keywords: Sequence[Sequence[str]]) -> dict[str, str]:
        """Return a description by name for each group."""
        categories, subjects = zip(*self._ask(groups, keywords), strict=True)
        names = distinct_names(categories, subjects, keywords)
        questions = map(prompts.describe_group, names, map(self._affordable, keywords))
        described = [self._writing(question, _DESCRIPTION_TOKENS) for question in questions]
        self._run("Describing the groups", [Request(writing.feed, writing.most_tokens) for writing in described])
        return {
            name: tidy_description(self._written(writing)) or tidy_description(", ".join(words))
            for name, writing, words in zip(names, described, keywords, strict=True)
        }

    def _ask(self, groups: Sequence[Sequence[str]], keywords: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        """Return each group's category and subject. The model reads a group only once."""
        shown = list(map(self._show_group, groups, keywords))
        writings = {
            text: [self._writing(words, _NAME_TOKENS) for words in (prompts.NAME_GROUP, prompts.NAME_GROUP_CLOSELY)]
            for text in shown
            if text not in self._answers
        }
        self._run("Naming the groups", [self._request(text, asked) for text, asked in writings.items()])
        for text, (category, subject) in writings.items():
            self._answers[text] = tidy_name(self._written(category)), tidy_name(self._written(subject))
        return [self._answers[text] for text in shown]

    def _affordable(self, keywords: Sequence[str]) -> list[str]:
        kept = list(keywords)
        while len(self._vocabulary.plain(", ".join(kept))) > _KEYWORD_TOKENS:
            kept.pop()
        return kept

    def _writing(self, words: tuple[str, str], most_tokens: int) -> Writing:
        return Writing(self._vocabulary, self._frame.question(self._vocabulary, words), 1, most_tokens)

    def _show_group(self, texts: Sequence[str], keywords: Sequence[str]) -> str:
        lines = (" ".join(texts[place].split()) for place in spread(range(len(texts)), _SHOWN_TEXTS))
        openings = [self._spell(self._vocabulary.plain(line)[:_OPENING_TOKENS]) for line in lines]
        return prompts.show_group(openings, self._affordable(keywords))

    def _request(self, text: str, writings: Sequence[Writing]) -> Request:
        body = self._vocabulary.plain(text)
        first = Feed(body, [writing.feed for writing in writings], forks=1)
        return Request(first, len(body) + sum(writing.most_tokens for writing in writings))

    def _run(self, what: str, requests: Sequence[Request]) -> None:
        finished = 0
        for request in requests:
            self._engine.scheduler.add(request)
        while not self._engine.scheduler.idle:
            self._show(what, finished, len(requests))
            finished += len(self._engine.turn())

    def _written(self, writing: Writing) -> str:
        """Return the answer with its line breaks, which `Writing.text` lacks, and with no half word at its end."""
        written = self._spell(writing.tokens)
        is_whole = not writing.cut_short or "\n" in written.strip()
        return written if is_whole else written.strip().rsplit(" ", 1)[0]

    def _spell(self, tokens: Sequence[int]) -> str:
        pieces = (self._vocabulary.piece(token) for token in tokens if token not in self._vocabulary.markers)
        return b"".join(pieces).decode(errors="ignore")
