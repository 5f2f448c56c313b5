"""Deletes and submits that are cut short, or that meet."""

import signal

import pytest

from jobs.errors import NightmillError
from jobs.store import queries, removal, submission
from jobs.store.submission import NewJob
from jobs.store.tables import documents, jobs, texts
from tests.support.records import count, document, new_job, new_task
from tests.support.stalling import blocking_folder
from tests.support.waiting import until


def last(database, to_delete=False):
    with database.read() as connection:
        return queries.find_job(connection, "last", to_delete)


def delete_half(database, job_id, monkeypatch):
    def interrupt(_seconds):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(removal.time, "sleep", interrupt)  # it pauses between batches
        removal.delete_job(database, job_id)


@pytest.mark.parametrize("a_worker_sweeps", [False, True])
def test_an_interrupted_delete_of_the_last_job_is_finished_by_the_same_command(database, monkeypatch, a_worker_sweeps):
    kept, large = new_job(database, 1), new_job(database, 700)
    delete_half(database, large, monkeypatch)
    assert 1 < count(database, documents) < 701
    if a_worker_sweeps:
        removal.sweep(database)
        assert count(database, texts) == 1
    assert (last(database), last(database, to_delete=True)) == (kept, large)
    removal.delete_job(database, large)
    assert (last(database, to_delete=True), count(database, jobs), count(database, texts)) == (kept, 1, 1)


def test_a_half_deleted_job_is_cleared_away_once_it_is_not_the_last(database, monkeypatch):
    delete_half(database, new_job(database, 700), monkeypatch)
    new_job(database, 1)
    removal.sweep(database)
    assert (count(database, jobs), count(database, texts)) == (1, 1)


def test_status_tells_of_a_half_deleted_job_beside_the_released_list(site, monkeypatch):
    kept, large = new_job(site.database, 1), new_job(site.database, 700)
    delete_half(site.database, large, monkeypatch)
    assert f"Job {large} is half deleted" in site("status", "--json").stderr
    assert [job["id"] for job in site.json("status")] == [kept]
    assert f"Job {large} is deleted" in site("delete", "last").stderr
    assert site("status", "--json").stderr == ""


def test_a_delete_during_a_submit_guesses_nothing_and_stops_the_job_that_it_names(database):
    kept = new_job(database, 1)

    def found():
        for number in range(1500):
            if number == 1200:
                assert count(database, documents) > 1
                with pytest.raises(NightmillError, match="half submitted"):
                    last(database, to_delete=True)
                removal.delete_job(database, kept + 1)
            yield document(f"{number}.txt", f"other text {number}")

    with pytest.raises(NightmillError):
        submission.submit(database, NewJob(new_task(2), model="model"), found())
    assert (last(database), count(database, jobs), count(database, texts)) == (kept, 1, 1)


@pytest.mark.slow
def test_closing_the_terminal_during_the_submit_of_a_run_leaves_nothing(site):
    run = site.start("run", blocking_folder(site, 6000))
    until(lambda: site.count("documents"), "the submit to get going")
    for _ in range(2):  # the kernel sends one, and the shell another
        run.send_signal(signal.SIGHUP)
    assert run.wait() == 129 and "Traceback" not in run.output.read_text()
    assert (site.count("jobs"), site.count("texts")) == (0, 0)
