"""A migration under a program that is still running."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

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


def revision_of(database):
    with database.read() as connection:
        return connection.scalar(text("SELECT version_num FROM alembic_version"))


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
    until(
        lambda: not any(child.is_running() and child.status() != "zombie" for child in members), "the children to end"
    )
    set_revision(site.database, REVISION)
    site("worker", "--until-idle")
    assert {row["state"] for row in site.check_books().values()} == {"succeeded"}
