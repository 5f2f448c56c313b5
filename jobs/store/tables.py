"""The tables. A change here needs a migration; a test checks that the two agree."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    true,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

_Id = BigInteger().with_variant(Integer, "sqlite")


class Instant(TypeDecorator[datetime]):
    """UTC in both databases. SQLite would hand back naive times."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _table(name: str, *parts: Any) -> Table:
    # Ids are never reused, so a stale message or claim cannot land on a newer row.
    return Table(name, metadata, Column("id", _Id, primary_key=True), *parts, sqlite_autoincrement=True)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _amount(name: str) -> Column[float]:
    return Column(name, Double, nullable=False, server_default="0")


def _owner(name: str, table: str, index: bool = True) -> Column[int]:
    return Column(name, _Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, index=index)


jobs = _table(
    "jobs",
    Column("state", Text, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("sentences", Integer, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("options", JSON),  # the rest of the task
    Column("error", Text),
    _count("priority"),
    Column("not_before", Instant),
    Column("use_cache", Boolean, nullable=False),
    Column("may_download", Boolean, nullable=False, server_default=true()),  # its model; false for a caller over HTTP
    Column("is_sample", Boolean, nullable=False, server_default=false()),  # for `try` or `eval`
    Column("compared_with", _Id),  # the job of the night before, which may since be deleted
    _count("open_chats"),  # of a model's row for chat, as of `touched_at`
    Column("touched_at", Instant, nullable=False),
    Column("submitted_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("last_shift_at", Instant),
    Column("finished_at", Instant),
)

texts = Table(
    "texts",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", Text, nullable=False),  # empty for a scan, until its pages are read
)

pages = Table(
    "pages",
    metadata,
    Column("text_digest", Text, ForeignKey("texts.digest", ondelete="CASCADE"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("content", Text),
    Column("picture", LargeBinary),  # until OCR has given it a content
)

scan_notes = Table(
    "scan_notes",
    metadata,
    Column("text_digest", Text, ForeignKey("texts.digest", ondelete="CASCADE"), primary_key=True),
    Column("note", Text, nullable=False),  # may be empty
    Column("page_starts", JSON(none_as_null=True)),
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
    Column("state", Text, nullable=False),
    Column("text_digest", Text, ForeignKey("texts.digest")),
    _count("text_bytes"),
    # Not the text's own, as a text file may have the words of a PDF. A scan's are in `scan_notes`.
    Column("page_starts", JSON(none_as_null=True)),
    Column("cells", JSON(none_as_null=True)),  # of a table's row, by heading
    Column("change", Text),  # since the night before
    Column("by_person", JSON(none_as_null=True)),  # the names of those answers
    Column("model_answers", JSON(none_as_null=True)),  # by column, where a person or `--learn` has replaced them
    Column("leaning", JSON(none_as_null=True)),  # what `--learn` makes of the text
    Column("label", Text),
    Column("confidence", Double),
    Column("scores", JSON(none_as_null=True)),
    Column("labels", JSON(none_as_null=True)),
    Column("label_doubt", Text),
    Column("summary", Text),
    Column("part_summaries", JSON(none_as_null=True)),
    Column("summary_sentences", JSON(none_as_null=True)),
    Column("summary_doubt", Text),
    Column("fields", JSON(none_as_null=True)),
    Column("fields_doubt", Text),
    Column("reply", Text),
    Column("response", JSON(none_as_null=True)),  # the whole of it, in OpenAI's form
    Column("reply_doubt", Text),
    Column("read_tokens", BigInteger),
    Column("read_share", Double),
    Column("shortcut", Text),  # null for a full read
    Column("summary_key", Text, index=True),
    Column("label_key", Text, index=True),
    Column("fields_key", Text, index=True),
    Column("reply_key", Text),  # no index, as a reply is never reused
    Column("summary_reused", Boolean, nullable=False),
    Column("label_reused", Boolean, nullable=False),
    Column("fields_reused", Boolean, nullable=False, server_default=false()),
    Column("reply_reused", Boolean, nullable=False, server_default=false()),
    Column("reused", Boolean, nullable=False),
    Column("error", Text),
    Column("finished_at", Instant),
    Index("ix_documents_job_id_state", "job_id", "state", "reused"),
    Index("ix_documents_text_digest_job_id", "text_digest", "job_id"),
    # A hash, as PostgreSQL's B-tree refuses the longest paths.
    Index("ix_documents_file", "file", postgresql_using="hash"),
    Index("ix_documents_job_id_id", "job_id", "id"),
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

# One answer of a person's. No foreign key, as it outlives the text.
corrections = _table(
    "corrections",
    Column("text_digest", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("asked", JSON(none_as_null=True)),
    Column("answer", JSON),
    Column("fingerprint", LargeBinary),  # this and the model's scores are for `--learn`
    Column("scores", JSON(none_as_null=True)),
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
    _count("crashes"),
    Index("ix_steps_claim", "job_id", "state", "alone", "rank", "document_id", "id"),
)

# What a `part` or `ocr` step works on, and what it found. Kept until the document has its answers.
parts = Table(
    "parts",
    metadata,
    Column("step_id", _Id, ForeignKey("steps.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    _count("level"),
    _count("number"),
    _amount("share"),
    Column("content", Text),
    Column("answer", JSON),
)

fast_jobs = Table(
    "fast_jobs",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("progress", JSON, nullable=False),
    Column("planner_shift_id", _Id),
    _count("crashes"),  # while planning
    Column("is_settled", Boolean, nullable=False),
)

# The next two are kept until their job is settled.
skims = Table(
    "skims",
    metadata,
    Column("step_id", _Id, ForeignKey("steps.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    _count("most_tokens"),
    Column("scores", JSON(none_as_null=True)),
    Column("read_tokens", BigInteger),
    Column("read_share", Double),
)

guesses = Table(
    "guesses",
    metadata,
    Column("document_id", _Id, ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("label", Text, nullable=False),
    _amount("certainty"),
    Column("shortcut", Text, nullable=False),
    _count("skim_tokens"),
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

refusals = Table(
    "refusals",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("worker_id", _Id, ForeignKey("workers.id", ondelete="CASCADE"), primary_key=True),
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
    Column("energy_source", Text),
    Column("energy_scope", Text),
    Column("above_idle_joules", Double),  # null where the idle power was not known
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
    Column("first_token_seconds", Double),
    Column("last_token_seconds", Double),
    _amount("energy_joules"),
    Column("energy_source", Text),
    Column("energy_scope", Text),
    Column("above_idle_joules", Double),  # null where the idle power was not known
    Index("ix_attempts_shift_id_state", "shift_id", "state"),
)

# What chat has used of a shift. It has the shift's id but no foreign key, as it outlives the job whose shift it was.
chats = Table(
    "chats",
    metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("model", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    _count("answers"),
    _count("prompt_tokens"),
    _count("cached_tokens"),
    _count("output_tokens"),
    _amount("engine_seconds"),
    _amount("energy_joules"),
    Column("energy_source", Text),
    Column("energy_scope", Text),
    Column("above_idle_joules", Double),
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

file_chunks = Table(
    "file_chunks",
    metadata,
    Column("file_id", _Id, ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

batches = _table(
    "batches",
    Column("state", Text, nullable=False, index=True),
    Column("input_file", Text, nullable=False),  # as callers name it. It may since be deleted.
    Column("endpoint", Text, nullable=False),
    Column("metadata", JSON(none_as_null=True)),
    _count("priority"),
    _count("attempt"),  # at validating it
    Column("errors", JSON(none_as_null=True)),
    Column("model", Text),
    Column("job_id", _Id, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("outcome", JSON(none_as_null=True)),  # its counts, usage and files, as of `job_finished_at`
    Column("job_finished_at", Instant),
    Column("created_at", Instant, nullable=False),
    Column("touched_at", Instant),
    Column("queued_at", Instant),
    Column("ended_at", Instant),
)

# Times in the next four tables, and shifts.reported_until, are Unix seconds on the host's own clock.
meters = Table(
    "meters",
    metadata,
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
