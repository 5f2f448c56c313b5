"""Scores labels from logits. Nothing is generated, so the answer is always one of the user's labels."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from worker.askers import Branch
from worker.engine.request import Feed, Logits

Tokens = tuple[int, ...]
# Taking off the whole leaning overshoots, as it is far stronger with nothing to read than with a document.
_LEANING_WEIGHT = 0.3


@dataclass
class _Node:
    labels: set[str] = field(default_factory=set)  # those whose spellings pass through or end here
    children: dict[int, "_Node"] = field(default_factory=dict)
    ends: str | None = None


class LabelTree:
    """The labels' spellings as a tree of tokens. Only the tokens that tell labels apart are computed."""

    def __init__(self, labels: Sequence[str], tokenize: Callable[[str], Sequence[int]]) -> None:
        self.labels = labels
        self.root = _Node()
        for label in labels:
            # Models capitalize an answer as they please; either way it is the same answer.
            for spelling in sorted({label, label[0].upper() + label[1:]}):
                self._insert(label, tokenize(f" {spelling}"))
        #: The longest runs of tokens after which more than one label is still possible.
        self.paths = [path for path in _undecided_paths(self.root, ()) if path]

    def _insert(self, label: str, tokens: Sequence[int]) -> None:
        node = self.root
        node.labels.add(label)
        for token in tokens:
            node = node.children.setdefault(token, _Node())
            node.labels.add(label)
        node.ends = label


def _undecided_paths(node: _Node, path: Tokens) -> list[Tokens]:
    deeper = [
        found
        for token, child in node.children.items()
        if len(child.labels) > 1 and child.children
        for found in _undecided_paths(child, (*path, token))
    ]
    return deeper or [path]


class Scoring(Branch):
    """One document's labels being scored."""

    def __init__(self, tree: LabelTree, question: Sequence[int]) -> None:
        self._tree = tree
        self._next: dict[Tokens, dict[int, float]] = {}  # after these tokens, the chances of the next
        self.feed = Feed(question, self._after_question, forks=int(len(tree.paths) > 1))
        self.most_tokens = len(question) + sum(map(len, tree.paths))

    def raw_scores(self) -> dict[str, float]:
        """Each label's raw score: the natural log of the probability that the answer begins with it."""
        chances = dict.fromkeys(self._tree.labels, 0.0)
        pending: list[tuple[_Node, Tokens, float]] = [(self._tree.root, (), 1.0)]
        while pending:
            node, path, chance = pending.pop()
            if path not in self._next:
                for label in node.labels:
                    chances[label] += chance
                continue
            following = self._next[path]
            pending += [(node.children[token], (*path, token), chance * p) for token, p in following.items()]
            if node.ends:  # "tax" beside "tax return" gets what does not go on to " return"
                chances[node.ends] += chance * max(0.0, 1 - sum(following.values()))
        return {label: math.log(max(chance, 1e-300)) for label, chance in chances.items()}

    def _after_question(self, logits: Logits) -> list[Feed]:
        self._note(self._tree.root, (), logits)
        return [self._follow(self._tree.root, path, 0) for path in self._tree.paths]

    def _follow(self, parent: _Node, path: Tokens, depth: int) -> Feed:
        node = parent.children[path[depth]]

        def then(logits: Logits) -> list[Feed]:
            self._note(node, path[: depth + 1], logits)
            return [self._follow(node, path, depth + 1)] if depth + 1 < len(path) else []

        return Feed([path[depth]], then)

    def _note(self, node: _Node, path: Tokens, logits: Logits) -> None:
        weights = np.exp(logits - logits.max(), dtype=np.float64)
        total = weights.sum()
        self._next[path] = {token: float(weights[token] / total) for token in node.children}


def label_chances(scores: Mapping[str, float], blank_scores: Mapping[str, float]) -> dict[str, float]:
    """Each label's probability, given that the answer is one of the labels.

    `blank_scores` are those of an empty document: the model's leaning before it has read anything.
    """
    fair = {label: score - _LEANING_WEIGHT * blank_scores[label] for label, score in scores.items()}
    best = max(fair.values())
    total = sum(math.exp(score - best) for score in fair.values())
    return {label: math.exp(score - best) / total for label, score in fair.items()}


def choose_label(scores: Mapping[str, float], blank_scores: Mapping[str, float]) -> tuple[str, float]:
    return max(label_chances(scores, blank_scores).items(), key=lambda pair: pair[1])
