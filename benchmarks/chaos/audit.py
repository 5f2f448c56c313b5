"""The checks, after the last fault."""

import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from benchmarks.chaos import batches, ledger
from benchmarks.chaos.faults import Chaos
from benchmarks.chaos.stock import PAGES, SECOND_MODEL
from jobs.store import removal

_ENERGY_TOLERANCE = 0.01  # the use of a shift that begins during an outage may come after its reading is settled


def audit(night: Chaos, patience_seconds: float) -> bool:
    site, stock = night.site, night.stock
    last_night = stock.submit(stock.nights)
    night.server.wait(patience_seconds)
    with suppress(subprocess.TimeoutExpired):  # what is left then is stuck
        site.start("status", "--watch", "--json").wait(timeout=patience_seconds)
    removal.sweep(site.database, dead_seconds=0)  # as a worker would, five minutes after a submit was killed
    jobs = {job["id"]: job for job in site.json("status")}
    faults: Counter[str] = Counter(lost=0, doubled=0, stuck=0)
    kinds: Counter[str] = Counter()
    failed, joules = 0, 0.0
    rows_of = {job_id: site.rows(job_id) for job_id in jobs}
    faults["lost"] += sum(len(folder.names) for job_id, folder in stock.kept.items() if job_id not in jobs)
    for job_id, job in jobs.items():  # a submit that was killed has left a whole job, or none
        folder, rows, stats = stock.folder_of(job["source"]), rows_of[job_id], site.json("stats", job_id)
        kinds[folder.kind] += len(rows)
        faults["lost"] += len(folder.names - set(rows)) + sum(_lacks_answers(folder.kind, row) for row in rows.values())
        faults["stuck"] += sum(row["state"] in ("queued", "running") for row in rows.values())
        faults["jobs that never ended"] += not job["finished_at"]
        in_rows = sum(row["energy_joules"] for row in rows.values()) + stats["overhead_joules"]
        faults["jobs whose rows do not add up"] += abs(stats["energy_joules"] - in_rows) > 1e-6 * in_rows
        failed += job["documents"]["failed"]
        joules += stats["energy_joules"]
    scans = site.sql("SELECT content FROM texts WHERE content LIKE 'Scan %'")
    faults["lost"] += sum(text.count(page) == 0 for (text,) in scans for page in PAGES)
    faults["doubled"] += sum(text.count(page) > 1 for (text,) in scans for page in PAGES)
    faults["doubled"] += site.count(
        "(SELECT step_id FROM attempts WHERE state = 'recorded' GROUP BY step_id HAVING count(*) > 1) AS twice"
    )
    for fault, what in _findings(night, jobs, rows_of, last_night):
        faults[fault] += 1
        print(f"{fault}: {what}")
    faults["left by deletes"] += len(stock.deleted & set(jobs)) + site.count("jobs") - len(jobs)
    faults["left by deletes"] += site.count(
        "texts WHERE NOT EXISTS (SELECT 1 FROM documents WHERE text_digest = digest)"
    )
    faults["overlapping readings"] += ledger.overlapping_readings(site)
    due = ledger.joules_due(site)
    faults["energy is off"] += abs(joules - due) > _ENERGY_TOLERANCE * due
    print(f"{kinds.total()} documents in {len(jobs)} jobs: {dict(kinds)}; {len(stock.deleted)} jobs deleted")
    print("Corrections:", dict(night.corrections.counts))
    print("Syncs:", dict(night.syncs))
    print("Batches over HTTP:", len(night.server.batches))
    opinions = Counter(row["second_opinion"] for rows in rows_of.values() for row in rows.values())
    print("Second opinions:", {state: count for state, count in opinions.items() if state})
    print("Attempts:", dict(site.sql("SELECT state, count(*) FROM attempts GROUP BY state")))
    # Three random kills can land on one document that runs alone, which looks the same as its own crash.
    print(f"{failed} failed after three crashes")
    print(f"{joules:,.0f} J charged, and {due:,.0f} J due: {joules / due:.4f}")
    print(dict(faults))
    return not any(faults.values())


def _findings(
    night: Chaos, jobs: dict[int, Any], rows_of: dict[int, dict[str, Any]], last_night: int
) -> Iterator[tuple[str, object]]:
    """Yield each fault of the batches, second opinions, nights, syncs and corrections, with what it befell."""
    folders = {job_id: night.stock.folder_of(job["source"]) for job_id, job in jobs.items()}
    for folder, count in Counter(folders.values()).items():
        if count > 1 and folder.kind != "nights":
            yield "doubled", f"job of {folder.path.name}"
    for job_id, folder in folders.items():
        if folder.kind == "batch" and jobs[job_id]["finished_at"]:
            yield from batches.audit_command(night.site, job_id, folder)
        for row in rows_of[job_id].values() if folder.kind == "second" else ():
            if fault := _fault_of_opinion(row):
                yield fault, f"second opinion of {row['path']} in job {job_id}"
    twice = "SELECT document_id FROM steps WHERE is_second AND kind = 'read' GROUP BY document_id HAVING count(*) > 1"
    yield from (("doubled", f"second opinion of document {id_}") for (id_,) in night.site.sql(twice))
    yield from night.server.audit()
    paths = [path for job_id, folder in folders.items() if folder.kind == "nights" for path in rows_of[job_id]]
    yield from night.stock.inbox.audit(last_night, paths)
    yield from night.corrections.audit(rows_of)
    yield from (("tracebacks", text) for text in night.commands.tracebacks)


def _fault_of_opinion(row: dict[str, Any]) -> str | None:
    """Every label is doubtful, so each answered row is due a second opinion unless a person has settled it."""
    if row["second_opinion"] == "given":
        if row["model_file"] != SECOND_MODEL or not row["first_answers"]:
            return "lost"
        return "doubled" if row["first_answers"]["confidence"] == row["confidence"] else None
    if row["second_opinion"] == "waiting":
        return "stuck"
    has_crashed = row["second_opinion"] == "failed" and "Gave up after" in (row["review"] or "")
    return None if row["state"] != "succeeded" or has_crashed or "label" in (row["by_person"] or ()) else "lost"


def _lacks_answers(kind: str, row: dict[str, Any]) -> bool:
    if row["state"] != "succeeded":
        return row["state"] not in ("queued", "running") and "Gave up after" not in (row["error"] or "")
    if kind == "batch":
        return not row["response"]
    if kind == "fields":
        return set(row["fields"] or ()) != {"total", "due"}
    return not row["label"] or (kind not in ("fast", "nights") and not (row["summary"] and row["read_share"] == 1))
