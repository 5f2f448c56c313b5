"""OpenAI batches: a server that takes them, and the check of their output and error files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import httpx2 as httpx

from benchmarks.chaos.inbox import compare
from benchmarks.chaos.stock import Folder
from jobs.completions import CHAT
from tests.support.site import Site
from tests.support.waiting import until


class Server:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._start()
        self.batches: dict[str, Folder] = {}  # by their ids

    def restart(self) -> None:
        self._process.kill()
        self._process.wait()
        self._start()

    def send(self, folder: Folder) -> None:
        upload = {"file": (folder.path.name, folder.path.read_bytes())}
        file_id = self._ask("POST", "files", files=upload, data={"purpose": "batch"}).json()["id"]
        order = {"input_file_id": file_id, "endpoint": CHAT, "completion_window": "24h"}
        self.batches[self._ask("POST", "batches", json=order).json()["id"]] = folder

    def wait(self, seconds: float) -> None:
        with suppress(AssertionError):  # what is left then is stuck
            for batch_id in self.batches:
                until(lambda: self._batch(batch_id)["status"] in ("completed", "failed"), "a batch", seconds)  # noqa: B023

    def audit(self) -> Iterator[tuple[str, object]]:
        for batch_id, folder in self.batches.items():
            batch = self._batch(batch_id)
            if batch["status"] != "completed":
                yield "failed batches" if batch["status"] == "failed" else "stuck", batch
                continue
            file_ids = filter(None, (batch["output_file_id"], batch["error_file_id"]))
            yield from audit_files(folder, "".join(self._ask("GET", f"files/{id_}/content").text for id_ in file_ids))

    def _start(self) -> None:
        self._process = self._site.start("serve", "--api", "--port", 0)

    def _address(self) -> str | None:
        if self._process.poll() is not None:  # It does not start while the database is down.
            self._start()
        listening = re.search(r"Serving at (\S+)", self._process.output.read_text())
        return listening[1] if listening else None

    def _batch(self, batch_id: str) -> Any:
        return self._ask("GET", f"batches/{batch_id}").json()

    def _ask(self, method: str, route: str, **options: Any) -> httpx.Response:
        address = until(self._address, "the server to listen", seconds=300)
        return httpx.request(method, f"{address}v1/{route}", timeout=120, **options).raise_for_status()


def audit_command(site: Site, job_id: int, folder: Folder) -> Iterator[tuple[str, object]]:
    output = site.root / f"batch-{job_id}.jsonl"
    site("batch", "--job", job_id, "--output", output, code=None)
    files = (output, output.with_suffix(".errors.jsonl"))
    yield from audit_files(folder, "".join(file.read_text() for file in files if file.exists()))


def audit_files(folder: Folder, content: str) -> Iterator[tuple[str, object]]:
    """Each request is longer than the one before, which shows whether each has its own response."""
    records = [json.loads(line) for line in content.split("\n") if line]
    yield from compare(f"request of {folder.path.name}", folder.names, [record["custom_id"] for record in records])
    lengths = [record["response"]["body"]["usage"]["prompt_tokens"] for record in records if record["response"]]
    yield from (("lost", f"response of {folder.path.name}") for short, long in pairwise(lengths) if short >= long)
