import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobs.task import FAST_RISK
from jobs.task.languages import split_terms
from worker.fast import bound


@pytest.mark.parametrize(
    ("rows", "agreement", "afforded"), [(1111, 0.95, 55), (100, 0.9, 10), (19, 0.95, 0), (9, 1, 0)]
)
def test_the_misses_that_a_job_can_afford_are_rounded_down(rows, agreement, afforded):
    assert bound.afforded_misses(rows, agreement) == afforded


@given(st.integers(1, 3000), st.floats(0.5, 1))
def test_the_sample_is_the_smallest_that_holds_the_risk(population, agreement):
    afforded = bound.afforded_misses(population, agreement)
    trial = bound.design(population, afforded)
    misses = min(population, afforded + trial.tolerated + 1)

    def risk(rows):
        caught = range(min(rows, trial.tolerated) + 1)
        ways = sum(math.comb(misses, count) * math.comb(population - misses, rows - count) for count in caught)
        return ways / math.comb(population, rows)

    assert risk(trial.rows) <= FAST_RISK + 1e-9 and risk(trial.rows - 1) > FAST_RISK - 1e-9


@pytest.mark.parametrize(
    "chance_of_a_miss",
    [lambda rank: 0.3 * rank**4, lambda rank: 0.07, lambda rank: 0.5, lambda rank: float(rank < 0.06)],
    ids=["calibrated", "just too many", "useless", "surest when wrong"],
)
def test_the_promise_is_broken_no_more_often_than_the_risk_whatever_the_guesses(chance_of_a_miss):
    chance, population, runs, broken = random.Random(0), 1000, 2000, 0
    afforded = bound.afforded_misses(population, 0.95)
    trial = bound.design(population, afforded)
    misses = {-rank for rank in range(population) if chance.random() < chance_of_a_miss(rank / population)}
    for _ in range(runs):
        sample = set(chance.sample(range(0, -population, -1), trial.rows))
        cut = bound.cut(misses & sample, trial.tolerated)
        broken += sum(certainty > cut for certainty in misses - sample) > afforded
    assert broken / runs <= FAST_RISK + 0.015


def test_words_with_particles_or_no_spaces_still_share_terms():
    assert set(split_terms("정부가 예산을")) & set(split_terms("정부는 예산이")) >= {"정부", "예산"}
    assert split_terms("The 2027 Budgets, 予算案") == ["the", "budget", "予算", "算案", *"予算案"]
