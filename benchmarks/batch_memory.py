"""Time and peak memory of each stage of a batch, by its number of requests. Linux only.

The requests are answered straight in the database. With --worker, a worker answers them, one token each, with a tiny
model of random weights.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import httpx2 as httpx
from sqlalchemy import update

from benchmarks import memory
from jobs.completions import CHAT
from jobs.store import shifts
from jobs.store.states import State
from jobs.store.tables import documents, steps
from tests.support import tiny_models
from tests.support.batch_files import MODEL, echo, jsonl, request
from tests.support.browsing import serve
from tests.support.site import Site
from tests.support.waiting import until

_WORDS = "The pump by the quay ran all night, and the rent for the store is due in March. "
Figures = dict[str, str]


def peak_bytes(pid: int) -> int:
    peak_line = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(peak_line[1]) if peak_line else 0


@contextmanager
def stage(figures: Figures, name: str, pid: int) -> Iterator[None]:
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # the peak starts again from what it holds now
    started = time.perf_counter()
    yield
    figures[name] = str(memory.Use(time.perf_counter() - started, peak_bytes(pid)))


def answer_in_store(site: Site, job_id: int) -> None:
    answers = echo(request("", _WORDS * 10)["body"]).answers
    with site.database.write() as connection:
        connection.execute(update(steps).where(steps.c.job_id == job_id).values(state=State.SUCCEEDED))
        connection.execute(
            update(documents).where(documents.c.job_id == job_id).values(state=State.SUCCEEDED, **answers)
        )
    shifts.finish_jobs(site.database)


def measure(site: Site, file: Path, requests: int, with_worker: bool) -> Figures:
    figures: Figures = {"The file": f"{file.stat().st_size / 1e6:.0f} MB"}
    web, pid = httpx.Client(base_url=f"{serve(site, '--api')}v1", trust_env=False, timeout=600), site.server.pid

    def reached(status: str) -> Any:
        def look() -> Any:
            time.sleep(0.5)
            now = web.get(f"batches/{batch['id']}").json()
            if now["errors"]:
                raise SystemExit(str(now["errors"]))
            return now["status"] == status and now

        return until(look, f"the batch to be {status}", 3600)

    with stage(figures, "Server: upload", pid), file.open("rb") as opened:
        file_id = web.post("files", files={"file": opened}, data={"purpose": "batch"}).raise_for_status().json()["id"]
    with stage(figures, "Server: validate and queue", pid):
        asked = {"input_file_id": file_id, "endpoint": CHAT, "completion_window": "24h"}
        batch = web.post("batches", json=asked).raise_for_status().json()
        job_id = reached("in_progress")["job_id"]
    if with_worker:
        figures["A worker's processes"] = str(memory.measure(site, "worker", "--until-idle"))
    else:
        answer_in_store(site, job_id)
    with stage(figures, "Server: finalize and download", pid):
        output_id = reached("completed")["output_file_id"]
        with web.stream("GET", f"files/{output_id}/content") as response:
            lines = sum(piece.count(b"\n") for piece in response.iter_bytes())
    if lines != requests:
        raise SystemExit(f"The output has {lines:,} lines, not {requests:,}.")
    figures["`batch --job`"] = str(memory.measure(site, "batch", "--job", job_id, "--output", "out.jsonl"))
    with stage(figures, "Server: delete both files", pid):
        for name in (file_id, output_id):
            web.delete(f"files/{name}").raise_for_status()
    return figures | {"`batch --queue`": str(memory.measure(site, "batch", file, "--queue"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--characters", type=int, default=3600, help="of each request's text")
    parser.add_argument("--worker", action="store_true")
    given = parser.parse_args()
    text, columns = (_WORDS * given.characters)[: given.characters], []
    for requests in given.requests:
        with tempfile.TemporaryDirectory() as scratch:
            model = tiny_models.write_model(Path(scratch, f"{MODEL}.gguf"), MODEL)
            with (file := Path(scratch, "in.jsonl")).open("wb") as out:
                out.writelines(jsonl(request(f"request-{n}", f"{text}{n}", max_tokens=1)) for n in range(requests))
            with closing(Site(scratch, model=model)) as site:
                columns.append(measure(site, file, requests, given.worker))
    print(f"| | {' | '.join(f'{count:,} requests' for count in given.requests)} |\n|---{'|---' * len(columns)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
