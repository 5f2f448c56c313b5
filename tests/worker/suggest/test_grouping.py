"""The groups of `suggest`, on made-up vectors, and their keywords."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from worker.suggest.grouping import MOST_CHOSEN_GROUPS, group, join
from worker.suggest.keywords import keywords
from worker.suggest.naming import spread

SEEDS = st.integers(0, 2**32 - 1)
ANY_VECTORS = arrays(np.float32, st.tuples(st.integers(1, 30), st.just(3)), elements=st.integers(-2, 2))


def planted(sizes, seed, noise=1.0):
    """Return vectors around a point for each topic, and each topic's rows. Like real ones, they have much in common."""
    chance = np.random.default_rng(seed)
    topics = np.repeat(range(len(sizes)), sizes)
    vectors = 2 * chance.normal(size=96) + chance.normal(size=(len(sizes), 96))[topics]
    vectors += noise * chance.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors.astype(np.float32), as_sets(np.flatnonzero(topics == topic) for topic in range(len(sizes)))


def as_sets(groups):
    return {frozenset(map(int, rows)) for rows in groups}


@settings(max_examples=12)
@given(st.lists(st.integers(20, 40), min_size=4, max_size=10), SEEDS)
def test_clear_topics_are_found_without_being_told_how_many_there_are(sizes, seed):
    vectors, topics = planted(sizes, seed)
    assert as_sets(group(vectors)) == topics


@settings(max_examples=6)
@given(SEEDS)
def test_a_topic_with_most_of_the_texts_swallows_no_small_one(seed):
    vectors, topics = planted([210, 30, 30, 30], seed)
    assert all(any(rows <= topic for topic in topics) for rows in as_sets(group(vectors)))
    assert as_sets(group(vectors, 4)) == topics


@settings(max_examples=20)
@given(st.integers(2, 20), SEEDS)
def test_as_many_groups_are_made_as_are_asked_for(count, seed):
    assert len(group(planted([20, 20], seed)[0], count)) == count


@settings(max_examples=10)
@given(SEEDS)
def test_the_groups_do_not_depend_on_the_order_of_the_texts(seed):
    vectors, _ = planted([15, 15, 10], seed, noise=4)
    order = np.random.default_rng(seed).permutation(len(vectors))
    assert as_sets(order[rows] for rows in group(vectors[order])) == as_sets(group(vectors))


@settings(max_examples=60)
@given(ANY_VECTORS, st.none() | st.integers(2, 12))
def test_any_vectors_are_each_in_one_group_and_equal_ones_in_the_same(vectors, count):
    groups = group(vectors, count)
    assert sorted(row for rows in groups for row in rows) == list(range(len(vectors)))
    assert list(map(len, groups)) == sorted(map(len, groups), reverse=True)
    assert len(groups) <= (count or MOST_CHOSEN_GROUPS)
    assert sum(len(np.unique(vectors[rows], axis=0)) for rows in groups) == len(np.unique(vectors, axis=0))


def test_the_most_typical_text_comes_first_and_a_stray_one_last():
    vectors, _ = planted([20, 20], seed=1)
    vectors[7], vectors[3] = vectors[:20].mean(axis=0), 0.7 * vectors[3] + 0.3 * vectors[20:].mean(axis=0)
    [rows] = [rows for rows in group(vectors, 2) if 7 in rows]
    assert (rows[0], rows[-1]) == (7, 3)


@settings(max_examples=10)
@given(SEEDS)
def test_groups_are_joined_only_if_they_are_alike_and_of_one_category(seed):
    vectors, topics = planted([20, 20, 20], seed)
    groups = [list(rows) for rows in (range(10), range(10, 20), range(20, 40), range(40, 60))]
    assert as_sets(join(vectors, groups, ["sport", "sport", "law", "art"])) == topics
    assert as_sets(join(vectors, groups, ["news"] * 4)) == topics
    assert as_sets(join(vectors, groups, ["golf", "polo", "law", "law"])) == as_sets(groups)
    assert as_sets(join(vectors, groups, [""] * 4)) == as_sets(groups)


@pytest.mark.parametrize(("size", "picked"), [(1, [0]), (3, [0, 1, 2]), (5, [0, 1, 2]), (60, [0, 10, 20])])
def test_examples_are_spread_over_the_more_typical_half(size, picked):
    assert spread(range(size), 3) == picked


def test_keywords_are_common_in_their_group_and_rare_elsewhere():
    leases = ["Dear XXXX, 1200 rent isn't due.", "Dear tenant XXXX, 1200 rent isn't paid.", "Tenant, rent"]
    loans = ["Dear Ann, the loan", "Dear Bob, your loan", "Dear Eve, a loan"]
    assert keywords([leases, loans]) == [["rent", "tenant"], ["loan"]]


def test_keywords_are_found_in_scripts_without_spaces():
    groups = [["今月の家賃です", "家賃を払う"], ["サッカーの試合", "サッカーを見る"], ["계약 해지", "새 계약"]]
    assert keywords(groups) == [["家賃"], ["サッカー"], ["계약"]]
