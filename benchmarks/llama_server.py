"""Stock llama-server as the peer: default flags, four clients, the question before the document."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from jobs.task import DEFAULT_SENTENCES
from worker.reading.prompts import summarize
from worker.reading.summarize import token_limit

CLIENTS = 4


@dataclass(frozen=True)
class Answer:
    label: str
    summary: str
    prompt_tokens: int
    label_tokens: int
    summary_tokens: int


@contextmanager
def serve(program: Path, model: str, cpus: list[int]) -> Iterator[httpx2.Client]:
    """Its only flags say which file, port and cores to use."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = ["taskset", "-c", ",".join(map(str, cpus)), str(program)]
    command += ["--model", model, "--port", str(port), "--threads", str(len(cpus))]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600, trust_env=False) as client,
    ):
        try:
            while not _is_ready(client):
                if server.poll() is not None:
                    raise SystemExit(f"llama-server ended with exit code {server.returncode}")
                time.sleep(0.2)
            yield client
        finally:
            server.kill()


def _is_ready(client: httpx2.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx2.TransportError:
        return False


def _ask(client: httpx2.Client, question: str, text: str, **options: object) -> tuple[str, dict[str, Any]]:
    body = {"messages": [{"role": "user", "content": f"{question}\n\n{text}"}], "temperature": 0, **options}
    reply = client.post("/v1/chat/completions", json=body).raise_for_status().json()
    return reply["choices"][0]["message"]["content"], reply["timings"]


def _label(client: httpx2.Client, text: str, labels: list[str]) -> tuple[str, dict[str, Any]]:
    schema = {"type": "object", "properties": {"label": {"enum": labels}}, "required": ["label"]}
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    answer, timings = _ask(
        client, f"Classify this document as one of: {', '.join(labels)}.", text, response_format=form
    )
    return json.loads(answer)["label"], timings


def label_all(client: httpx2.Client, texts: list[str], labels: list[str]) -> list[str]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(lambda text: _label(client, text, labels)[0], texts))


def summarize_all(client: httpx2.Client, texts: list[str], sentences: int) -> list[str]:
    question, limit = summarize(sentences)[0], token_limit(sentences)
    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(lambda text: _ask(client, question, text, max_tokens=limit)[0], texts))


def answer_all(client: httpx2.Client, texts: list[str], labels: list[str], output_tokens: list[int]) -> list[Answer]:
    """Each document gets exactly `output_tokens`, its label's JSON included."""

    def answer(text: str, budget: int) -> Answer:
        label, first = _label(client, text, labels)
        left = max(1, budget - first["predicted_n"])
        summary, second = _ask(client, summarize(DEFAULT_SENTENCES)[0], text, max_tokens=left, ignore_eos=True)
        prompt_tokens = first["prompt_n"] + second["prompt_n"]
        return Answer(label, summary, prompt_tokens, first["predicted_n"], second["predicted_n"])

    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(answer, texts, output_tokens))
