"""Seconds that each feature takes through the command line, Python and HTTP, with inference left out.

Half of the documents are all different, and half are copies of four texts, as in a survey.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from unittest import mock

import httpx2 as httpx

import nightmill
from jobs.store import shifts
from jobs.store.step_types import Cost, Outcome
from tests.support import records, servers, tiny_models
from tests.support.site import Site
from tests.support.waiting import until
from worker.child.claims import Claims
from worker.child.heartbeat import Heartbeat
from worker.models.library import model_digest

_ANSWERS = {"label": "a", "confidence": 0.9, "scores": {"a": -0.1, "b": -2.4}, "summary": "A usual summary. " * 9}
_TASK = ("--labels", "a,b", "--summarize")
_Way = Callable[[], object] | None


def _texts(count: int) -> list[str]:
    return [f"Answer {n if n % 2 else n % 8}. The pump ran all night." for n in range(count)]


def _answer(site: Site, job_id: int) -> None:
    shift = records.new_shift(site.database, job_id)
    digest = model_digest(site.settings["model"], site.home, lambda *_: None)
    claims = Claims(site.database, shift, digest, Heartbeat(site.database, site.parsed_settings(), shift.id))
    while claim := claims.take(holding=True):
        claims.end(claim, Outcome(_ANSWERS, Cost(600, 600, 70, 4, 2)))
    shifts.end(site.database, shift.id)
    shifts.finish_jobs(site.database)


@contextmanager
def _client(site: Site) -> Iterator[httpx.Client]:
    server = site.start("serve", "--port", 0, "--edit", "--api", "--token", "t" * 32)
    url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", server.output.read_text()), "the server to start")[0]
    headers = {"Authorization": f"Bearer {'t' * 32}"}
    checks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(base_url=url, headers=headers, timeout=600, event_hooks=checks, trust_env=False) as client:
        yield client


def _seconds(way: _Way) -> str:
    started = time.perf_counter()
    if way:
        way()
    return f"{time.perf_counter() - started:.2f}" if way else ""


def _features(site: Site, http: httpx.Client, texts: list[str]) -> Iterator[tuple[str, _Way, _Way, _Way]]:
    def command(*arguments: object) -> _Way:
        return partial(site, *arguments, input="")  # With an option, it starts a new interpreter, as a user does.

    def all_pages() -> None:
        for offset in range(0, len(texts), 1000):
            http.get("/api/jobs/1/results", params={"limit": 1000, "offset": offset})

    folder = site.folder({f"{n // 1000}/{n}.txt": text for n, text in enumerate(texts)})
    table = site.folder({"survey.csv": "\n".join(["text", *texts])}, "tables") / "survey.csv"
    yield "submit files", command("submit", folder, *_TASK), None, None
    yield "claim and record", None, partial(_answer, site, 1), None
    job, submit = nightmill.get_job(1), partial(nightmill.submit, labels=["a", "b"], summarize=True)
    yield "submit them again", command("submit", folder, *_TASK), partial(submit, folder), None
    yield (
        "with --new-only",
        command("submit", folder, "--new-only", *_TASK),
        partial(submit, folder, new_only=True),
        None,
    )
    form = {"options": json.dumps({"labels": ["a", "b"], "summarize": True, "rows": "text"})}
    upload = partial(http.post, "/api/jobs", data=form, files={"files": (table.name, table.read_bytes())})
    yield "submit as rows", command("submit", table, "--rows", "text", *_TASK), partial(submit, texts=texts), upload
    yield "status", command("status", 1), job.status, partial(http.get, "/api/jobs/1")
    yield "stats", command("stats", 1), job.stats, partial(http.get, "/api/jobs/1/stats")
    yield "results", command("results", 1), job.results, all_pages
    for ending in ("jsonl", "csv", "xlsx"):
        output = command("results", 1, "--output", f"results.{ending}")
        yield f"results as {ending}", output, partial(job.save, site.root / f"saved.{ending}"), None
    ids = {row["path"]: row["id"] for row in job.results()}
    for name, path in (("correct", "0/1.txt"), ("correct a repeated text", "0/0.txt")):
        post = partial(http.post, f"/api/jobs/1/results/{ids[path]}/correction", json={"label": "b"})
        yield name, command("correct", 1, path, "--label", "b"), partial(job.correct, path, label="a"), post
    yield "submit, and learn", command("submit", folder, *_TASK), partial(submit, folder), None
    yield "report", command("report", 1), None, partial(http.get, "/jobs/1")
    yield "organize", command("organize", 1, "sorted"), None, None
    yield "forget a file", command("forget", folder / "0/0.txt"), None, None
    yield "forget the folder", command("forget", folder), None, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100, 20_000])
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            site = Site(scratch)
            site.settings["model"] = tiny_models.write_model(site.root / "tiny.gguf", "qwen3moe")
            if options.postgresql:
                site.settings["database_url"] = stack.enter_context(closing(servers.Postgres())).new_database()
            stack.enter_context(closing(site))
            stack.enter_context(mock.patch.dict(os.environ, site.environment(), clear=True))
            http = stack.enter_context(_client(site))
            print(f"\n| {count:,} documents | Command | Python | HTTP |\n|---|---|---|---|")
            for name, *ways in _features(site, http, _texts(count)):
                print(f"| {name} | {' | '.join(map(_seconds, ways))} |", flush=True)


if __name__ == "__main__":
    main()
