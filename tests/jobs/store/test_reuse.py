"""Submitting a folder night after night."""

import os
import time

import pytest

from jobs.store import control, forget, leases, reuse, shifts, submission
from jobs.store.submission import BATCH_ROWS, NewJob
from tests.support.records import ANSWER, DIGEST, document, new_job, new_shift, new_task, outcome_of, rows, status, take
from tests.support.tiny_models import write_model


def test_only_what_is_new_or_changed_is_done_again(anywhere):
    site = anywhere
    folder = site.folder({"a.txt": "Alpha", "b.txt": "Beta", "copy-of-a.txt": "Alpha\r\n"})
    site.do(folder)
    first = site.check_books()
    assert [row["reused"] for row in first.values()] == [False, False, True]
    assert first["copy-of-a.txt"]["summary"] == first["a.txt"]["summary"]
    assert site.count("attempts") == 2

    site.folder({"b.txt": "Beta, changed", "c.txt": "Gamma"})
    assert "a.txt  reused" in site.do(folder)
    second, stats = site.check_books(), site.json("stats", "last")
    assert [path for path, row in second.items() if not row["reused"]] == ["b.txt", "c.txt"]
    assert [second["a.txt"][name] for name in ("prompt_tokens", "output_tokens", "energy_joules")] == [0, 0, 0]
    assert stats["documents_per_hour"] == pytest.approx(2 * 3600 / stats["wall_seconds"])
    assert site.json("status", site.submit(folder))["state"] == "finished"  # with no worker at all

    site.do(folder, "--summarize", "--labels", "x,y")
    relabelled = site.check_books()["c.txt"]
    assert (relabelled["summary"], relabelled["output_tokens"]) == (second["c.txt"]["summary"], 0)
    assert (relabelled["summary_reused"], relabelled["label_reused"], relabelled["reused"]) == (True, False, False)

    site.do(folder, "--no-cache")
    assert all(row["output_tokens"] and not row["reused"] for row in site.check_books().values())


def test_answers_go_by_the_models_content_and_not_its_name(site, tiny):
    model, folder = site.root / "mine.gguf", site.folder(1)
    site.do(folder)
    model.write_bytes(tiny["qwen3moe"].read_bytes())
    assert site.json("status", site.submit(folder, "--model", model))["reused_documents"] == 1
    write_model(model, "gpt-oss")
    assert site.json("status", site.submit(folder, "--model", model))["reused_documents"] == 0


def test_an_answer_is_reused_only_for_the_same_question_and_prompts(database, monkeypatch):
    shift = new_shift(database, new_job(database, 1, new_task(2, ("a", "b"))))
    leases.finish(database, shift, take(database, shift), outcome_of("a", 0.9, {"a": -1, "b": -2}, "Done."))

    def left_to_ask(task):
        shift = new_shift(database, new_job(database, 1, task, use_cache=True))
        return take(database, shift).task if shift else None

    assert left_to_ask(new_task(2, ("b", "a"))) is None
    assert left_to_ask(new_task(3, ("a", "b"))) == new_task(3)
    assert left_to_ask(new_task(2, ("a", "c"))) == new_task(0, ("a", "c"))
    monkeypatch.setattr(reuse, "PROMPT_VERSION", reuse.PROMPT_VERSION + 1)
    assert left_to_ask(new_task(2)) == new_task(2)


def test_the_keys_of_stored_answers_stay_as_they_were_made(monkeypatch):
    monkeypatch.setattr(reuse, "PROMPT_VERSION", 3)
    task = new_task(
        3,
        ("b", "a"),
        ("Bees", ""),
        min_confidence=0.5,
        instructions="Be brief.",
        language="Korean",
        max_input_tokens=99,
    )
    assert reuse.answer_keys(task, "model", "text") == {
        "summary_key": "6f00de7ed1599f1e7e0f4ae5bd20484d",
        "label_key": "1566072dd274f6e691c064e2e71fa822",
    }


@pytest.mark.slow
def test_a_job_submitted_before_its_twin_was_done_still_reuses_it(site):
    jobs = [site.submit(site.folder(3)) for _ in range(2)]
    site.work()
    assert [site.json("status", job)["reused_documents"] for job in jobs] == [0, 3]
    assert site.json("stats", jobs[1])["documents_per_hour"] == 0
    assert all(row["energy_joules"] == 0 for row in site.check_books().values())


