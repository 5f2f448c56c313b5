"""Running a model in the test's own process, and comparing its logits."""

from types import SimpleNamespace

import numpy as np
import pytest

from jobs.store.step_types import StepInput
from tests.support.scripted import hashed_vector
from tests.support.site import EXAMPLES
from worker.answers.reader import Reader
from worker.engine import loading
from worker.engine.request import Feed, Request
from worker.engine.runner import Engine, Runner
from worker.models.sizing import Limits

LABELS = ("tax", "tax return", "the law", "the arts", "정치", "정보 기술", "경제")
EMBEDDER = SimpleNamespace(embed=hashed_vector, seconds=0.0)
TEXTS = [file.read_text()[: 150 + 60 * number] for number, file in enumerate(sorted(EXAMPLES.iterdir()))]


def begin(reader, task, text):
    """The reading, with the answer that each kind gives once it has ended."""
    asked = {one.name: reader.askers[one.name].ask(one, StepInput(text), reader.part_tokens) for one in task.questions}
    reading = reader.read(text, list(asked.values()))
    branches = {name: one.branches[0] for name, one in asked.items()}
    label = asked.get("label")
    return SimpleNamespace(
        request=reading.request,
        cost=reading.cost,
        choice=branches.get("label"),
        summary=branches.get("summary"),
        label=label and label.answer,
    )


def read_all(model, task, texts, limits):
    runner = Runner(model, limits, threads=1)
    reader = Reader(model, task, limits, EMBEDDER)
    engine = reader.start(runner)
    readings = [begin(reader, task, text) for text in texts]
    todo = list(readings)
    while todo or not engine.scheduler.idle:
        while todo and engine.scheduler.wants_request:
            engine.scheduler.add(todo.pop(0).request)
        engine.turn()
    runner.close()
    return reader, readings


def logits_from_scratch(runner, tokens):
    """One sequence in an empty context, with nothing shared or copied."""
    found = []
    engine = Engine(runner, [])
    engine.scheduler.add(Request(Feed(tokens, lambda logits: found.append(logits.copy()) or []), len(tokens)))
    while not engine.scheduler.idle:
        engine.turn()
    return found[0]


TOKENS = np.random.default_rng(0).integers(0, 256, 150).tolist()


def load(settings, path, say=pytest.fail, **options):
    return loading.load_model(settings, path, say, **options)


def next_logits(model, texts=(TOKENS,), threads=1):
    runner = Runner(model, Limits(1, 1024, 256), threads)
    logits = np.array([logits_from_scratch(runner, tokens) for tokens in texts], float)
    runner.close()
    return logits


def divergence(logits, reference):
    """Of Kullback and Leibler, for each text."""
    ours, theirs = (one - np.logaddexp.reduce(one, axis=1, keepdims=True) for one in (logits, reference))
    return (np.exp(theirs) * (theirs - ours)).sum(axis=1)
