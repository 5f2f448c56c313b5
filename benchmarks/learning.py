"""What `--learn` gains for each number of reviewed documents, replayed on a job's recorded label scores.

Each cell is the share right of the documents that were not reviewed, with learning, and in brackets without.
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from jobs.review.fingerprints import fingerprint
from jobs.review.learner import Example, Learner

SIZES = (0, 5, 10, 20, 50, 100, 200)
FEWEST_LEFT = 50
ROUND = 10
DOUBTFUL = 0.7


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float


@dataclass(frozen=True)
class Folder:
    labels: list[str]
    documents: list[Example]  # with their true labels
    answers: list[Answer]  # the model's
    unanswered: list[bytes]

    def taught(self, reviewed: Sequence[int]) -> dict[int, Answer]:
        """The answers for the rest."""
        rest = sorted(set(range(len(self.documents))) - set(reviewed))
        texts = [self.documents[number].fingerprint for number in rest]
        learner = Learner(self.labels, [self.documents[number] for number in reviewed], texts + self.unanswered)
        answers = {number: self.answers[number] for number in rest}
        for number, leaning in zip(rest, learner.leanings(texts), strict=True):
            if leaning and (scores := self.documents[number].scores):
                chances = softmax([leaning.model_weight * scores[name] + leaning.logits[name] for name in self.labels])
                answers[number] = Answer(self.labels[chances.argmax()], chances.max())
        return answers

    def is_right(self, number: int, answer: Answer) -> bool:
        return answer.label == self.documents[number].label


Order = Callable[[Folder, list[int]], Iterator[int]]  # from a shuffled folder


def at_random(folder: Folder, shuffled: list[int]) -> Iterator[int]:
    return iter(shuffled)


def one_label(folder: Folder, shuffled: list[int]) -> Iterator[int]:
    return (number for number in shuffled if folder.documents[number].label == folder.documents[shuffled[0]].label)


def only_errors(folder: Folder, shuffled: list[int]) -> Iterator[int]:
    return (number for number in shuffled if not folder.is_right(number, folder.answers[number]))


def least_confident(folder: Folder, shuffled: list[int]) -> Iterator[int]:
    """In rounds. Four fifths of the folder are on offer, or every seed would give the same order."""
    offered, reviewed = set(shuffled[: len(shuffled) * 4 // 5]), list[int]()
    while offered:
        answers = folder.taught(reviewed)
        for number in sorted(offered, key=lambda number: answers[number].confidence)[:ROUND]:
            offered.remove(number)
            reviewed.append(number)
            yield number


ORDERS: dict[str, Order] = {
    "random": at_random,
    "one-label": one_label,
    "only-errors": only_errors,
    "least-confident": least_confident,
}


def read_folder(data: Path, results: Path) -> Folder:
    rows = [json.loads(line) for line in results.read_text().split("\n") if line]
    prints = {row["path"]: fingerprint((data / row["path"]).read_text(errors="replace")) for row in rows}
    answered = [row for row in rows if row["scores"]]
    if not answered:
        raise ValueError(f"{results} has no label scores.")
    return Folder(
        sorted(answered[0]["scores"]),
        [Example(prints[row["path"]], row["path"].split("/")[0], row["scores"]) for row in answered],
        [Answer(row["label"], row["confidence"]) for row in answered],
        [prints[row["path"]] for row in rows if not row["scores"]],
    )


def curve(folder: Folder, order: Order, seeds: int) -> Iterator[str]:
    figures: dict[int, list[list[float]]] = {size: [] for size in SIZES if size <= len(folder.documents) - FEWEST_LEFT}
    for seed in range(seeds):
        shuffled = random.Random(seed).sample(range(len(folder.documents)), len(folder.documents))
        picks, reviewed = order(folder, shuffled), list[int]()
        for size in figures:
            reviewed += [number for _, number in zip(range(size - len(reviewed)), picks, strict=False)]
            if len(reviewed) == size:
                figures[size].append(measure(folder, reviewed))
    for size, runs in figures.items():
        if runs:
            right, before, confidence, marked, whole = np.mean(runs, axis=0)
            error = np.std([run[0] - run[1] for run in runs]) / len(runs) ** 0.5
            cells = f"{right:.1%} ({before:.1%}) | {right - before:+.1%} ± {error:.1%} | {confidence:.1%}"
            yield f"{size} | {cells} | {marked:.0%} | {whole:.1%}"


def measure(folder: Folder, reviewed: Sequence[int]) -> list[float]:
    rows = [
        (folder.is_right(number, learned), folder.is_right(number, folder.answers[number]), learned.confidence)
        for number, learned in folder.taught(reviewed).items()
    ]
    right, before, confidences = np.array(rows).T
    whole = (right.sum() + len(reviewed)) / len(folder.documents)
    return [right.mean(), before.mean(), confidences.mean(), (confidences < DOUBTFUL).mean(), whole]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with a folder of text files for each label")
    parser.add_argument("results", type=Path, help="of `nightmill run DATA --labels ... --output FILE.jsonl`")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=list(ORDERS))
    options = parser.parse_args()
    started = time.process_time()
    try:
        folder = read_folder(options.data, options.results)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"Cannot use that folder with those results: {error}")
    texts = len(folder.documents) + len(folder.unanswered)
    folder.taught(random.Random(0).sample(range(len(folder.documents)), min(100, len(folder.documents) // 2)))
    print(f"{len(folder.documents):,} of {texts:,} documents have scores.")
    print(f"CPU time, from text to leaning: {(time.process_time() - started) / texts * 1000:.2f} ms a document.\n")
    print("| Order | Reviewed | Right (model alone) | Gain | Mean confidence | Marked | Right, with the reviewed |")
    print("|---" * 7 + "|")
    for name in options.orders:
        for line in curve(folder, ORDERS[name], options.seeds):
            print(f"| {name} | {line} |", flush=True)


if __name__ == "__main__":
    main()