def test_copies_far_apart_in_a_large_job_share_one_step(database):
    job_id = new_job(database, ["same", *map(str, range(700)), "same"], use_cache=True)
    shift = new_shift(database, job_id)
    leases.finish(database, shift, take(database, shift), ANSWER)
    shifts.end(database, shift.id)
    control.cancel(database, job_id)
    assert status(database, job_id).documents["succeeded"] == 2
    assert [rows(database, job_id)[-1][name] for name in ("summary", "reused", "output_tokens")] == ["Done.", True, 0]


def test_a_copy_is_read_itself_if_the_earlier_ones_are_forgotten_during_the_submit(database):
    def items():
        yield from (document(f"{number}.txt", "same") for number in range(2 * BATCH_ROWS))
        forget.forget_documents(database)
        yield document("last.txt", "same")

    job_id = submission.submit(
        database, NewJob(new_task(2), model="model", model_digest=DIGEST, use_cache=True), items()
    )
    shift = new_shift(database, job_id)
    while claim := take(database, shift):
        leases.finish(database, shift, claim, ANSWER)
    assert rows(database, job_id)[-1]["summary"] == "Done."


def test_new_only_piles_nothing_up(anywhere):
    site = anywhere
    folder = site.folder({"done.txt": "Done", "song.mp3": "x", "noise.txt": bytes(range(256)) * 9})
    site.do(folder)

    def new_files(*options):
        return list(site.rows(site.submit(folder, "--new-only", *options)))

    site.folder({"queued.txt": "Waiting"})
    assert new_files() == ["queued.txt"]
    (folder / "done.txt").touch()
    assert new_files() == []
    assert site.count(f"documents WHERE signature LIKE '%{(folder / 'done.txt').stat().st_mtime_ns}'") == 1
    site.folder({"done.txt": "Done, then edited"})
    assert new_files() == ["done.txt"]
    site("cancel", "last")
    assert new_files() == ["done.txt"]
    assert len(new_files("--labels", "a,b")) == 4


@pytest.mark.parametrize(("order", "expected"), [("path", "abc"), ("newest", "bca"), ("shortest", "cab")])
def test_the_user_chooses_what_comes_first(site, order, expected):
    folder = site.folder({"a.txt": "aa", "b.txt": "bbb", "c.txt": "c", "old.txt": "old"})
    for name, days in {"a": 3, "b": 1, "c": 2, "old": 30}.items():
        os.utime(folder / f"{name}.txt", (0, time.time() - days * 86_400))
    job_id = site.submit(folder, "--order", order, "--modified-since", "7d")
    shift = new_shift(site.database, job_id)
    assert "".join(take(site.database, shift).input.text[0] for _ in range(3)) == expected
    assert site.rows()["old.txt"]["state"] == "skipped"
    assert list(site.rows(site.submit(folder, "--new-only"))) == ["old.txt"]


def test_forget_removes_a_files_text_and_results_from_every_job(anywhere):
    site = anywhere
    folder = site.folder({"hr/a.txt": "Zebra salary", "hr/b.txt": "Shared", "hr2/c.txt": "Shared"})
    site.do(folder)
    queued = site.submit(folder, "--labels", "x,y")
    (folder / "hr/a.txt").unlink()
    assert "hr2/c.txt" in site("forget", "folder/hr").stderr
    site.work()
    for job in (1, queued):
        found = site.check_books(job)
        assert [row["state"] for row in found.values()] == ["skipped", "skipped", "succeeded"]
        path, row = next(iter(found.items()))
        assert (path, row["summary"], row["label"], row["error"]) == (
            f"forgotten-{row['id']}",
            None,
            None,
            "Forgotten.",
        )
    assert site.sql("SELECT content FROM texts") == [("Shared",)]
    assert not [file for file in site.home.rglob("*") if file.is_file() and b"Zebra" in file.read_bytes()]


def test_after_no_cache_later_jobs_get_the_fresh_answer(database):
    def finish(job_id, summary):
        shift = new_shift(database, job_id)
        leases.finish(database, shift, take(database, shift), outcome_of(summary=summary))

    def reused():
        return rows(database, new_job(database, 1, use_cache=True))[0]["summary"]

    finish(new_job(database, 1, use_cache=True), "Old.")
    afresh = new_job(database, 1, use_cache=False)
    assert reused() == "Old."  # a copy, which is newer than the row that is yet to be answered
    finish(afresh, "Fresh.")
    assert reused() == "Fresh."
