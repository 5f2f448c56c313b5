"""The kind of each job, and what earlier releases stored in the form that today's code reads."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


_jobs = sa.table(
    "jobs",
    *map(sa.column, ("id", "state", "kind", "sentences")),
    sa.column("is_sample", sa.Boolean),
    sa.column("labels", sa.JSON),
    sa.column("options", sa.JSON),
)


def upgrade() -> None:
    _add_kinds()
    _write_implied_options()
    _fill_changes()
    _fill_bench_keys()
    _reread_parts_without_passages()
    _store_doubts_as_data()


def _add_kinds() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text(), server_default="folder", nullable=False))
    is_batch = _jobs.c.options["endpoint"].as_string() != ""
    kind = sa.case(
        (_jobs.c.state == "chat", "chat"), (_jobs.c.is_sample, "sample"), (is_batch, "batch"), else_="folder"
    )
    op.execute(sa.update(_jobs).values(kind=kind))
    _drop_column("jobs", "is_sample")


def _drop_column(table: str, column: str) -> None:
    # An older SQLite could only copy the table, and dropping the original would delete all rows that refer to it.
    dialect = op.get_bind().dialect
    if dialect.name != "sqlite" or (dialect.server_version_info or ()) >= (3, 35):
        op.drop_column(table, column)


def _write_implied_options() -> None:
    """Store the values that a missing or empty option used to stand for."""
    connection = op.get_bind()
    for job in connection.execute(sa.select(*_jobs.c["id", "sentences", "labels", "options"])).all():
        options = dict(job.options or {})
        if job.sentences and not options.get("summary_style"):
            options["summary_style"] = "written"
        has_default_threshold = options.pop("doubt_below", 0) or not job.labels
        options["min_confidence"] = None if has_default_threshold else options.get("min_confidence", 0.0)
        connection.execute(sa.update(_jobs).where(_jobs.c.id == job.id).values(options=options))


def _fill_changes() -> None:
    """Call new the files that were read before nights were compared."""
    documents = sa.table("documents", sa.column("job_id"), sa.column("change"))
    of_files = documents.c.job_id.in_(sa.select(_jobs.c.id).where(_jobs.c.kind != "batch"))
    op.execute(sa.update(documents).where(documents.c.change.is_(None), of_files).values(change="new"))


def _fill_bench_keys() -> None:
    benches = sa.table("benches", sa.column("id"), sa.column("result", sa.JSON))
    connection = op.get_bind()
    for bench in connection.execute(sa.select(benches)).all():
        result = {"kernels": None, "counters": None} | bench.result
        connection.execute(sa.update(benches).where(benches.c.id == bench.id).values(result=result))


def _reread_parts_without_passages() -> None:
    """Drop the summaries of parts that kept no evidence. The step that combines them then reads the text again."""
    parts = sa.table("parts", sa.column("step_id"), sa.column("answer", sa.JSON))
    connection = op.get_bind()
    for part in connection.execute(sa.select(parts)).all():
        if part.answer and "passages" not in part.answer:
            answer = part.answer | {"summary": None}
            connection.execute(sa.update(parts).where(parts.c.step_id == part.step_id).values(answer=answer))


def _store_doubts_as_data() -> None:
    """Turn the sentences about doubtful fields into reasons by name, and make room for dropped corrections."""
    op.alter_column("documents", "fields_doubt", new_column_name="fields_doubt_text")
    op.add_column("documents", sa.Column("fields_doubt", sa.JSON()))
    op.add_column("documents", sa.Column("dropped_corrections", sa.JSON()))
    has_dropped = sa.text("dropped_corrections IS NOT NULL")
    index = "ix_documents_dropped_corrections"
    op.create_index(index, "documents", ["text_digest"], sqlite_where=has_dropped, postgresql_where=has_dropped)
    as_json = (sa.column(name, sa.JSON(none_as_null=True)) for name in ("fields", "fields_doubt", "model_answers"))
    documents = sa.table("documents", sa.column("id"), sa.column("fields_doubt_text"), *as_json)
    overruled_doubt = documents.c.model_answers["fields_doubt"].as_string()
    doubtful = sa.select(documents).where(documents.c.fields_doubt_text.is_not(None) | overruled_doubt.is_not(None))
    connection = op.get_bind()
    last_id = 0
    while rows := connection.execute(doubtful.where(documents.c.id > last_id).order_by("id").limit(500)).all():
        for row in rows:
            values = {"fields_doubt": _doubts_by_name(row.fields_doubt_text, row.fields), "fields_doubt_text": None}
            if "fields_doubt" in (row.model_answers or {}):
                doubts = _doubts_by_name(row.model_answers["fields_doubt"], row.fields)
                values["model_answers"] = row.model_answers | {"fields_doubt": doubts}
            connection.execute(sa.update(documents).where(documents.c.id == row.id).values(values))
        last_id = rows[-1].id
    _drop_column("documents", "fields_doubt_text")


def _doubts_by_name(sentences: str | None, fields: dict[str, object] | None) -> dict[str, str] | None:
    names = "|".join(map(re.escape, sorted(fields or (), key=len, reverse=True)))
    return dict(re.findall(rf"The field ({names}) (.*?)\.(?= The field |$)", sentences or "")) or None
