"""A batch on its way to a job and back, with its server killed or raced at each turn."""

import io
from dataclasses import replace

import pytest

from jobs.completions import CHAT, ApiError
from jobs.openai import batches, files
from jobs.openai.batch_output import batch_body, file_content, finalize_ended
from jobs.openai.batch_processor import MOST_ATTEMPTS, MOST_FAULTS, validate
from jobs.store import control, removal, shifts
from jobs.store.states import MAX_CRASHES
from jobs.store.tables import documents, file_chunks, jobs, texts
from jobs.store.tables import shifts as shifts_table
from tests.support.batch_files import answer, echo, jsonl, records, request
from tests.support.records import count, new_job, new_shift, rows, status, take

LONG, LAPSED = 3600, -1  # leases


class Server:
    def __init__(self, settings, database):
        self.settings, self.database = settings, database

    def create(self, *lines):
        file = files.upload(self.database, "in.jsonl", io.BytesIO(jsonl(*lines)))
        return batches.create(self.database, files.FILES.api_id(file), CHAT)

    def validate(self, claimed=None):
        validate(self.settings, self.database, claimed or batches.claim(self.database, LAPSED))

    def queue(self, *lines):
        batch = self.create(*lines)
        self.validate()
        return batch, self.body(batch)["job_id"]

    def body(self, batch):
        with self.database.read() as connection:
            return batch_body(connection, batches.BATCHES.find(connection, batches.BATCHES.api_id(batch)))

    def final(self, batch):
        finalize_ended(self.database)
        return self.body(batch)

    def file(self, name):
        with self.database.read() as connection:
            return files.FILES.find(connection, name)

    def records(self, name):
        file = self.file(name)
        content = b"".join(file_content(self.database, file.job_id, files.Kind(file.kind)))
        assert len(content) == file.bytes
        return records(content)


@pytest.fixture
def server(site, database):
    return Server(site.parsed_settings(), database)


def test_a_batch_that_a_killed_server_held_is_taken_over_and_gets_one_job(server):
    batch = server.create(request("a"), request("b"))
    stale = batches.claim(server.database, LONG)
    assert batches.claim(server.database, LONG) is None
    fresh = batches.claim(server.database, LAPSED)
    server.validate(stale)
    assert (server.body(batch)["status"], count(server.database, jobs), count(server.database, texts)) == (
        "validating",
        0,
        0,
    )
    server.validate(fresh)
    assert server.body(batch)["request_counts"] == {"total": 2, "completed": 0, "failed": 0}
    assert batches.claim(server.database, LAPSED) is None


def test_a_batch_that_kills_its_server_again_and_again_fails(server):
    batch = server.create(request("a"))
    for _ in range(MOST_ATTEMPTS):
        batches.claim(server.database, LAPSED)
    server.validate()
    assert "cut short 3 times" in server.body(batch)["errors"]["data"][0]["message"]


def test_a_batch_that_is_cancelled_while_it_validates_gets_no_job(server):
    batch = server.create(request("a"))
    claimed = batches.claim(server.database, LONG)
    batches.cancel(server.database, batch.id)
    server.validate(claimed)
    assert (server.body(batch)["status"], count(server.database, jobs)) == ("cancelled", 0)


def test_a_failed_batch_lists_its_first_errors_and_counts_the_rest(server):
    batch, job_id = server.queue(*["{"] * (MOST_FAULTS + 7))
    *listed, rest = server.body(batch)["errors"]["data"]
    assert ([item["line"] for item in listed], job_id) == (list(range(1, MOST_FAULTS + 1)), None)
    assert rest["message"].endswith(": 7.")


def test_a_model_that_cannot_be_used_fails_the_batch(server, tmp_path):
    (model := tmp_path / "broken.gguf").write_text("No model.")
    server.settings = replace(server.settings, model=str(model))
    batch, _ = server.queue(request("a", model="broken"))
    assert "broken.gguf" in server.body(batch)["errors"]["data"][0]["message"]


