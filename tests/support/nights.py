"""A night's record of any size, written straight into a real database, for the pages to show."""

import hashlib
import math
import random
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import insert

from jobs.store.database import insert_missing, insert_rows
from jobs.store.search.answers import with_searched
from jobs.store.tables import attempts, documents, jobs, readings, shifts, steps, texts, timeline, workers
from jobs.task.label import Label
from tests.support.records import new_task

LABELS = ("lease", "loan", "employment", "계약", "other")
_ENGLISH = "tenant landlord rent deposit notice interest salary clause term renewal premises payment schedule".split()  # noqa: SIM905
_KOREAN = "임대인은 임차인에게 보증금을 계약서에 따라 매월 지급한다 해지 통보를 기간".split()  # noqa: SIM905
_HOURS = 8
SCRIPT = "</script><script>alert(1)</script><!--<script>"
PICTURE = "\"'><img src=//outside.invalid/x onerror=alert(2)>{{7*7}}"
LEASE = f"😀😀 임대차 {SCRIPT}{PICTURE}\n\nThe rent is 1.234,50 € a month. A deposit of 900 € is due on 3 March 2027."
_FIELDS = {"total": "money", "due": "date", "signed": "yes-no"}
INBOX_TASK = new_task(
    2,
    LABELS,
    summary_style="quoted",
    min_confidence=None,
    fields=[{"name": name, "type": kind, "description": ""} for name, kind in _FIELDS.items()],
)


def paper(path, confidence, text=None, **columns):
    """A row for `INBOX_TASK`, whose summary and total are marked in its text."""
    text, quote = text or f"{LEASE} It is {path}.", "The rent is 1.234,50 € a month."
    total = {"value": 1234.5, "currency": "EUR", **span(text, "1.234,50 €"), "confidence": 0.9}
    signed = {"value": True, "text": None, "start": None, "end": None, "confidence": 0.9}
    scores = dict.fromkeys(LABELS, -9.0) | {"lease": math.log(0.6), "loan": math.log(0.4)}
    row = {"path": path, "text": text, "label": "lease", "confidence": confidence, "scores": scores}
    row |= {"summary": quote, "summary_sentences": [{"text": quote, "quoted": True, "evidence": [span(text, quote)]}]}
    row |= {"fields": {"total": total, "due": None, "signed": signed}, "page_starts": [0, text.index(quote)]}
    return row | columns


def made_up_rows(count):
    """Summaries of about 300 bytes, a fifth of them Korean. One row in 100 failed, and one in 40 is doubtful."""
    chance = random.Random(1)
    for number in range(count):
        path = f"{2015 + number * 10 // count}/box {number // 500}/paper-{number:06}.pdf"
        if number % 100 == 99:
            yield {"path": path, "state": "failed", "error": "It is a scan or a picture. Use --ocr to read it."}
            continue
        words = chance.choices(_KOREAN, k=28) if number % 5 == 0 else chance.choices(_ENGLISH, k=38)
        row = {"path": path, "summary": f"{' '.join(words).capitalize()} no{number}."}
        row |= {"label": chance.choices(LABELS, (9, 5, 4, 2, 1))[0], "confidence": chance.uniform(0.4, 1)}
        yield row | ({"label_doubt": "It may fit none of the labels."} if number % 40 == 7 else {})


def span(text, words):
    return {"text": words, "start": text.index(words), "end": text.index(words) + len(words)}


def store_night(database, rows, task=None, source="/srv/contracts", state="finished"):
    """`rows` are columns of `documents`, and perhaps a `text`. Each success took 500 tokens in, 60 out, and 80 J."""
    task, ended = task or new_task(2, LABELS), datetime.now(UTC).replace(microsecond=0)
    began = ended - timedelta(hours=_HOURS)
    blank = dict.fromkeys(("label", "confidence", "labels", "label_doubt", "summary", "error"))
    blank |= dict.fromkeys(
        ("summary_sentences", "fields", "fields_doubt", "page_starts", "scores", "change", "text_digest")
    )
    blank |= {"state": "succeeded", "summary_reused": False, "label_reused": False, "reused": False}
    with database.write() as connection:
        add = partial(insert_rows, connection)
        job = {"state": state, "source": source, "model": "granite-1b", "use_cache": True} | task.columns()
        job |= dict.fromkeys(("touched_at", "submitted_at", "started_at"), began)
        (job_id,) = add(jobs, [job | {"finished_at": ended if state == "finished" else None}])
        process = {"host": f"mill-{job_id}", "pid": 1, "started_at": began, "heartbeat_at": ended}
        (worker_id,) = add(workers, [process | {"state": "stopped", "core_sets": []}])
        origin = {"energy_source": "estimate", "energy_scope": "cpu"}
        shift = {"job_id": job_id, "worker_id": worker_id, "cores": "0-7", "directive": "work", "ended_at": ended}
        shift |= {"model_file": "granite.gguf", "work_done": 1e8, "work_seconds": 3600 * _HOURS}
        (shift_id,) = add(shifts, [process | shift | origin])
        rows = [blank | {"job_id": job_id, "file": f"{source}/{row['path']}"} | row for row in rows]
        for row in rows:
            if row["label"] and not row["scores"]:
                row["scores"] = dict.fromkeys(task.question(Label).labels, -1.2345678)
            if text := row.pop("text", None):
                row["text_digest"] = hashlib.sha256(text.encode()).hexdigest()
                connection.execute(insert_missing(connection, texts), {"digest": row["text_digest"], "content": text})
        stepped = [
            {
                "job_id": job_id,
                "document_id": id_,
                "kind": "read",
                "state": row["state"],
                "weight": 3000,
                "alone": False,
            }
            for id_, row in zip(add(documents, list(map(with_searched, rows))), rows, strict=True)
            if row["state"] in ("succeeded", "queued")
        ]
        attempt = {"shift_id": shift_id, "number": 1, "state": "recorded", "started_at": began, "ended_at": ended}
        attempt |= {"prompt_tokens": 500, "output_tokens": 60, "prefill_seconds": 2, "decode_seconds": 1}
        attempt |= {"energy_joules": 80, "first_token_seconds": 2, "last_token_seconds": 9} | origin
        pairs = zip(add(steps, stepped), stepped, strict=True)
        connection.execute(
            insert(attempts), [attempt | {"step_id": id_} for id_, one in pairs if one["state"] != "queued"]
        )
        _store_timeline(connection, shift_id, process["host"], began.timestamp())
    return job_id


def _store_timeline(connection, shift_id, host, began):
    chance = random.Random(2)
    minutes = [{"since": began + 60 * n, "until": began + 60 * (n + 1)} for n in range(60 * _HOURS)]
    work = {"shift_id": shift_id, "decoded_tokens": 5000, "prefill_seconds": 40, "decode_seconds": 20}
    connection.execute(
        insert(timeline), [one | work | {"prompt_tokens": chance.randrange(30_000, 60_000)} for one in minutes]
    )
    seconds = [{"since": began + 3 * n, "until": began + 3 * (n + 1)} for n in range(1200 * _HOURS)]
    meter = {"host": host, "source": "estimate"}
    connection.execute(insert(readings), [one | meter | {"joules": chance.uniform(150, 200)} for one in seconds])
