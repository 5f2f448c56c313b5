"""The tables. A change here needs a migration; a test checks that the two agree."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

_Id = BigInteger().with_variant(Integer, "sqlite")


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC on both databases. SQLite would hand back naive times."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _table(name: str, *parts: Any) -> Table:
    # Ids are never reused, so a stale message or claim cannot land on a newer row.
    return Table(name, metadata, Column("id", _Id, primary_key=True), *parts, sqlite_autoincrement=True)


def _keyed_table(name: str, *columns: Column[Any]) -> Table:
    return Table(name, metadata, *columns)


def _key(name: str, table: str) -> Column[int]:
    return Column(name, _Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=True, autoincrement=False)


def _json(name: str) -> Column[Any]:
    return Column(name, JSON(none_as_null=True))


def _energy_origin() -> tuple[Column[Any], ...]:
    """Return the columns that go with a sum of joules. The last is null where the idle power was not known."""
    return Column("energy_source", Text), Column("energy_scope", Text), Column("above_idle_joules", Double)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _amount(name: str) -> Column[float]:
    return Column(name, Double, nullable=False, server_default="0")


def _index_of_few(name: str, *columns: str) -> Index:
    """Return an index of those documents alone whose column `name` is not null."""
    has_one = sa.text(f"{name} IS NOT NULL")
    return Index(f"ix_documents_{name}", *columns, sqlite_where=has_one, postgresql_where=has_one)


def _owner(name: str, table: str, index: bool = True) -> Column[int]:
    return Column(name, _Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, index=index)


jobs = _table(
    "jobs",
    Column("kind", Text, nullable=False, server_default="folder"),
    Column("state", Text, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("second_model", Text),  # set only while the job is in its second pass
    Column("sentences", Integer, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("options", JSON),  # the rest of the task
    Column("error", Text),
    _count("priority"),
    Column("not_before", Instant),
    Column("use_cache", Boolean, nullable=False),
    Column("may_download", Boolean, nullable=False, server_default=sa.true()),  # its model; false over HTTP
    Column("compared_with", _Id),  # the job of the night before, which may since be deleted
    _count("open_chats"),  # of a chat job, as of `touched_at`
    Column("touched_at", Instant, nullable=False),
    Column("submitted_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("last_shift_at", Instant),
    Column("finished_at", Instant),
)

texts = _keyed_table(
    "texts",
    Column("digest", Text, primary_key=True),
    Column("content", Text, nullable=False),  # empty for a scan, until its pages are read
)

pages = _keyed_table(
    "pages",
    Column("text_digest", Text, ForeignKey("texts.digest", ondelete="CASCADE"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("content", Text),
    Column("picture", LargeBinary),  # until OCR has given it a content
)

scan_notes = _keyed_table(
    "scan_notes",
    Column("text_digest", Text, ForeignKey("texts.digest", ondelete="CASCADE"), primary_key=True),
    Column("note", Text, nullable=False),  # may be empty
    _json("page_starts"),
)

documents = _table(
    "documents",
    _owner("job_id", "jobs", index=False),
    Column("path", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("member", Text, nullable=False, server_default=""),  # its path inside an archive or a mail
    Column("file_rows", BigInteger, nullable=False, server_default="1"),  # of its file, as known when it was read
    Column("signature", Text),
    Column("note", Text),
    Column("reading_doubt", Text),  # the part of `note` that marks the row for review
    _json("dropped_corrections"),  # the names of the answers that a person had corrected in the file's earlier text
    Column("state", Text, nullable=False),
    Column("text_digest", Text, ForeignKey("texts.digest")),
    _count("text_bytes"),
    # These are not kept with the text, as a text file may have the words of a PDF. A scan's are in `scan_notes`.
    _json("page_starts"),
    _json("cells"),  # of a table's row, by heading
    Column("mail_from", Text),
    Column("mail_to", Text),
    Column("mail_date", Instant),
    Column("mail_subject", Text),
    Column("change", Text),  # since the night before
    _json("by_person"),  # the names of the answers that a person gave
    _json("model_answers"),  # by column, where a person or learning has replaced them
    _json("leaning"),  # how what its job has learned adjusts its scores
    Column("label", Text),
    Column("confidence", Double),
    _json("scores"),
    _json("labels"),
    Column("label_doubt", Text),
    Column("vector", Text),  # the text's embedding, if it was labelled
    Column("summary", Text),
    _json("part_summaries"),
    _json("summary_sentences"),
    Column("summary_doubt", Text),
    _json("fields"),
    _json("fields_doubt"),  # the reason for each doubtful field, by its name
    Column("reply", Text),
    _json("response"),  # the whole response, in OpenAI's form
    Column("reply_doubt", Text),
    Column("read_tokens", BigInteger),
    Column("read_share", Double),
    Column("shortcut", Text),  # null for a full read
    Column("second_opinion", Text),  # where it stands; null for a row that needs none
    Column("second_error", Text),
    # These three are set once a second opinion is given. The keys below stay those of the first answers.
    Column("second_model", Text),
    Column("second_key", Text),
    _json("first_answers"),
    Column("summary_key", Text, index=True),
    Column("label_key", Text, index=True),
    Column("fields_key", Text, index=True),
    Column("reply_key", Text),  # no index, as a reply is never reused
    Column("summary_reused", Boolean, nullable=False),
    Column("label_reused", Boolean, nullable=False),
    Column("fields_reused", Boolean, nullable=False, server_default=sa.false()),
    Column("reply_reused", Boolean, nullable=False, server_default=sa.false()),
    Column("reused", Boolean, nullable=False),
    Column("error", Text),
    Column("finished_at", Instant),
    # What a search sees of the row. `with_searched` fills these in.
    *(Column(f"{name}_searched", Text) for name in ("path", "label", "summary", "fields", "reply")),
    Index("ix_documents_job_id_state", "job_id", "state", "reused"),
    Index("ix_documents_text_digest_job_id", "text_digest", "job_id"),
    # This is a hash index, as PostgreSQL's B-tree refuses the longest paths.
    Index("ix_documents_file", "file", postgresql_using="hash"),
    Index("ix_documents_job_id_id", "job_id", "id"),
    _index_of_few("dropped_corrections", "text_digest"),
    _index_of_few("second_opinion", "job_id", "second_opinion"),
    _index_of_few("second_key", "second_key"),
)

# The files that `--new-only` gave no row, each by the earlier row that stands for it.
left_out = _table(
    "left_out",
    _owner("job_id", "jobs"),
    _owner("document_id", "documents"),
    Column("path", Text, nullable=False),
    Column("change", Text, nullable=False),
    Column("missing_since", Instant),  # set while the file's folder or table is empty
)

gone = _table("gone", _owner("job_id", "jobs"), Column("path", Text, nullable=False))

# An answer that a person gave. It has no foreign key, as it outlives the text.
corrections = _table(
    "corrections",
    Column("text_digest", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    _json("asked"),
    Column("answer", JSON),
    Column("fingerprint", LargeBinary),  # this, the vector and the model's scores are for learning
    Column("vector", Text),
    _json("scores"),
    Column("corrected_at", Instant, nullable=False),
    Column("undone_at", Instant),  # An undone correction counts for nothing, and is kept so that it can be redone.
)

# The names that a corrected text had in jobs that are deleted.
corrected_files = _table(
    "corrected_files",
    Column("text_digest", Text, nullable=False, index=True),
    Column("file", Text, nullable=False),
    Column("member", Text, nullable=False),
)

steps = _table(
    "steps",
    _owner("job_id", "jobs", index=False),
    _owner("document_id", "documents"),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("weight", BigInteger, nullable=False),
    _count("rank"),
    _count("attempt"),
    Column("alone", Boolean, nullable=False),
    Column("is_second", Boolean, nullable=False, server_default=sa.false()),  # it is part of a second opinion
    _count("crashes"),
    Index("ix_steps_claim", "job_id", "state", "alone", "rank", "document_id", "id"),
)

# What a `part` or `ocr` step works on, and what it found. Kept until the document has its answers.
parts = _keyed_table(
    "parts",
    _key("step_id", "steps"),
    _count("level"),
    _count("number"),
    _amount("share"),
    Column("content", Text),
    Column("answer", JSON),
)

# What a job has learned from corrections about its documents' vectors.
lessons = _keyed_table("lessons", _key("job_id", "jobs"), Column("lesson", JSON, nullable=False))

fast_jobs = _keyed_table(
    "fast_jobs",
    _key("job_id", "jobs"),
    Column("progress", JSON, nullable=False),
    Column("planner_shift_id", _Id),
    _count("crashes"),  # while planning
    Column("is_settled", Boolean, nullable=False),
)

# A guess is kept until its job is settled.
guesses = _keyed_table(
    "guesses",
    _key("document_id", "documents"),
    Column("label", Text, nullable=False),
    _amount("certainty"),
    Column("shortcut", Text, nullable=False),
    _count("drawn_rows"),
)

workers = _table(
    "workers",
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("cpus", JSON),  # those that it wants; `core_sets` are those that it holds
    Column("core_sets", JSON, nullable=False),
    Column("only_model", Text),
    Column("models", JSON),  # the folders of the downloaded models on its machine
    Column("only_job_id", _Id),
    Column("night_window", Text),
    Column("opens_at", Instant),
    Column("trouble", Text),
    Column("started_at", Instant, nullable=False),
    Column("heartbeat_at", Instant, nullable=False),
)

refusals = _keyed_table(
    "refusals",
    _key("job_id", "jobs"),
    _key("worker_id", "workers"),
    Column("reason", Text, nullable=False),
    Column("expires_at", Instant),
)

shifts = _table(
    "shifts",
    _owner("job_id", "jobs"),
    _owner("worker_id", "workers"),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("cores", Text, nullable=False),
    Column("second_model", Text),  # its job's, when it began
    Column("model_file", Text),
    Column("model_digest", Text),
    Column("directive", Text, nullable=False),
    Column("error", Text),
    Column("started_at", Instant, nullable=False),
    Column("heartbeat_at", Instant, nullable=False),
    Column("ended_at", Instant, index=True),
    _amount("reported_until"),
    _amount("work_done"),
    _amount("work_in_flight"),
    _amount("work_seconds"),
    _count("peak_memory_bytes"),
    _amount("overhead_joules"),
    *_energy_origin(),
)

attempts = _table(
    "attempts",
    _owner("step_id", "steps"),
    _owner("shift_id", "shifts", index=False),
    Column("number", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("error", Text),
    Column("started_at", Instant, nullable=False),
    Column("ended_at", Instant),
    _count("prompt_tokens"),
    _count("cached_tokens"),
    _count("output_tokens"),
    _amount("prefill_seconds"),
    _amount("decode_seconds"),
    _amount("ocr_seconds"),
    _amount("embedding_seconds"),
    Column("first_token_seconds", Double),
    Column("last_token_seconds", Double),
    _amount("energy_joules"),
    *_energy_origin(),
    Index("ix_attempts_shift_id_state", "shift_id", "state"),
)

# What chat has used of a shift. It has the shift's id but no foreign key, as it outlives the job whose shift it was.
chats = _keyed_table(
    "chats",
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("model", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    _count("answers"),
    _count("prompt_tokens"),
    _count("cached_tokens"),
    _count("output_tokens"),
    _amount("engine_seconds"),
    _amount("energy_joules"),
    *_energy_origin(),
)

# A file of the OpenAI API. An upload has chunks; a batch's output is written from its job's rows when it is asked for.
files = _table(
    "files",
    Column("filename", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("bytes", BigInteger),  # null while it is being stored or deleted, which hides it
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("job_finished_at", Instant),  # a retry changes the job's, and so ends this file
    Column("created_at", Instant, nullable=False),
    Column("touched_at", Instant, nullable=False),
)

file_chunks = _keyed_table(
    "file_chunks",
    _key("file_id", "files"),
    Column("number", BigInteger, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

batches = _table(
    "batches",
    Column("state", Text, nullable=False, index=True),
    Column("input_file", Text, nullable=False),  # as callers name it. It may since be deleted.
    Column("endpoint", Text, nullable=False),
    _json("metadata"),
    _count("priority"),
    _count("attempt"),  # at validating it
    _json("errors"),
    Column("model", Text),
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    _json("outcome"),  # its counts, usage and files, as of `job_finished_at`
    Column("job_finished_at", Instant),
    Column("created_at", Instant, nullable=False),
    Column("touched_at", Instant),
    Column("queued_at", Instant),
    Column("ended_at", Instant),
)

# Times in the next four tables, and shifts.reported_until, are Unix seconds on the host's own clock.
meters = _keyed_table(
    "meters",
    Column("host", Text, primary_key=True),
    _amount("read_until"),
    _amount("settled_until"),
    Column("idle_source", Text),
    Column("idle_watts", Double),
)

readings = _table(
    "readings",
    Column("host", Text, nullable=False),
    _amount("since"),
    _amount("until"),
    _amount("joules"),
    _amount("cpu_seconds"),
    Column("source", Text, nullable=False),
    Column("scope", Text, nullable=False, server_default="cpu"),
    Column("idle_watts", Double),
    Index("ix_readings_host_until", "host", "until"),
)

usage = _table(
    "usage",
    _owner("shift_id", "shifts"),
    Column("attempt_id", _Id),
    _amount("since"),
    _amount("until"),
    _amount("cpu_seconds"),
)

timeline = _table(
    "timeline",
    _owner("shift_id", "shifts"),
    _amount("since"),
    _amount("until"),
    _count("prompt_tokens"),
    _count("decoded_tokens"),
    _amount("prefill_seconds"),
    _amount("decode_seconds"),
    Column("temperature_celsius", Double),
    Column("clock_mhz", Double),
)

benches = _table(
    "benches",
    Column("host", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("finished_at", Instant, nullable=False),
    Column("result", JSON, nullable=False),
)

subscriptions = _table(
    "subscriptions",
    _owner("job_id", "jobs", index=False),
    Column("url", Text, nullable=False),
    _count("version"),  # guards each change
    Column("told_finished_at", Instant),
    Column("stuck_since", Instant),
    Column("told_stall", Text),
    # The job as of the last digest.
    Column("digest_at", Instant),
    _amount("digest_joules"),
    _amount("digest_machine_seconds"),
    Index("ix_subscriptions_job_id_url", "job_id", "url", unique=True),
)

# A message, until it is sent.
notices = _table(
    "notices",
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE")),  # null for a digest
    Column("url", Text, nullable=False),
    Column("tone", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    _count("tries"),
    Column("error", Text),
    Column("written_at", Instant, nullable=False),
    Column("due_at", Instant, nullable=False),
)
