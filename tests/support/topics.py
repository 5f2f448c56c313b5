"""Made-up folders for `--fast`, and a scripted model that labels a text by counting its topics' words."""

import math
import random
from collections import Counter

from jobs.store import leases
from jobs.store.step_types import Cost
from jobs.task import BYTES_PER_TOKEN
from tests.support.records import new_task, outcome_of, take
from worker.answers.label_scores import choose_label, label_chances
from worker.fast.planner import plan_round

LABELS = ("farm", "law", "sea", "zoo")
FAST = new_task(0, LABELS, agreement=0.95)
LETTERHEAD = "From the office of the registrar, second floor, east wing. " * 20
_NO_LEANING = dict.fromkeys(LABELS, 0.0)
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
    return choose_label(scores(text), _NO_LEANING)[0]


def answer(claim):
    text = claim.input.text[: BYTES_PER_TOKEN * claim.task.max_input_tokens or None]
    found, tokens = scores(text), len(text) // BYTES_PER_TOKEN
    share = len(text) / len(claim.input.text)
    return outcome_of(*choose_label(found, _NO_LEANING), found, cost=Cost(tokens), read_tokens=tokens, read_share=share)


def plan(database, shift, keep_going=lambda: True):
    return plan_round(database, shift, lambda found: label_chances(found, _NO_LEANING), keep_going)


def read_round(database, shift, model=answer):
    while claim := take(database, shift):
        leases.finish(database, shift, claim, model(claim))


def work(database, shift, model=answer):
    read_round(database, shift, model)
    while plan(database, shift):
        read_round(database, shift, model)
