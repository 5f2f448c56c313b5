"""Stock llama-server beside Nightmill: it is asked what a finished job was asked, about the same texts.

The jobs are those of the configured home, such as `nightmill eval` leaves. Labels and fields are scored as `eval`
scores them. Summaries are printed in pairs, for a reader to judge.
"""

import argparse
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from benchmarks import peers, product
from jobs.actions.field_scores import Verdict, judge
from jobs.actions.references import References, read_references
from jobs.settings import load_settings
from jobs.store.queries import find_job, job_row
from jobs.store.schema import open_database
from jobs.task import Task
from jobs.task.field_lists import DATE, MONEY, Field
from jobs.task.fields import Answer, Fields
from jobs.task.label import Label
from worker.spans.amounts import find_money, find_numbers
from worker.spans.dates import find_dates

Rows = Sequence[Row[Any]]


def compare_labels(server: peers.Peer, question: Label, rows: Rows) -> None:
    answers = server.answer_all([row.content for row in rows], question.labels, descriptions=question.descriptions)
    truths = [product.right_label(row, question.labels) for row in rows]
    sides = [row.label for row in rows], [answer.label for answer in answers]
    _print_counts("label", *([label == truth for label, truth in zip(side, truths, strict=True)] for side in sides))


def compare_fields(server: peers.Peer, question: Fields, rows: Rows, references: References) -> None:
    replies = server.extract_all([row.content for row in rows], question.fields)
    for field in question.fields:
        name = field["name"]
        sides = [row.fields[name] for row in rows], [_as_answer(field, reply.get(name)) for reply in replies]
        truths = [references[row.path].get(name) for row in rows]
        _print_counts(
            name, *([judge(field, *pair) is Verdict.RIGHT for pair in zip(truths, side, strict=True)] for side in sides)
        )


def _as_answer(field: Field, written: str | list[str] | None) -> Answer:
    """Read the server's dates and sums as Nightmill reads a document's, so that any way of writing them counts."""

    def value(text: str) -> dict[str, Any]:
        is_money = field["type"] == MONEY
        spans = find_dates(text, "") if field["type"] == DATE else is_money and (find_money(text) or find_numbers(text))
        return {"text": text, "value": spans[0].value if spans else text, "currency": spans and spans[0].currency}

    if isinstance(written, list):
        return [value(text) for text in written]
    return value(written) if written else None


def _print_counts(name: str, ours: list[bool], theirs: list[bool]) -> None:
    print(f"  {name}, right of {len(ours)}: Nightmill {sum(ours)}, llama-server {sum(theirs)}", flush=True)


def print_summaries(server: peers.Peer, sentences: int, rows: Rows) -> None:
    for row, summary in zip(rows, server.summarize_all([row.content for row in rows], sentences), strict=True):
        print(json.dumps({"path": row.path, "text": row.content, "nightmill": row.summary, "llama-server": summary}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="ids, or `last`")
    parser.add_argument("--server", type=Path, required=True, help="the llama-server program")
    parser.add_argument("--references", type=Path, help="the right fields, as for `nightmill eval`")
    options = parser.parse_args()
    with closing(open_database(load_settings())) as database, database.read() as connection:
        jobs = [job_row(connection, find_job(connection, job)) for job in options.jobs]
        answered = [product.answered_documents(connection, job.id) for job in jobs]
    for job, rows in zip(jobs, answered, strict=True):
        task = Task.of_job(job)
        print(Path(job.source).name)
        with peers.server(options.server, product.model_file(job.model), product.cpus()) as server:
            if labels := task.question(Label):
                compare_labels(server, labels, rows)
            if (fields := task.question(Fields)) and options.references:
                compare_fields(server, fields, rows, read_references(options.references))
            if job.sentences:
                print_summaries(server, job.sentences, rows)


if __name__ == "__main__":
    main()
