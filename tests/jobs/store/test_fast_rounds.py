"""`--fast` from plan to plan in a real database, with a scripted model."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from jobs.settings import Settings
from jobs.store import control, forget, history, leases, queries, registry, shifts, states, tables
from jobs.store.fast import Move, RoundProgress, rounds
from jobs.store.schema import open_database
from jobs.store.step_types import Outcome
from jobs.store.submission import NewJob
from jobs.task.vectors import encode_vector
from tests.support import topics
from tests.support.records import count, new_job, new_shift, new_task, rows, stats, status, take
from tests.support.topics import FAST, plan, read_round, work
from worker.engine.model import Interrupted

FULL = replace(FAST, agreement=0)


@pytest.fixture
def sqlite(tmp_path):
    database = open_database(Settings(home=tmp_path))
    yield database
    database.close()


def begin(database, texts, task=FAST, **options):
    return new_shift(database, new_job(database, texts, task, **options))


def run(database, texts, task=FAST, model=topics.answer, **options):
    shift = begin(database, texts, task, **options)
    work(database, shift, model)
    return rows(database, shift.job_id), stats(database, shift.job_id).fast


def agreement(found, texts):
    return sum(row["label"] == topics.full_label(text) for row, text in zip(found, texts, strict=True)) / len(texts)


def without_vector(database):
    with database.read() as connection:
        return connection.scalar(select(func.count()).where(tables.documents.c.vector.is_(None)))


def until_the_sample_is_drawn(database, shift):
    while not count(database, tables.guesses):
        read_round(database, shift)
        assert plan(database, shift)


def test_a_large_folder_is_mostly_answered_by_shortcuts_and_each_row_says_how(database):
    texts = topics.folder(700)
    found, fast = run(database, texts)
    assert agreement(found, texts) >= 0.95 and fast.measured_agreement >= 0.95
    assert fast.answered_by == dict.fromkeys(fast.answered_by, 0) | Counter(row["answered_by"] for row in found)
    assert fast.answered_by["classifier"] > 300 and fast.answered_by["full_read"] >= fast.sample_documents > 50
    spent = sum(row["prompt_tokens"] for row in found) / sum(len(text) // 4 for text in texts)
    assert fast.work_saved == pytest.approx(1 - spent, abs=0.05) and fast.work_saved > 0.5
    for row in found:
        assert row["read_share"] == (row["answered_by"] == "full_read")
    assert stats(database, 1).read_documents == 700
    assert (count(database, tables.guesses), without_vector(database)) == (0, 0)


def test_a_folder_of_a_few_hundred_short_texts_is_enough(sqlite):
    texts = topics.folder(190, words=40)
    found, fast = run(sqlite, texts, replace(FAST, agreement=0.9))
    assert agreement(found, texts) >= 0.9 and fast.work_saved > 0.3


@pytest.mark.parametrize("start", [topics.LETTERHEAD, "lawqba " * 100], ids=["says nothing", "misleads"])
def test_the_words_make_up_for_the_vector_of_a_start_that(sqlite, start):
    texts = [start + text for text in topics.folder(500)]

    def past_the_start(claim):
        outcome = topics.answer(replace(claim, input=replace(claim.input, text=claim.input.text.removeprefix(start))))
        return replace(outcome, answers=outcome.answers | {"vector": encode_vector(topics.vector(start))})

    found, fast = run(sqlite, texts, model=past_the_start)
    assert agreement(found, [text.removeprefix(start) for text in texts]) >= 0.95 and fast.work_saved > 0.4


def test_labels_that_nothing_foretells_keep_their_agreement_at_little_cost(sqlite):
    texts = topics.folder(400, clarity=0)
    truth = dict(zip(texts, topics.folder(400, seed=1), strict=True))

    def whimsical(claim):
        text = truth[claim.input.text] if claim.kind == "read" else claim.input.text
        return topics.answer(replace(claim, input=replace(claim.input, text=text)))

    found, fast = run(sqlite, texts, model=whimsical)
    assert agreement(found, list(truth.values())) >= 0.95 and fast.work_saved > -0.1


@pytest.mark.parametrize(
    ("texts", "task", "note"),
    [
        (topics.folder(60), FAST, "too few documents"),
        (topics.folder(400), replace(FAST, agreement=1), "too few documents"),
    ],
)
def test_where_no_shortcut_could_be_proved_nothing_is_spent_on_one(sqlite, texts, task, note):
    found, fast = run(sqlite, texts, task)
    assert {row["answered_by"] for row in found} == {"full_read"} and note in fast.notes[0]
    assert (fast.measured_agreement, fast.work_saved, count(sqlite, tables.attempts)) == (1, 0, len(texts))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_rare_label_is_found_and_read_in_full(sqlite, seed):
    texts = topics.folder(700, shares=(33, 33, 33, 1.5), seed=seed)
    found, fast = run(sqlite, texts)
    rare = [row for row, text in zip(found, texts, strict=True) if topics.full_label(text) == "zoo"]
    assert len(rare) >= 5 and {(row["label"], row["answered_by"]) for row in rare} == {("zoo", "full_read")}
    assert fast.notes == ["Rare labels were read in full: zoo."] and fast.work_saved > 0.5


def test_no_shortcut_answers_below_the_confidence_asked_for(sqlite):
    found, fast = run(sqlite, topics.folder(400), new_task(0, topics.LABELS, agreement=0.95, min_confidence=0.97))
    assert fast.shortcut_documents
    assert all(row["confidence"] >= 0.97 for row in found if row["answered_by"] != "full_read")


def test_copies_share_a_shortcut_and_count_as_the_rows_they_are(sqlite):
    texts = topics.folder(400) + topics.folder(50) * 4
    found, _ = run(sqlite, texts, use_cache=True)
    assert agreement(found, texts) >= 0.95
    for first, copy in zip(found[:50], found[400:450], strict=True):
        assert (copy["label"], copy["answered_by"], copy["reused"]) == (first["label"], first["answered_by"], True)


@pytest.mark.slow
def test_only_full_reads_are_reused_or_taken_for_done_by_a_job_without_fast(sqlite):
    texts = topics.folder(400)
    found, fast = run(sqlite, texts, use_cache=True)
    files = [f"/folder/{row['path']}" for row in found]

    def seen_by(task):
        with sqlite.read() as connection:
            return len(history.seen_by_same_task(connection, NewJob(task, model="model"), files))

    in_full = fast.answered_by["full_read"]
    assert [seen_by(task) for task in (FULL, replace(FAST, agreement=0.99), FAST)] == [in_full, in_full, 400]
    again, _ = run(sqlite, texts, FULL, use_cache=True)
    assert [row["reused"] for row in again] == [row["answered_by"] == "full_read" for row in found]
    assert in_full < 400 and agreement(again, texts) == 1


def test_several_shifts_share_the_rounds_and_record_each_document_once(database):
    texts = topics.folder(400)
    job_id = new_job(database, texts, FAST)
    crew = [new_shift(database, job_id) for _ in range(3)]

    def keep_at_it(shift):
        while status(database, job_id).documents["succeeded"] < 400:
            work(database, shift)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(keep_at_it, crew))
    figures = stats(database, job_id)
    assert agreement(rows(database, job_id), texts) >= 0.95
    assert figures.read_documents == 400 and figures.fast.shortcut_documents > 100


@pytest.mark.slow
def test_a_plan_cut_short_at_any_point_is_taken_up_by_the_next_shift(sqlite, monkeypatch):
    monkeypatch.setattr(rounds, "_BATCH", 70)
    texts = topics.folder(300)
    job_id, patience = new_job(sqlite, texts, FAST), 0
    while stats(sqlite, job_id).fast.measured_agreement is None:
        shift, signs = new_shift(sqlite, job_id), iter(range(patience, 0, -1))
        read_round(sqlite, shift)
        try:
            plan(sqlite, shift, lambda signs=signs: next(signs, 0))
            patience = 0
        except Interrupted:
            patience += 1
        shifts.end(sqlite, shift.id)
    read_round(sqlite, new_shift(sqlite, job_id))
    figures = stats(sqlite, job_id)
    assert agreement(rows(sqlite, job_id), texts) >= 0.95
    assert figures.read_documents == 300 and figures.fast.shortcut_documents > 100
    with sqlite.read() as connection:
        skimmed = connection.scalars(select(tables.steps.c.document_id).filter_by(kind="skim")).all()
    assert len(skimmed) == len(set(skimmed)) == 270


def test_a_job_between_rounds_is_due_one_child_and_is_not_finished(database):
    job_id, worker_id = new_job(database, 3, FAST), registry.register(database, "host", 1)

    def ready_steps():
        with database.read() as connection:
            return queries.active_jobs(connection, worker_id)[0].ready_steps

    assert (shifts.finish_jobs(database), ready_steps(), status(database, job_id).progress) == ([], 1, 0)
    planner, other = new_shift(database, job_id), new_shift(database, job_id)
    assert rounds.claim(database, planner)
    assert (rounds.claim(database, other), take(database, other), ready_steps()) == (None, None, 0)
    shifts.end(database, planner.id, "died")
    assert ready_steps() == 1
    with pytest.raises(leases.ClaimLost):
        rounds.carry_out(database, planner, Move(RoundProgress(), is_last=True))
    work(database, other)
    shifts.end(database, other.id)
    assert shifts.finish_jobs(database) == [job_id]


def test_a_planner_back_from_an_outage_does_not_plan_over_the_steps_that_it_queued(sqlite):
    shift, signs = begin(sqlite, topics.folder(300)), iter([False])
    with pytest.raises(Interrupted):
        plan(sqlite, shift, lambda: next(signs))
    assert not plan(sqlite, shift)
    work(sqlite, shift)
    assert stats(sqlite, shift.job_id).fast.notes == []


def test_answers_of_earlier_jobs_buy_no_misses_for_new_documents(sqlite):
    run(sqlite, topics.folder(600, words=20), FULL, use_cache=True)
    _, fast = run(sqlite, topics.folder(680, words=20), use_cache=True)
    assert fast.shortcut_documents == 0 and "too few documents" in fast.notes[0]


def test_when_planning_keeps_crashing_the_job_is_read_in_full(sqlite):
    job_id = new_job(sqlite, topics.folder(300), FAST)
    for _ in range(states.MAX_CRASHES):
        shift = new_shift(sqlite, job_id)
        assert rounds.claim(sqlite, shift)
        shifts.end(sqlite, shift.id, "died")
    work(sqlite, new_shift(sqlite, job_id))
    fast = stats(sqlite, job_id).fast
    assert fast.answered_by["full_read"] == 300 and "kept crashing" in fast.notes[0]


def test_a_skim_that_fails_or_crashes_never_fails_its_document(database):
    job_id = new_job(database, topics.folder(300), FAST)
    for _ in range(1 + states.MAX_CRASHES):
        shift = new_shift(database, job_id)
        plan(database, shift)
        while (claim := take(database, shift)).kind != "skim":
            leases.finish(database, shift, claim, topics.answer(claim))
        shifts.end(database, shift.id, "died")
    shift = new_shift(database, job_id)
    work(database, shift, lambda claim: Outcome(error="Bad.") if claim.kind == "skim" else topics.answer(claim))
    assert status(database, job_id).documents["succeeded"] == 300


@pytest.mark.parametrize("loss", ["fails", "is forgotten"])
@pytest.mark.slow
def test_no_guess_stands_if_the_sample(sqlite, loss):
    shift = begin(sqlite, topics.folder(300))
    until_the_sample_is_drawn(sqlite, shift)
    while claim := take(sqlite, shift):
        if loss == "fails":
            leases.finish(sqlite, shift, claim, Outcome(error="Bad."))
        else:
            forget.forget(sqlite, [f"/folder/{claim.document_id - 1}.txt"])
    work(sqlite, shift)
    assert stats(sqlite, shift.job_id).fast.shortcut_documents < 15
    assert status(sqlite, shift.job_id).documents["queued"] == 0


def test_forgetting_and_cancelling_leave_no_vector_or_guess_behind(database):
    shift = begin(database, topics.folder(300))
    until_the_sample_is_drawn(database, shift)
    before = count(database, tables.guesses)
    forget.forget(database, [f"/folder/{number}.txt" for number in range(20)])
    assert before - 20 <= count(database, tables.guesses) < before and without_vector(database) == 20
    control.cancel(database, shift.job_id)
    assert (count(database, tables.guesses), plan(database, shift)) == (0, False)
    assert {row["state"] for row in rows(database, shift.job_id)} == {"skipped", "succeeded", "cancelled"}
    assert stats(database, shift.job_id).fast.measured_agreement is None
