"""Messages, through Apprise to a local server."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import event, update

from jobs.notify import notifier as sending
from jobs.notify.notifier import Notifier, split_urls
from jobs.settings import Settings
from jobs.store import control, leases, registry, shifts
from jobs.store.registry import Refusal
from jobs.store.states import WorkerState
from jobs.store.step_types import Outcome
from jobs.store.tables import attempts, notices, workers
from jobs.window import parse_window
from tests.support.mail_server import mail_server
from tests.support.notifying import change, go_round, stalls_if_left
from tests.support.records import ANSWER, count, new_job, new_shift, take
from tests.support.waiting import until
from tests.support.webhook import SECRET


def work(database, job_id, *outcomes):
    shift = new_shift(database, job_id)
    for outcome in outcomes:
        leases.finish(database, shift, take(database, shift), outcome)
    shifts.end(database, shift.id)
    shifts.finish_jobs(database)


@pytest.mark.slow
def test_a_run_tells_of_its_end_once_and_of_no_document(site, hook, smol):
    site.settings["price_per_kwh"] = 0.3
    folder = site.folder({"merger.txt": "Zebra Holdings will buy Quokka.", "payroll.pdf": b"%PDF-1.7 no"}, "private")
    done = site("run", folder, "--summarize", "--labels", "deal,other", "--model", smol, "--notify", hook.url, code=3)
    site("worker", "--until-idle")
    site("notify")
    (message,) = hook.messages
    assert (message["title"], message["type"]) == ("Nightmill: job 1 finished, with 1 failed", "warning")
    assert all(words in message["message"] for words in ("1 succeeded, 1 failed", "Wh (estimated", "Cost: $"))
    assert not [word for word in ("Zebra", "Quokka", "merger", "payroll", "private", "deal") if word in str(message)]
    assert SECRET not in done.stdout + done.stderr + (site.home / "worker.log").read_text() + str(site.json("status"))


@pytest.mark.slow
def test_a_worker_retries_for_the_urls_in_its_settings(anywhere, hook):
    anywhere.submit(anywhere.folder(2))
    anywhere.home.joinpath("config.toml").write_text(f'notify = ["{hook.url}", "nonsense://{SECRET}"]')
    hook.failures = 2
    done = anywhere("worker", "--until-idle")
    anywhere.home.joinpath("config.toml").unlink()
    until(lambda: anywhere("notify") and hook.messages, "the message")
    assert (hook.titles(), hook.asked, anywhere.count("notices")) == (["job 1 finished"], 3, 0)
    assert "it answered 503" in done.stderr
    assert "cannot use the URL" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.slow
def test_a_silent_server_holds_up_no_job_and_its_message_is_kept(site, hook):
    hook.awake.clear()
    site.submit(site.folder(1), "--notify", f"{hook.url}?rto=600")
    worker = site.start("worker")
    until(lambda: hook.asked, "the message to be under way")
    site.submit(site.folder(2, "more"))
    site("wait", "last")
    worker.terminate()
    assert (worker.wait(60), site.count("notices")) == (0, 1)


@pytest.mark.slow
def test_a_command_that_ends_a_job_tells_of_it_with_no_worker(site, hook):
    job_id = site.submit(site.folder(2))
    site.settings["notify"] = hook.url
    site("try", site.root / "folder")
    assert not hook.messages
    site("cancel", job_id)
    site("run", site.root / "folder")
    site.submit(site.root / "folder", "--notify", hook.url)
    assert [title.split(" ", 2)[2] for title in hook.titles()] == ["was cancelled", "finished", "finished"]


def test_a_url_is_checked_in_the_evening(site, hook):
    folder = site.folder(1)
    for bad in (f"https://example.invalid/{SECRET}", SECRET, "", f"json://host/\x1b{SECRET}"):
        assert SECRET not in site.refusal("submit", folder, "--notify", bad, code=2)
    assert SECRET not in site.refusal("submit", folder, "--notify", hook.url, hook.url, code=2)
    assert site.json("status") == []
    site("notify", "--test", hook.url)
    assert hook.titles() == ["a test"]
    hook.failures = 9
    assert "it answered 503" in site.refusal("notify", "--test", hook.url, code=1)


@pytest.mark.slow
def test_mail_and_ntfy_get_the_message_too(site, hook):
    with mail_server() as (by_mail, mail):
        by_ntfy = f"ntfy://127.0.0.1:{hook.server_port}/night?mode=private"
        site("run", site.folder(1), "--notify", by_mail, "--notify", by_ntfy)
    assert [one["Subject"] for one in mail] == ["Nightmill: job 1 finished"]
    assert [(one["topic"], one["title"]) for one in hook.messages] == [("night", "Nightmill: job 1 finished")]


def test_urls_part_only_where_another_begins():
    typed = ["ntfy://a, json://b", None, " mailto://u:p@c?to=x@c,y@c&from=Night Mill\nntfy://a "]
    assert split_urls(typed) == ("ntfy://a", "json://b", "mailto://u:p@c?to=x@c,y@c&from=Night Mill")


def test_many_workers_send_one_message_and_a_retried_job_another(database, hook):
    job_id = new_job(database, 2, notify=(hook.url,))
    work(database, job_id, ANSWER, Outcome(error="No answer."))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(go_round, [database] * 6))
    control.retry(database, job_id)
    work(database, job_id, ANSWER)
    go_round(database)
    assert hook.titles() == ["job 1 finished, with 1 failed", "job 1 finished"]


def test_a_message_is_given_up_after_two_days(database, hook):
    hook.failures = 9
    control.cancel(database, new_job(database, notify=(hook.url,)))
    go_round(database)
    assert count(database, notices) == 1
    change(database, notices, due_at=datetime.now(UTC), written_at=datetime.now(UTC) - timedelta(days=3))
    go_round(database)
    assert (hook.asked, count(database, notices)) == (2, 0)


def test_only_a_wait_with_no_good_reason_is_a_stall(database, hook):
    job_id = new_job(database, notify=(hook.url,))
    assert stalls_if_left(database, hook) == 1
    assert "No worker is running" in hook.messages[0]["message"]
    worker_id = registry.register(database, "host", 1)
    registry.check_in(database, worker_id, WorkerState.CLOSED, opens_at=datetime.now(UTC) + timedelta(hours=9))
    assert stalls_if_left(database, hook) == 0
    for shift_job in (new_job(database), job_id):  # busy with another, and then with this
        shift = new_shift(database, shift_job)
        assert stalls_if_left(database, hook) == 0
        shifts.end(database, shift.id)
    control.pause(database, job_id)
    assert stalls_if_left(database, hook) == 0
    control.resume(database, job_id)
    assert stalls_if_left(database, hook) == 1
    assert hook.titles() == ["job 1 has stalled"] * 2


def test_a_job_paused_by_an_error_is_told_of_at_once(database, hook):
    new_job(database, notify=(hook.url,), not_before=datetime.now(UTC) + timedelta(days=1))
    assert stalls_if_left(database, hook) == 0
    job_id = new_job(database, notify=(hook.url,))
    for reason in ("The model does not fit.", "Every document tried has crashed: ValueError: bad 'Zebra'. It may…"):
        shifts.end(database, new_shift(database, job_id).id, refusal=Refusal(reason))
        go_round(database)
        go_round(database)
        control.resume(database, job_id)
        with database.write() as connection:
            connection.execute(update(workers).values(state=WorkerState.STOPPED))
    assert hook.titles() == ["job 2 has stalled"] * 2
    assert "The model does not fit." in hook.messages[0]["message"]
    assert "crashed: ValueError.\n" in hook.messages[1]["message"]


def test_a_message_that_reached_some_is_not_sent_to_them_again(database, hook):
    control.cancel(database, new_job(database, notify=(f"ntfy://127.0.0.1:{hook.server_port}/a/refused?mode=private",)))
    go_round(database)
    assert (hook.asked, len(hook.messages), count(database, notices)) == (2, 1, 0)


def test_a_server_that_takes_a_message_and_never_answers_gets_it_three_times(database, hook, monkeypatch):
    monkeypatch.setattr("jobs.notify.notifier._ANSWER_SECONDS", 0)
    hook.awake.clear()
    control.cancel(database, new_job(database, notify=(f"{hook.url}?rto=0.1",)))
    kept = []
    for _ in range(3):
        change(database, notices, due_at=datetime.now(UTC) - timedelta(seconds=1))
        go_round(database)
        kept.append(count(database, notices))
    assert kept == [1, 1, 0]
    until(lambda: hook.asked == 3, "each try to arrive")


def test_a_database_that_cannot_be_written_is_told_of_once(site, hook):
    new_job(site.database, notify=(hook.url,))
    site.database.close()
    event.listen(site.database.engine, "connect", lambda connection, _: connection.execute("PRAGMA query_only = ON"))
    notifier = Notifier(site.database, Settings(stall_seconds=0))
    notifier.start()
    until(lambda: hook.messages, "word of it")
    notifier.close()
    assert len(hook.messages) == 1


def test_no_digest_comes_for_an_old_job_that_is_retried_or_a_paused_one(database, hook):
    job_id = new_job(database, 2, notify=(hook.url,))
    work(database, job_id, ANSWER, Outcome(error="No answer."))
    control.pause(database, new_job(database, notify=(f"{hook.url}/other",)))
    go_round(database)
    night = (datetime.now(UTC), datetime.now(UTC))
    control.retry(database, job_id)
    for _ in range(2):
        go_round(database, night)
    assert hook.titles() == ["job 1 finished, with 1 failed"]


def test_a_worker_cut_off_from_its_database_says_so(fleet, postgres, hook):
    fleet.settings["stall_seconds"] = 2
    fleet.submit(fleet.folder(1), "--notify", hook.url)
    fleet.start("worker", "--model", "granite-1b")
    until(lambda: hook.messages, "word that no worker has the model")
    postgres.stop()
    try:
        until(lambda: hook.messages[1:], "word of the outage")
    finally:
        postgres.start()
    assert "No worker for the model" in hook.messages[0]["message"]
    assert "not been able to use the database" in hook.messages[1]["message"]


def test_each_digest_is_of_its_own_night(database, hook):
    first, _ = (new_job(database, 5, notify=(hook.url,)) for _ in range(2))
    for outcomes, joules in (([ANSWER, Outcome(error="No answer.")], 3600), ([ANSWER] * 2, 9000)):
        opened = datetime.now(UTC)
        work(database, first, *outcomes)
        change(database, attempts, energy_joules=joules)
        night = (opened, datetime.now(UTC))
        for _ in range(2):
            go_round(database, night, price_per_kwh=1000.0)
    assert hook.titles() == ["1 done tonight, 8 left", "2 done tonight, 6 left"]
    one, two = (message["message"] for message in hook.messages)
    assert all(
        words in one
        for words in ("Job 1: 1 done, 1 newly failed, 3 left", "Job 2: 0 done", "2.0 Wh", "$2.00 (estimated)")
    )
    assert all(words in two for words in ("Job 1: 2 done, 0 newly failed, 1 left", "8.0 Wh", "$8.00 "))


@pytest.mark.slow
def test_a_worker_sends_a_digest_when_its_window_closes(site, hook):
    site.submit(site.folder(400), "--notify", hook.url, "--sentences", 5)
    clock = SimpleNamespace(now=datetime.now(UTC))
    site.settings["window"] = f"{clock.now - timedelta(hours=1):%H:%M}-{clock.now + timedelta(hours=1):%H:%M} UTC"
    with site.worker_at(clock):
        until(lambda: site.count("documents WHERE state = 'succeeded'"), "a first result")
        clock.now += timedelta(hours=2)
        digest = until(lambda: [one for one in hook.messages if "tonight" in one["title"]], "the digest")[0]
    counts = site.json("status", "last")["documents"]
    assert (
        f"Job 1: {counts['succeeded']:,} done, {counts['failed']:,} newly failed, {counts['queued']:,} left"
        in digest["message"]
    )
    assert "Energy: " in digest["message"]


def test_the_last_night_is_the_one_before_the_weekend():
    monday_noon = datetime(2026, 12, 28, 12, tzinfo=UTC)
    friday_night = (datetime(2026, 12, 25, 22, tzinfo=UTC), datetime(2026, 12, 26, 6, tzinfo=UTC))
    assert parse_window("Mon-Fri 22:00-06:00 UTC").last_span(monday_noon) == friday_night


@pytest.mark.slow
@pytest.mark.parametrize(("patience", "copies"), [(60, 1), (0.1, 3)])
def test_a_mail_server_that_accepts_late_is_waited_for_and_never_flooded(database, monkeypatch, patience, copies):
    monkeypatch.setattr(sending, "_MAIL_SECONDS", patience)
    with mail_server(accepts_after_seconds=1.5) as (url, mail):
        control.cancel(database, new_job(database, notify=(f"{url}&cto=0.5",)))  # shorter than Apprise's own timeout
        for _ in range(5):
            go_round(database)
            with database.write() as connection:
                connection.execute(update(notices).values(due_at=datetime.now(UTC) - timedelta(hours=1)))
    assert (len(mail), count(database, notices)) == (copies, 0)
