import json
import math
import random
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from benchmarks import learning
from jobs.review.fingerprints import MOST_TERMS, fingerprint, has_terms, term_counts
from jobs.review.learner import Example, Learner
from jobs.review.resemblance import _INTERCEPT, _RIDGE, _ridge

LABELS = ["bill", "lease", "memo"]


def word(number):
    return "".join(chr(ord("a") + number // 26**place % 26) for place in range(4))


def made_up(count, seed=0, own_words=8, leaning=0.0):
    """Texts with a few words of their label's, and scores that are right about three times in four."""
    chance, texts = random.Random(seed), []
    for number in range(count):
        truth = number % len(LABELS)
        numbers = chance.choices(range(500), k=40) + [
            1000 * (truth + 1) + chance.randrange(60) for _ in range(own_words)
        ]
        scores = {label: chance.gauss(2.0 * (label == LABELS[truth]), 2**0.5) for label in LABELS}
        scores["memo"] += leaning
        texts.append((" ".join(map(word, numbers)), LABELS[truth], scores))
    return texts


def documents(*arguments, **options):
    return [Example(fingerprint(text), label, scores) for text, label, scores in made_up(*arguments, **options)]


def answer(document, leaning):
    weight, logits = (leaning.model_weight, leaning.logits) if leaning else (1, dict.fromkeys(LABELS, 0))
    chances = softmax([weight * document.scores[label] + logits[label] for label in LABELS])
    return LABELS[chances.argmax()], chances.max()


def outcome(examples, rest):
    """The share right, and the mean confidence."""
    prints = [one.fingerprint for one in rest]
    leanings = Learner(LABELS, examples, prints).leanings(prints)
    answers = [answer(one, leaning) for one, leaning in zip(rest, leanings, strict=True)]
    return np.mean([(label == one.label, sure) for one, (label, sure) in zip(rest, answers, strict=True)], axis=0)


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


def test_held_out_answers_are_those_of_a_fit_without_the_example():
    points, wanted = np.random.default_rng(0).normal(size=(9, 4)), np.eye(3)[np.arange(9) % 3]
    likeness = points @ points.T
    shares = np.linalg.solve(likeness[1:, 1:] + _INTERCEPT + _RIDGE * np.eye(8), wanted[1:])
    assert np.allclose(_ridge(likeness.copy(), wanted)[1][0], likeness[0, 1:] @ shares)


def test_reviewed_documents_teach_and_the_confidence_is_honest():
    rest = documents(300, seed=1)
    right, confidence = outcome(documents(90), rest)
    assert outcome([], rest)[0] < 0.8 < 0.93 < right
    assert abs(confidence - right) < 0.05


def test_words_that_tell_nothing_are_not_trusted():
    rest = documents(300, seed=1, own_words=0)
    assert outcome(documents(90, own_words=0), rest)[0] > outcome([], rest)[0] - 0.03


@pytest.mark.parametrize("habit", ["five", "one label", "only errors"])
def test_a_poor_choice_of_examples_does_no_harm(habit):
    pool, rest = documents(150), documents(300, seed=1)
    examples = {
        "five": pool[:5],
        "one label": pool[::3],
        "only errors": [one for one in pool if answer(one, None)[0] != one.label],
    }[habit]
    assert outcome(examples, rest)[0] >= outcome([], rest)[0]


def test_a_few_corrections_of_one_form_mend_the_next_of_its_kind():
    form, scores = " ".join(map(word, range(9000, 9060))), {"bill": -2.5, "lease": -3.0, "memo": -0.2}
    *corrected, fresh = (Example(fingerprint(f"{form} {word(8000 + n)}"), "bill", scores) for n in range(4))
    others = [one.fingerprint for one in documents(30)]
    leaning, *rest = Learner(LABELS, corrected, [fresh.fingerprint, *others]).leanings([fresh.fingerprint, *others])
    assert (answer(fresh, leaning)[0], rest) == ("bill", [None] * 30)


def test_a_scan_gets_only_what_is_known_of_the_models_leaning():
    examples, scan = documents(150, leaning=2.0), fingerprint("")
    assert Learner(LABELS, examples[:5], []).leanings([scan]) == [None]
    logits = Learner(LABELS, examples, []).leanings([scan])[0].logits
    assert logits["memo"] < min(logits["bill"], logits["lease"]) - 0.8


def test_examples_teach_without_scores_or_with_a_label_missing():
    rest = documents(300, seed=1)
    for keep in (lambda _: None, lambda scores: {label: scores[label] for label in LABELS[:2]}):
        examples = [Example(one.fingerprint, one.label, keep(one.scores)) for one in documents(90)]
        assert outcome(examples, rest)[0] > outcome([], rest)[0] + 0.03


def test_odd_examples_give_finite_leanings_or_none():
    text, scores = fingerprint("the same words"), {"bill": -690.0, "lease": 0.0, "memo": -math.inf}
    odd = [Example(b"", "bill", {}), Example(b"\x07abc", "memo", scores), Example(text, "retired", scores)]
    same = [Example(text, label, scores) for label in LABELS * 4]
    for examples in ([], odd, same, odd + same):
        learner = Learner(LABELS, examples, [b"", fingerprint("")])
        assert learner.leanings([]) == []
        for leaning in filter(None, learner.leanings([text, b"", fingerprint("other")])):
            assert list(leaning.logits) == LABELS
            json.dumps(vars(leaning), allow_nan=False)


def test_the_benchmark_prints_a_curve_for_each_order(tmp_path, monkeypatch, capsys):
    with (tmp_path / "rows.jsonl").open("w") as rows:
        for number, (text, label, scores) in enumerate(made_up(60)):
            (tmp_path / label).mkdir(exist_ok=True)
            (tmp_path / label / f"{number}.txt").write_text(text)
            row = {"path": f"{label}/{number}.txt", "scores": scores, "label": max(scores, key=scores.get)}
            print(json.dumps(row | {"confidence": 0.5}), file=rows)
    monkeypatch.setattr(sys, "argv", ["learning", str(tmp_path), str(tmp_path / "rows.jsonl"), "--seeds", "1"])
    learning.main()
    printed = capsys.readouterr().out
    assert all(f"| {order} | 5 |" in printed for order in learning.ORDERS)
