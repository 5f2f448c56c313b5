"""Two releases on one database."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import insert, text, update

from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store import leases, schema, tables
from jobs.store.database import REVISION, Database, SchemaChanged
from tests.support.records import ANSWER, new_job, new_shift, rows, take
from tests.support.site import family
from tests.support.stalling import release, stalled_child, stalled_job
from tests.support.waiting import until


def set_revision(database, revision):
    with database.write_any_revision() as connection:
        if not database.is_sqlite:
            connection.execute(text("LOCK TABLE alembic_version"))  # as a migration does
        connection.execute(text("UPDATE alembic_version SET version_num = :revision"), {"revision": revision})


def contents(database):
    with database.read() as connection:
        return [connection.execute(table.select()).all() for table in tables.metadata.tables.values()]


@pytest.fixture(params=["sqlite", "postgresql"])
def older(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    schema.migrate(database := Database(Settings(home=tmp_path, database_url=url)), "0004")
    yield database
    database.close()


def add_worker(database, host, pid, silent=timedelta(), age=timedelta(), state="running"):
    times = {"started_at": datetime.now(UTC) - age, "heartbeat_at": datetime.now(UTC) - silent}
    with database.write_any_revision() as connection:
        connection.execute(insert(tables.workers).values(host=host, pid=pid, state=state, core_sets=[], **times))


def revision_of(database):
    with database.read() as connection:
        return connection.scalar(text("SELECT version_num FROM alembic_version"))


def test_a_migration_names_the_workers_that_would_not_notice_it_and_goes_ahead_once_they_stop(older):
    here, hour = socket.gethostname(), timedelta(hours=1)
    add_worker(older, "north", 41)
    add_worker(older, here, os.getpid(), silent=hour)  # frozen
    add_worker(older, "south", 42, silent=hour)  # killed
    add_worker(older, "west", 43, state="stopped")
    add_worker(older, here, os.getpid(), silent=hour, age=timedelta(days=9))  # before a reboot
    with pytest.raises(NightmillError) as refused:
        schema.migrate(older)
    assert f"Stop worker 1 (process 41 on north), worker 2 (process {os.getpid()} on {here}), and" in str(refused.value)
    assert revision_of(older) == "0004"
    with older.write_any_revision() as connection:
        connection.execute(update(tables.workers).where(tables.workers.c.id <= 2).values(state="stopped"))
    schema.migrate(older)
    assert revision_of(older) == REVISION


def test_a_migration_does_not_go_ahead_under_an_older_submit(older):
    job = {"state": "submitting", "source": "/in", "model": "model", "sentences": 2, "labels": [], "use_cache": True}
    with older.write_any_revision() as connection:
        connection.execute(
            insert(tables.jobs).values(**job, touched_at=datetime.now(UTC), submitted_at=datetime.now(UTC))
        )
    with pytest.raises(NightmillError, match="is submitting job 1"):
        schema.migrate(older)
    with older.write_any_revision() as connection:
        connection.execute(update(tables.jobs).values(touched_at=datetime.now(UTC) - timedelta(minutes=3)))
    schema.migrate(older)


def test_a_migration_waits_for_a_write_that_is_under_way(postgres, tmp_path):
    schema.migrate(database := Database(Settings(home=tmp_path, database_url=postgres.new_database())), "0004")

    def is_waiting():
        with database.read() as connection:
            return connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    with ThreadPoolExecutor(1) as thread:
        with database.write() as connection:
            migration = thread.submit(schema.migrate, database)
            until(is_waiting, "the migration to wait")
            assert connection.scalar(text("SELECT to_regclass('notices')")) is None
        migration.result(60)
    assert revision_of(database) == REVISION
    database.close()


def test_no_result_is_written_into_a_newer_schema(database):
    shift = new_shift(database, new_job(database, 1))
    claim = take(database, shift)
    set_revision(database, "9999")
    with pytest.raises(SchemaChanged):
        leases.finish(database, shift, claim, ANSWER)
    assert rows(database, shift.job_id)[0]["summary"] is None


@pytest.mark.slow
def test_a_worker_whose_database_is_migrated_stops_with_one_line_and_loses_nothing(anywhere):
    site = anywhere
    stalled_job(site)
    worker = site.start("worker")
    stalled_child(site)
    members = family(worker)
    set_revision(site.database, "9999")
    before = contents(site.database)
    release(site)
    assert worker.wait() == 1
    said = worker.output.read_text()
    assert said.endswith(f"revision 9999, newer than this program's {REVISION}. Upgrade Nightmill.\n")
    assert "Traceback" not in said and contents(site.database) == before
    until(lambda: not any(one.is_running() and one.status() != "zombie" for one in members), "the children to end")
    set_revision(site.database, REVISION)
    site("worker", "--until-idle")
    assert {row["state"] for row in site.check_books().values()} == {"succeeded"}


@pytest.mark.slow
def test_a_job_with_an_option_of_a_later_release_is_left_alone_and_the_others_are_done(anywhere):
    site, folder = anywhere, anywhere.folder(2)
    newer = site.submit(folder, "--priority", 1)

    def set_options(options):
        with site.database.write() as connection:
            connection.execute(update(tables.jobs).where(tables.jobs.c.id == newer).values(options=options))

    set_options({"summary_tone": "quoted"})
    other = site.submit(folder, "--new-only")
    assert list(site.rows(other)) == ["0000.txt", "0001.txt"]
    worker = site.start("worker")
    site("wait", other, "--timeout", 120)
    status = site.json("status", newer)
    assert (status["state"], status["started_at"], status["options"]["summary_tone"]) == ("queued", None, "quoted")
    assert "does not know the option --summary-tone. Upgrade" in status["waiting_reason"]
    assert worker.output.read_text().count("--summary-tone") == 1
    assert all(site(command, newer) for command in ("status", "results", "stats", "report"))
    worker.terminate()
    worker.wait()
    set_options({"summary_tone": ""})  # one that the job does not use is no obstacle
    site.work()
    assert site.json("status", newer)["state"] == "finished"