def test_each_request_ends_in_one_file_and_a_retry_makes_new_files(server):
    refused = request("long", "Refuse: This model's context holds 8 tokens.")
    batch, job_id = server.queue(request("crash"), request("same-1"), refused, request("same-2"))
    for _ in range(MAX_CRASHES + 1):
        take(server.database, shift := new_shift(server.database, job_id))
        shifts.end(server.database, shift.id, crash="killed")
    answer(server.database, job_id)
    assert server.body(batch)["status"] == "finalizing"
    first = server.final(batch)
    assert (first["status"], first["usage"]["total_tokens"]) == ("completed", 26)
    assert list(server.records(first["output_file_id"])) == ["same-1", "same-2"]
    crash, long = server.records(first["error_file_id"]).values()
    assert (crash["response"], crash["error"]["code"]) == (None, "server_error")
    assert (long["response"]["status_code"], long["error"]) == (400, None)
    assert long["response"]["body"]["error"]["code"] == "context_length_exceeded"

    assert control.retry(server.database, job_id) == 2
    assert (server.body(batch)["status"], server.body(batch)["output_file_id"]) == ("in_progress", None)
    with pytest.raises(ApiError, match="no file"):
        server.file(first["output_file_id"])
    answer(server.database, job_id, outcome_of=lambda body: echo(request("")["body"]))
    second = server.final(batch)
    assert (second["request_counts"]["completed"], second["error_file_id"]) == (4, None)
    assert list(server.records(second["output_file_id"])) == ["crash", "same-1", "long", "same-2"]


def test_deleting_a_file_of_a_batch_removes_its_rows_text_and_no_others(server):
    batch, job_id = server.queue(request("a", "One"), request("b", "Refuse: No."))
    answer(server.database, job_id)
    final = server.final(batch)
    files.remove(server.database, server.file(final["output_file_id"]))
    assert [(row["state"], row["reply"], row["response"]) for row in rows(server.database, job_id)] == [
        ("skipped", None, None),
        ("failed", None, None),
    ]
    assert (count(server.database, texts), list(server.records(final["error_file_id"]))) == (1, ["b"])
    files.remove(server.database, server.file(final["error_file_id"]))
    assert (count(server.database, texts), control.retry(server.database, job_id), server.final(batch)) == (0, 0, final)


def test_a_batch_says_why_no_worker_can_do_it(server):
    batch, job_id = server.queue(request("a"))
    with server.database.write() as connection:
        connection.execute(jobs.update().values(state="paused", error="The model is damaged."))
    assert server.body(batch)["status"] == "in_progress"
    assert server.body(batch)["errors"]["data"][0]["message"] == "The model is damaged."
    control.resume(server.database, job_id)
    assert server.body(batch)["errors"] is None


def test_the_pace_of_a_batch_leaves_the_forecast_of_a_folder_alone(server):
    def eta_after(job_id, seconds):
        done = {"work_done": 1000, "work_seconds": seconds}
        shift = new_shift(server.database, job_id)
        shifts.end(server.database, shift.id)
        with server.database.write() as connection:
            connection.execute(shifts_table.update().where(shifts_table.c.id == shift.id).values(done))
        control.cancel(server.database, job_id)
        return status(server.database, waiting).eta_seconds

    earlier, waiting = (new_job(server.database, model=server.settings.model) for _ in range(2))
    before = eta_after(earlier, 100)
    assert before and eta_after(server.queue(request("a"))[1], 1) == pytest.approx(before)


def test_deleting_the_job_removes_the_batch_and_its_files(server):
    batch, job_id = server.queue(request("a"))
    answer(server.database, job_id)
    server.final(batch)
    removal.delete_job(server.database, job_id)
    with server.database.read() as connection:
        assert batches.BATCHES.page(connection, None, 9) == []
        assert files.FILES.page(connection, None, 9) == []
    assert count(server.database, texts) == count(server.database, documents) == 0


def test_an_upload_that_was_cut_short_is_never_shown_and_is_cleared_away(server):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        files.upload(server.database, "in.jsonl", Failing(b"secret"))
    with server.database.read() as connection:
        assert files.FILES.page(connection, None, 9) == []
    files.sweep(server.database, LONG)
    assert count(server.database, file_chunks) == 1
    files.sweep(server.database, LAPSED)
    assert count(server.database, file_chunks) == 0
