"""The engine on real llama.cpp: a small real model, and the three families with random weights."""

import math

import numpy as np
import pytest

from tests.support.inference import LABELS, TEXTS, logits_from_scratch, read_all
from tests.support.records import new_task
from tests.support.site import EXAMPLES
from tests.support.tiny_models import FAMILIES
from worker.answers.reader import Reader
from worker.engine.model import Interrupted, Model, ModelError
from worker.engine.runner import Runner
from worker.models.sizing import Limits
from worker.spans.sentences import looks_finished, sentence_ends


@pytest.fixture(params=FAMILIES)
def model(request, tiny):
    with Model.load(tiny[request.param]) as model:
        yield model


def test_documents_read_together_score_as_they_do_alone(model):
    task = new_task(1, LABELS)
    # A pool that holds only a few at once, so that slots and cells are used again and again.
    _, together = read_all(model, task, TEXTS, Limits(4, 3072, 256))
    for text, reading in zip(TEXTS, together, strict=True):
        _, [alone] = read_all(model, new_task(0, LABELS), [text], Limits(1, 2048, 2048))
        assert reading.choice.raw_scores() == pytest.approx(alone.choice.raw_scores(), abs=0.03)
    firsts = [reading.choice.raw_scores()["tax"] for reading in together]
    assert max(firsts) - min(firsts) > 0.1  # or the check above would pass with the documents mixed up


def test_both_branches_match_a_plain_reading_of_the_whole_prompt(model, monkeypatch):
    monkeypatch.setattr("worker.answers.label_scores.NEGLIGIBLE", 0)
    reader, readings = read_all(model, new_task(1, ("qx", "qy")), TEXTS[:3], Limits(3, 4096, 256))
    runner, vocabulary = Runner(model, Limits(1, 2048, 2048), threads=1), model.vocabulary
    for reading in readings:
        read = [*reader.prefix, *reading.request.first.tokens]
        chance = 0.0
        for spelling in (" qx", " Qx"):
            tokens, product = vocabulary.plain(spelling), 1.0
            for depth, token in enumerate(tokens):
                weights = np.exp(logits_from_scratch(runner, [*read, *reading.choice.feed.tokens, *tokens[:depth]]))
                product *= weights[token] / weights.sum()
            weights = np.exp(logits_from_scratch(runner, [*read, *reading.choice.feed.tokens, *tokens]))
            chance += product * weights[~vocabulary.begins_word].sum() / weights.sum()
        assert reading.choice.raw_scores()["qx"] == pytest.approx(math.log(chance), abs=0.03)
        # Each token written must be the best, or within rounding of it, given the whole prompt before it.
        written = reading.summary.tokens
        for depth in range(min(12, len(written) - 1)):
            logits = logits_from_scratch(runner, [*read, *reading.summary.feed.tokens, *written[:depth]])
            logits[list(vocabulary.markers)] = -np.inf
            assert logits[written[depth]] > logits.max() - 0.03
    runner.close()


def test_the_prefix_and_the_document_are_computed_once_for_both_questions(model):
    limits = Limits(2, 2048, 256)
    reader, [both] = read_all(model, new_task(1, ("x", "y")), TEXTS[:1], limits)
    _, [label] = read_all(model, new_task(0, ("x", "y")), TEXTS[:1], limits)
    _, [summary] = read_all(model, new_task(1), TEXTS[:1], limits)
    body = len(both.request.first.tokens)
    assert both.request.prompt_tokens == label.request.prompt_tokens + summary.request.prompt_tokens - body
    assert summary.request.prompt_tokens == body + len(summary.summary.feed.tokens)
    questions = 2 + len(both.label()["gains"])
    assert both.cost().cached_tokens == questions * (len(reader.prefix) + body) - body


def test_the_longest_text_that_fits_is_read_whole(model):
    limits, task = Limits(4, 1280, 256), new_task(1, LABELS[:4])
    room = Reader(model, task, limits).room_tokens
    _, readings = read_all(model, task, ["x" * room] * 2, limits)
    assert all(reading.request.prompt_tokens > room for reading in readings)


def test_questions_that_leave_no_room_for_a_document_are_refused_once(model):
    with pytest.raises(ModelError, match=r"context of 1,024 tokens.*NIGHTMILL_CONTEXT_TOKENS"):
        Reader(model, new_task(20), Limits(4, 1024, 256))


def test_fifty_labels_are_each_checked_with_fewer_sequences_than_labels(model):
    labels = tuple(f"topic {number}" for number in range(50))
    _, [many] = read_all(model, new_task(1, labels, multi_label=True), TEXTS[:1], Limits(2, 4096, 256))
    _, [few] = read_all(model, new_task(0, labels[-2:], multi_label=True), TEXTS[:1], Limits(2, 4096, 256))
    gains = many.label()["gains"]
    assert set(gains) == set(many.label()["scores"]) == set(labels)
    assert {label: gains[label] for label in labels[-2:]} == pytest.approx(few.label()["gains"], abs=0.05)


def test_a_batch_can_be_stopped_between_nodes_and_the_runner_used_again(model):
    runner = Runner(model, Limits(1, 2048, 2048), threads=1)
    expected = logits_from_scratch(runner, [5] * 100)
    answers = iter([True] * 5)
    runner.keep_going = lambda: next(answers, False)
    with pytest.raises(Interrupted):
        logits_from_scratch(runner, [9] * 100)
    runner.keep_going = lambda: True
    assert logits_from_scratch(runner, [5] * 100) == pytest.approx(expected)
    runner.close()


def test_a_real_model_stops_at_the_end_of_the_sentence_asked_for(smol):
    texts = [(EXAMPLES / name).read_text() for name in ("ferry-merger.txt", "tennis-injury.txt")]
    with Model.load(smol) as model:
        _, readings = read_all(model, new_task(1), texts, Limits(2, 2048, 2048))
    summaries = [reading.summary.text for reading in readings]
    assert "ferry" in summaries[0].lower() and "champion" in summaries[1].lower()
    assert all(looks_finished(summary) and not sentence_ends(summary) for summary in summaries)
