"""What an older revision stored opens whole."""

import pytest
from sqlalchemy import text

from jobs.settings import Settings
from jobs.store import leases, schema
from jobs.store.database import Database
from tests.support.records import ANSWER, new_shift, new_task, rows, stats, status, take

AT = "'2026-12-01 22:00:00.000000'"
OF_0001 = [
    "INSERT INTO jobs (state, source, model, sentences, labels, use_cache, touched_at, submitted_at) "
    f"""VALUES ('queued', '/in', 'model', 2, '["a", "b"]', true, {AT}, {AT})""",
    "INSERT INTO texts VALUES ('one', 'First'), ('two', 'Second')",
    "INSERT INTO documents (job_id, path, file, state, text_digest, label, confidence, summary, summary_reused, "
    "label_reused, reused) VALUES "
    "(1, 'a.txt', '/in/a.txt', 'succeeded', 'one', 'a', 0.9, 'Old.', false, false, false), "
    "(1, 'b.txt', '/in/b.txt', 'queued', 'two', null, null, null, false, false, false)",
    "INSERT INTO steps (job_id, document_id, kind, state, weight, alone) VALUES (1, 2, 'read', 'queued', 9, false)",
    "INSERT INTO workers (host, pid, state, core_sets, started_at, heartbeat_at) "
    f"VALUES ('h', 1, 'stopped', '[]', {AT}, {AT})",
    "INSERT INTO shifts (job_id, worker_id, host, pid, cores, directive, started_at, heartbeat_at, ended_at, "
    f"overhead_joules, energy_source) VALUES (1, 1, 'h', 2, '0', 'work', {AT}, {AT}, {AT}, 12, 'rapl')",
]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_half_done_job_of_revision_0001_is_read_and_finished(request, tmp_path, kind):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None
    settings = Settings(home=tmp_path, database_url=url)
    old = Database(settings)
    schema.migrate(old, "0001")
    with old.write_any_revision() as connection:
        for statement in OF_0001:
            connection.execute(text(statement))
    old.close()

    database = schema.open_database(settings)
    shift = new_shift(database, 1)
    claim = take(database, shift)
    assert (claim.task, claim.input.text) == (
        new_task(2, ("a", "b"), summary_style="written", min_confidence=0),
        "Second",
    )
    leases.finish(database, shift, claim, ANSWER)
    first, second = rows(database, 1)
    assert (first["summary"], first["labels"], first["read_share"], second["summary"]) == ("Old.", ["a"], 1, "Done.")
    assert status(database, 1).documents["succeeded"] == 2
    figures = stats(database, 1)
    assert (figures.energy_joules, figures.energy_scope, figures.above_idle_joules) == (12, "cpu", None)
    database.close()
