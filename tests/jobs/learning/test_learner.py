import json
import math
import random
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from jobs.learning.fingerprints import MOST_TERMS, fingerprint, has_terms, term_counts
from jobs.learning.learner import Example, Learner
from jobs.learning.lesson import with_vector
from jobs.learning.resemblance import ridge
from jobs.task.vectors import decode_vector, encode_vector

LABELS = ["bill", "lease", "memo"]


def word(number):
    return "".join(chr(ord("a") + number // 26**place % 26) for place in range(4))


def documents(count, seed=0, own_words=4, meaning=2.0, bias=0.0):
    """Return texts whose words and vectors hint at their label, with calibrated scores that are 3 in 4 right."""
    chance, noise, examples = random.Random(seed), np.random.default_rng(seed), []
    for number in range(count):
        truth = number % len(LABELS)
        hints = [1000 * (truth + 1) + chance.randrange(60) for _ in range(own_words)]
        text = " ".join(map(word, chance.choices(range(500), k=40) + hints))
        scores = log_softmax(noise.normal(2.0 * np.eye(3)[truth], 2**0.5) + np.array([0, 0, bias]))
        vector = decode_vector(encode_vector(noise.normal(1.5 + meaning * np.eye(32)[truth])))
        examples.append(Example(LABELS[truth], fingerprint(text), vector, dict(zip(LABELS, scores, strict=True))))
    return examples


def chances(examples, rest):
    scores = np.array([list(example.scores.values()) for example in rest])
    if not examples:
        return softmax(scores, axis=1)
    vectors = np.array([example.vector for example in rest])
    return Learner(LABELS, examples).chances([example.fingerprint for example in rest], vectors, scores)


def outcome(examples, rest):
    """Return the share right, and the mean confidence."""
    taught = chances(examples, rest)
    return np.mean(taught.argmax(axis=1) == [LABELS.index(each.label) for each in rest]), taught.max(axis=1).mean()


def gain(examples, rest):
    return outcome(examples, rest)[0] - outcome([], rest)[0]


def test_a_fingerprint_is_the_same_in_every_version():
    assert fingerprint("The rent, the RENT: 임대료").hex() == "0102731341582a018d2c82795b818a6fc11e84819cb1"


def test_a_fingerprint_keeps_no_order_case_form_or_number():
    assert fingerprint("Pay café 4,200 임대료") == fingerprint(unicodedata.normalize("NFD", "임대료 CAFÉ pay 17"))


def test_korean_words_match_whatever_their_particles():
    counts = term_counts([fingerprint(text) for text in ("임대료를", "임대료는", "축구")])
    assert (counts @ counts.T).toarray()[0, 1:].tolist() == [5, 0]


def test_a_fingerprint_is_bounded():
    for text in (" ".join(map(word, range(50_000))), "a" * 10**7, "ﷺ" * 10**6, "ab " * 10**6):
        assert 1 < len(fingerprint(text)) <= 1 + 3 * MOST_TERMS


@given(st.text(st.characters()), st.binary())
def test_any_text_has_a_fingerprint_and_any_bytes_can_be_read(text, damaged):
    counts = term_counts([fingerprint(text), damaged])
    assert (counts[[1]].nnz > 0) == has_terms(damaged)


def test_held_out_evidence_is_that_of_a_fit_without_the_example():
    points, wanted = np.random.default_rng(0).normal(size=(9, 4)), np.eye(3)[np.arange(9) % 3]
    centred = points - points[1:].mean(axis=0)
    pulls, _ = ridge(centred[1:] @ centred[1:].T, wanted[1:])
    assert np.allclose(ridge(points @ points.T, wanted)[1][0], centred[0] @ centred[1:].T @ pulls)


def test_reviewed_documents_teach_and_the_confidence_is_honest():
    rest = documents(600, seed=1)
    right, confidence = outcome(documents(90), rest)
    assert outcome([], rest)[0] < 0.8 < 0.92 < right
    assert abs(confidence - right) < 0.05


def test_three_reviews_a_label_already_teach():
    rest = documents(600, seed=1)
    assert np.mean([gain(documents(9, seed), rest) for seed in range(2, 7)]) > 0.02


def test_words_and_vectors_that_tell_nothing_are_not_trusted():
    assert gain(documents(90, own_words=0, meaning=0), documents(600, seed=1, own_words=0, meaning=0)) > -0.03


def test_a_label_that_the_model_favours_is_held_back():
    blind = {"own_words": 0, "meaning": 0, "bias": 3.0}
    assert gain(documents(60, **blind), documents(600, seed=1, **blind)) > 0.1


@pytest.mark.parametrize("habit", ["one", "five", "one label", "two labels", "mostly one label", "only errors"])
def test_a_poor_choice_of_examples_does_no_harm(habit):
    pool, rest = documents(150), documents(600, seed=1)
    examples = {
        "one": pool[:1],
        "five": pool[:5],
        "one label": pool[::3],
        "two labels": pool[:30:3] + pool[1:30:3],
        "mostly one label": pool[:60:3] + pool[1:12:3] + pool[2:12:3],
        "only errors": [example for example in pool if max(LABELS, key=example.scores.get) != example.label],
    }[habit]
    assert gain(examples, rest) > -0.01


def test_a_few_corrections_of_one_form_mend_the_next_of_its_kind_and_nothing_else():
    form, scores = " ".join(map(word, range(9000, 9060))), {"bill": -2.5, "lease": -3.0, "memo": -0.2}
    others = documents(30)
    *corrected, fresh = (Example("bill", fingerprint(f"{form} {word(n)}"), others[0].vector, scores) for n in range(4))
    assert outcome(corrected, [fresh])[0] == 1
    assert np.allclose(chances(corrected, others), chances([], others))


@pytest.mark.parametrize("lacking", [{}, {"vector": None, "scores": None}])
def test_a_letterhead_does_not_spread_the_only_label_that_was_reviewed(lacking):
    letterhead = fingerprint(" ".join(map(word, range(9000, 9060))))
    pool, rest = ([replace(each, fingerprint=letterhead) for each in documents(90, seed)] for seed in (0, 1))
    assert gain([replace(example, **lacking) for example in pool[::3]], rest) == 0


@pytest.mark.parametrize("lacking", [{"vector": None, "scores": None}, {"fingerprint": b""}, {"scores": {"bill": 0}}])
@pytest.mark.parametrize("how_many", [45, 90])
def test_examples_teach_with_what_they_have(lacking, how_many):
    examples = documents(90)
    examples[:how_many] = [replace(example, **lacking) for example in examples[:how_many]]
    assert gain(examples, documents(600, seed=1)) > 0.03


def test_a_scan_with_no_words_yet_is_judged_by_its_vector():
    scans = [replace(example, fingerprint=fingerprint("")) for example in documents(600, seed=1)]
    assert gain(documents(90), scans) > 0.08


def test_a_leaning_and_the_lesson_give_the_learners_chances():
    examples, rest = documents(30), documents(20, seed=1)
    learner = Learner(LABELS, examples)
    lesson, leanings = json.loads(json.dumps([learner.lesson(), learner.leanings([each.fingerprint for each in rest])]))
    for example, leaning, expected in zip(rest, leanings, chances(examples, rest), strict=True):
        whole = with_vector(leaning, lesson, encode_vector(example.vector))
        logits = [whole["model_weight"] * example.scores[label] + whole["logits"][label] for label in LABELS]
        assert softmax(logits) == pytest.approx(expected, abs=0.01)


def test_odd_examples_give_finite_numbers():
    text, scores = fingerprint("the same words"), {"bill": -690.0, "lease": 0.0, "memo": -math.inf}
    odd = [Example("bill", b"", None, {}), Example("memo", b"\x07abc", None, scores)]
    same = [Example(label, text, documents(1)[0].vector, scores) for label in LABELS * 4]
    for examples in (odd[:1], odd, same[:1], same, odd + same):
        learner = Learner(LABELS, examples)
        assert learner.leanings([]) == []
        json.dumps([learner.lesson(), learner.leanings([text, b"", fingerprint("other")])], allow_nan=False)
