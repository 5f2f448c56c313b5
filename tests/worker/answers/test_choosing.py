"""Choosing labels from the signals of scripted models."""

import math
import random
from statistics import fmean

import numpy as np
import pytest

from jobs.store.step_types import StepInput
from jobs.task.label import FITS_NONE, Label
from jobs.task.vectors import decode_vector, unit
from tests.support.scripted import BYTES, play, rounds
from worker.answers import Tools, scorer
from worker.answers.label import LabelAsker

BLANK_ODDS = -2.0


class Scripted:
    """A label asker whose models are told what to say. Label n's vector is axis n, and the last axis is no label's."""

    def __init__(self, labels, blank_odds=None, **options):
        self.labels, self.asked = labels, []
        self._vector = None
        tools = Tools(BYTES, lambda words: list(words[0].encode()), self._embed)
        self.asker = LabelAsker(Label(tuple(labels), **options), tools)
        for _, calibration in self.asker.calibration():
            self._play(calibration, {}, dict.fromkeys(labels, BLANK_ODDS) | (blank_odds or {}))

    def _embed(self, text):
        if text == "document":
            return self._vector
        label = max((label for label in self.labels if label in text), key=len)
        return np.eye(len(self.labels) + 1, dtype=np.float32)[self.labels.index(label)]

    def _play(self, asked, picks, odds):
        self.asked = []
        for branch in rounds(asked):
            question = bytes(branch.feed.tokens).decode()
            checked = next((label for label in self.labels if f"about {label}?" in question), None)
            self.asked.append(checked or "list")
            yes = 1 / (1 + math.exp(-odds.get(checked, BLANK_ODDS)))
            said = {" yes": yes, " no": 1 - yes} if checked else {f" {name}": p for name, p in picks.items()}
            play(branch.feed, said)
        return asked.answer()

    def answer(self, cosines=None, picks=None, odds=None):
        """`odds` are the log odds of yes by label. What is not given favours no label."""
        near = [(cosines or {}).get(label, 0.0) for label in self.labels]
        self._vector = np.array([*near, math.sqrt(1 - np.dot(near, near))], np.float32)
        asked = self.asker.ask(self.asker.question, StepInput("document"), 2048)
        return self._play(asked, picks or dict.fromkeys(self.labels, 1 / len(self.labels)), odds or {})


def topics(count):
    return [f"k{number:03}" for number in range(count)]


FEW = ["law", "sport", "travel"]


@pytest.mark.parametrize(
    "signal",
    [{"cosines": {"sport": 0.05}}, {"picks": {"law": 0.2, "sport": 0.6, "travel": 0.2}}, {"odds": {"sport": 0}}],
)
def test_any_signal_decides_where_the_others_are_silent(signal):
    assert Scripted(FEW).answer(**signal)["label"] == "sport"


def test_two_signals_overrule_a_list_that_one_label_swallows():
    picks = {"law": 0.9, "sport": 0.05, "travel": 0.05}
    assert Scripted(FEW).answer({"sport": 0.04}, picks, {"sport": -0.5})["label"] == "sport"


def test_a_label_that_gets_a_yes_whatever_is_read_gains_nothing_by_it():
    assert Scripted(FEW, {"law": 1.0}).answer(odds={"law": 1.0, "sport": -1.0})["label"] == "sport"


@pytest.mark.parametrize("count", [2, 12, 13, 200])
def test_every_label_has_a_score_and_the_confidence_is_the_best(count):
    labels = topics(count)
    answer = Scripted(labels).answer({labels[1]: 0.1})
    assert set(answer["scores"]) == set(labels) and answer["label"] == labels[1]
    assert sum(map(math.exp, answer["scores"].values())) == pytest.approx(1)
    assert answer["confidence"] == pytest.approx(math.exp(answer["scores"][labels[1]]))


def test_a_clear_case_costs_one_check_and_many_labels_cost_no_list():
    few, many = Scripted(FEW), Scripted(topics(77))
    few.answer({"sport": 0.2}, odds={"sport": 1})
    many.answer({"k005": 0.3}, odds={"k005": 1})
    assert (few.asked, many.asked) == (["list", "sport"], ["k005"])


def test_a_doubtful_case_has_the_nearest_four_checked():
    scripted = Scripted(topics(77))
    scripted.answer({"k009": 0.04, "k003": 0.03, "k070": 0.02, "k001": 0.01})
    assert scripted.asked == ["k009", "k003", "k070", "k001"]


