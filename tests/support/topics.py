"""Made-up folders, and scripted models that label and embed a text by counting its topics' words."""

import math
import random
import zlib
from collections import Counter

import numpy as np

from jobs.store import leases
from jobs.store.step_types import Cost, Outcome
from jobs.task import BYTES_PER_TOKEN
from jobs.task.vectors import encode_vector, unit
from tests.support.records import new_task, outcome_of, take
from worker.answers.scorer import best
from worker.fast.planner import plan_round

LABELS = ("farm", "law", "sea", "zoo")
FAST = new_task(0, LABELS, agreement=0.95)
LETTERHEAD = "From the office of the registrar, second floor, east wing. " * 12
_EMBEDDED_WORDS = 100
_SUFFIXES = [first + second for first in "bcdfg" for second in "aeiouy"]


def folder(count, shares=(1, 1, 1, 1), words=300, clarity=0.25, seed=0):
    """One word in `clarity` is of the text's own topic. One text in twenty is torn between two."""
    chance, texts = random.Random(seed), []
    for _ in range(count):
        topics = chance.choices(LABELS, shares, k=2 if chance.random() < 0.05 else 1)
        stems = (chance.choice(topics) if chance.random() < clarity else "common" for _ in range(words))
        texts.append(" ".join(f"{stem}q{chance.choice(_SUFFIXES)}" for stem in stems))
    return texts


def scores(text):
    counts = Counter(word.split("q")[0] for word in text.split())
    total = math.log(sum(math.exp(counts[label] / 2) for label in LABELS))
    return {label: counts[label] / 2 - total for label in LABELS}


def full_label(text):
    return best(scores(text))[0]


def _direction(stem):
    return np.random.default_rng(zlib.crc32(stem.encode())).normal(size=32)


def vector(text):
    """Return a vector of the text's start. All texts have much of it in common, as with a real model."""
    words = text.split()[:_EMBEDDED_WORDS]
    stems = Counter(word.split("q")[0] for word in words)
    meaning = sum(count * _direction(stem) for stem, count in stems.items()) / len(words)
    return unit(_direction("") + meaning + _direction(" ".join(words)) / 30)


def answer(claim):
    text = claim.input.text
    stored = encode_vector(vector(text))
    if claim.kind == "skim":
        return Outcome({"vector": stored}, Cost(embedding_seconds=0.01))
    by_label, tokens = scores(text), len(text) // BYTES_PER_TOKEN
    return outcome_of(*best(by_label), by_label, cost=Cost(tokens), read_tokens=tokens, read_share=1, vector=stored)


def plan(database, shift, keep_going=lambda: True):
    return plan_round(database, shift, lambda: np.array(list(map(vector, LABELS))), keep_going)


def read_round(database, shift, model=answer):
    while claim := take(database, shift):
        leases.finish(database, shift, claim, model(claim))


def work(database, shift, model=answer):
    read_round(database, shift, model)
    while plan(database, shift):
        read_round(database, shift, model)
