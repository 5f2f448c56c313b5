"""Scores labels from logits. Nothing is generated, so the answer is always one of the user's labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from worker.answers import Branch, prompts
from worker.answers.openers import opener_above
from worker.engine.request import Feed, Logits, softmax
from worker.engine.vocabulary import Vocabulary

Tokens = tuple[int, ...]
Scores = dict[str, float]
#: A spelling is not followed further once it falls to this share of the likeliest token's chance at its fork.
NEGLIGIBLE = 1e-3


@dataclass
class _Node:
    labels: set[str] = field(default_factory=set)  # the labels whose spellings pass through or end here
    children: dict[int, "_Node"] = field(default_factory=dict)
    ends: str | None = None  # the label whose spelling ends here

    def routes(self) -> list[Tokens]:
        """Return the tokens that lead to each leaf below this node."""
        return [(token, *rest) for token, child in self.children.items() for rest in child.routes()] or [()]


@dataclass(frozen=True)
class _Copy:
    route: Tokens  # the tokens still to follow
    least: float  # the chance under which the route is given up


class LabelTree:
    """The labels' spellings as a tree of tokens. Each token that is followed costs as much as writing one."""

    def __init__(
        self,
        labels: Sequence[str],
        vocabulary: Vocabulary,
        negligible: float | None = None,
        checks_endings: bool = True,
    ) -> None:
        """With `checks_endings`, a label's last token is followed too, to see that the word does not go on."""
        self.labels = labels
        self.negligible = negligible or NEGLIGIBLE
        self.checks_endings = checks_endings
        self.vocabulary = vocabulary
        self.root = self._grown(" ")
        self.opened = self._grown("")  # what follows an opener, such as ` **`, which has the space
        routes = [*self.root.routes(), *self.opened.routes()]
        self.route_tokens = [len(route) for route in routes]

    def _grown(self, space: str) -> _Node:
        root = _Node()
        for label in self.labels:
            # Models capitalize an answer as they please; either way it is the same answer.
            for spelling in sorted({label, label[0].upper() + label[1:]}):
                node = root
                for token in self.vocabulary.plain(space + spelling):
                    node = node.children.setdefault(token, _Node())
                    node.labels.add(label)
                node.ends = label
        return root


def yes_or_no(vocabulary: Vocabulary) -> LabelTree:
    """Return the tree of a check. Longer words, such as "not" and "yesterday", are tokens of their own."""
    return LabelTree((prompts.YES, prompts.NO), vocabulary, checks_endings=False)


class Scoring(Branch):
    """One document's labels being scored.

    Its sequence follows the likeliest token at each fork of the tree, and a copy goes down each other route. The
    copies do not fork in their turn, so one spare sequence is always enough.
    """

    def __init__(self, tree: LabelTree, question: Sequence[int]) -> None:
        self._tree = tree
        self._root = tree.root
        self._reached: dict[Tokens, float] = {(): 1.0}  # the chance that the answer begins with these tokens
        self._ending: dict[Tokens, float] = {}  # the chance that no word follows these tokens
        self.feed = Feed(question, self._first, forks=1)
        self.most_tokens = len(question) + 1 + max(tree.route_tokens)
        self.copies_tokens = tree.route_tokens

    def raw_scores(self) -> Scores:
        """Return each label's raw score: the natural log of the probability that it is the whole answer."""
        chances = dict.fromkeys(self._tree.labels, 0.0)
        pending: list[tuple[_Node, Tokens]] = [(self._root, ())]
        while pending:
            node, path = pending.pop()
            if path not in self._ending:
                for label in node.labels:
                    chances[label] += self._reached[path] / len(node.labels)
                continue
            pending += [(child, (*path, token)) for token, child in node.children.items()]
            if node.ends:
                chances[node.ends] += self._reached[path] * self._ending[path]
        return {label: math.log(max(chance, 1e-300)) for label, chance in chances.items()}

    def _first(self, logits: Logits) -> list[Feed]:
        """Begin, with one more fork if the model would rather open with bold or a quote than with any label."""
        chances, children = softmax(logits), self._root.children
        opener = opener_above(self._tree.vocabulary, chances, sum(map(chances.item, children)))
        if opener is not None:
            self._root = replace(self._root, children=children | {opener: self._tree.opened})
        return self._go_on(self._root, (), None, chances)

    def _go_on(self, node: _Node, path: Tokens, copy: _Copy | None, chances: NDArray[np.float64]) -> list[Feed]:
        reached = {token: self._reached[path] * float(chances[token]) for token in node.children}
        self._reached |= {(*path, token): chance for token, chance in reached.items()}
        ends = ~self._tree.vocabulary.begins_word
        ends[list(node.children)] = False  # "C" beside "C++"
        self._ending[path] = float(chances[ends].sum()) if node.ends else 0.0
        least = copy.least if copy else self._tree.negligible * max(reached.values(), default=0)
        followed = (token for token, child in node.children.items() if child.children or self._tree.checks_endings)
        alive = sorted((token for token in followed if reached[token] >= least), key=reached.__getitem__)
        if copy:
            rest = _Copy(copy.route[1:], least)
            return [self._feed(node, path, token, rest) for token in copy.route[:1] if token in alive]
        routes = ((token, route) for token in alive[:-1] for route in node.children[token].routes())
        copies = [self._feed(node, path, token, _Copy(route, least)) for token, route in routes]
        return [*copies, *(self._feed(node, path, token, None) for token in alive[-1:])]

    def _feed(self, parent: _Node, path: Tokens, token: int, copy: _Copy | None) -> Feed:
        return Feed([token], lambda logits: self._go_on(parent.children[token], (*path, token), copy, softmax(logits)))
