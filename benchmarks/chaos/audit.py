"""The checks, after the last fault."""

import subprocess
from collections import Counter
from contextlib import suppress
from typing import Any

from benchmarks.chaos import ledger
from benchmarks.chaos.stock import PAGES, Stock
from jobs.store import removal
from tests.support.site import Site

_ENERGY_TOLERANCE = 0.01  # the use of a shift that begins during an outage may come after its reading is settled


def audit(site: Site, stock: Stock, patience_seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):  # what is left then is stuck
        site.start("status", "--watch", "--json").wait(timeout=patience_seconds)
    removal.sweep(site.database, dead_seconds=0)  # as a worker would, five minutes after a submit was killed
    jobs = {job["id"]: job for job in site.json("status")}
    faults: Counter[str] = Counter(lost=0, doubled=0, stuck=0)
    kinds: Counter[str] = Counter()
    failed, joules = 0, 0.0
    faults["lost"] += sum(len(folder.names) for job_id, folder in stock.kept.items() if job_id not in jobs)
    for job_id, job in jobs.items():  # a submit that was killed has left a whole job, or none
        folder, rows, stats = stock.folders[job["source"]], site.rows(job_id), site.json("stats", job_id)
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
    faults["left by deletes"] += len(stock.deleted & set(jobs)) + site.count("jobs") - len(jobs)
    faults["left by deletes"] += site.count(
        "texts WHERE NOT EXISTS (SELECT 1 FROM documents WHERE text_digest = digest)"
    )
    faults["overlapping readings"] += ledger.overlapping_readings(site)
    due = ledger.joules_due(site)
    faults["energy is off"] += abs(joules - due) > _ENERGY_TOLERANCE * due
    print(f"{kinds.total()} documents in {len(jobs)} jobs: {dict(kinds)}; {len(stock.deleted)} jobs deleted")
    print("Attempts:", dict(site.sql("SELECT state, count(*) FROM attempts GROUP BY state")))
    # Three random kills can land on one document that runs alone, which looks the same as its own crash.
    print(f"{failed} failed after three crashes")
    print(f"{joules:,.0f} J charged, and {due:,.0f} J due: {joules / due:.4f}")
    print(dict(faults))
    return not any(faults.values())


def _lacks_answers(kind: str, row: dict[str, Any]) -> bool:
    if row["state"] != "succeeded":
        return row["state"] not in ("queued", "running") and "Gave up after" not in (row["error"] or "")
    if kind == "fields":
        return set(row["fields"] or ()) != {"total", "due"}
    return not row["label"] or (kind != "fast" and not (row["summary"] and row["read_share"] == 1))