@pytest.mark.parametrize("count", [5, 12, 40])
def test_a_strong_model_is_not_dragged_down_by_a_weak_embedding(count):
    """The model is right 97 times in 100, and as sure as large models are. The embedding is often wrong."""
    labels, draw = topics(count), random.Random(count)
    scripted = Scripted(labels, {label: draw.uniform(-20, -10) for label in labels})
    trials = []
    for _ in range(150):
        truth = draw.choice(labels)
        belief = truth if draw.random() < 0.97 else draw.choice(labels)
        cosines = {label: draw.gauss(0.03 * (label == truth), 0.02) for label in labels}
        picks = {label: 1.0 if label == belief else math.exp(-draw.uniform(6, 14)) for label in labels}
        odds = {label: draw.uniform(5, 12) * (1 if label == belief else -1) for label in labels}
        chosen = scripted.answer(cosines, picks, odds)["label"]
        trials.append((belief == truth, max(cosines, key=cosines.get) == truth, chosen == truth))
    model, embedding, together = map(fmean, zip(*trials, strict=True))
    assert embedding < 0.75 and together >= model - 0.02


@pytest.mark.parametrize(("least", "doubt"), [(None, FITS_NONE), (0.9, FITS_NONE), (0, None)])
def test_a_sure_choice_among_wrong_labels_is_doubted_unless_nothing_is_to_be(least, doubt):
    answer = Scripted(FEW, min_confidence=least).answer({"law": 0.3}, odds=dict.fromkeys(FEW, -4))
    assert (answer["label"], answer["label_doubt"]) == ("law", doubt) and answer["confidence"] > 0.99


@pytest.mark.parametrize("other", ["other", "Misc", "none_of_the_above", "기타"])
@pytest.mark.parametrize("labels", [FEW[:1], FEW, topics(20)], ids=len)
def test_a_catch_all_gets_what_fits_no_other_label_and_nothing_else(labels, other):
    scripted, first = Scripted([*labels, other]), labels[0]
    refused = scripted.answer({first: 0.3}, odds=dict.fromkeys(labels, -5))
    assert (refused["label"], refused["label_doubt"]) == (other, None) and other not in scripted.asked
    assert scripted.answer({first: 0.1, other: 0.5}, odds={first: 1})["label"] == first


@pytest.mark.parametrize(
    ("odds", "labels"),
    [
        ({"law": 2, "sport": 0.5, "travel": 1}, ["law", "travel", "sport"]),
        ({"law": 0, "sport": -1.5, "travel": -4}, ["law"]),
        ({"law": -3, "sport": 2, "travel": -3}, ["sport"]),
    ],
)
def test_with_several_labels_every_one_that_fits_is_given(odds, labels):
    assert Scripted(FEW, multi_label=True).answer(odds=odds)["labels"] == labels


def test_the_order_in_which_labels_are_typed_does_not_matter():
    answers = [Scripted(labels).answer() for labels in (FEW, FEW[::-1])]
    assert answers[0]["label"] == answers[1]["label"] and answers[0]["scores"] == pytest.approx(answers[1]["scores"])


def test_a_long_document_gets_the_label_of_most_of_it_and_any_that_a_fifth_of_it_has():
    scripted = Scripted(FEW, multi_label=True)
    shares = {"sport": 0.65, "law": 0.3, "travel": 0.05}
    parts = [scripted.answer({label: 0.2}, odds={label: 2}) | {"share": share} for label, share in shares.items()]
    whole = scripted.asker.combine([*parts, scripted.answer(odds=dict.fromkeys(FEW, -5)) | {"share": 0.1}])
    assert (whole["labels"], whole["label_doubt"]) == (["sport", "law"], None)
    assert whole["confidence"] == pytest.approx(0.62, abs=0.02)
    expected = unit(np.array([0.3 * 0.2, 0.65 * 0.2, 0.05 * 0.2, 0.98 + 0.1]))
    assert decode_vector(whole["vector"]) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("share", "label"), [(0.3, "law"), (0.1, "other")])
def test_a_long_document_gets_the_catch_all_only_if_under_a_fifth_of_it_fits_another_label(share, label):
    scripted = Scripted([*FEW, "other"])
    fitting, rest = scripted.answer({"law": 0.2}, odds={"law": 2}), scripted.answer(odds=dict.fromkeys(FEW, -6))
    assert scripted.asker.combine([fitting | {"share": share}, rest | {"share": 1 - share}])["label"] == label


def test_a_label_that_the_model_gave_up_on_still_has_a_finite_score():
    scores = scorer.score(scorer.Signals({"a": 0.0, "b": 0.0}, {"a": 0.0, "b": -690.0}, {"a": 50.0, "b": -690.0}))
    assert all(map(math.isfinite, scorer.pool_scores([{"share": 1, "scores": scores}]).values()))
