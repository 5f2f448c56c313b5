"""What a user would run instead of Nightmill: llama-server stock and tuned, and vLLM."""

import json
import os
import queue
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import httpx2

from jobs.task.field_lists import Field
from jobs.task.summary import DEFAULT_SENTENCES
from worker.answers.prompts import summarize
from worker.answers.writing import token_limit

T = TypeVar("T")
_STOCK_CLIENTS, _TUNED_SLOTS = 4, 10
_TUNED_FLAGS = ("-np", str(_TUNED_SLOTS), "--no-repack", "-ub", "2048", "-fa", "on", "--cache-ram", "0")
_FIELDS_TOKENS = 300  # A small model may never end a list.
_VLLM_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "3600",  # its clock runs on while it is frozen
}


@dataclass(frozen=True)
class Answer:
    label: str
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Peer:
    group: int  # of its processes
    complete: Callable[[dict[str, Any]], dict[str, Any]]  # a chat completion
    clients: int
    is_tuned: bool = False  # the document comes first, its questions go to one slot, and the label comes bare

    def answer_all(
        self,
        texts: Sequence[str],
        labels: Sequence[str],
        budgets: Sequence[int] | None = None,
        descriptions: Sequence[str] = (),
    ) -> list[Answer]:
        """With budgets, each text is summarized too, in as many tokens as its label leaves of its budget."""

        def answer(number: int, slot: int) -> Answer:
            first = self._label(texts[number], labels, descriptions, slot)
            if budgets is None:
                return first
            question, left = summarize(DEFAULT_SENTENCES)[0], max(1, budgets[number] - first.output_tokens)
            _, read, written = self._ask(question, texts[number], slot, max_tokens=left, ignore_eos=True)
            return Answer(first.label, first.prompt_tokens + read, first.output_tokens + written)

        return self._each(len(texts), answer)

    def summarize_all(self, texts: Sequence[str], sentences: int) -> list[str]:
        question, limit = summarize(sentences)[0], token_limit(sentences)
        return self._each(
            len(texts), lambda number, slot: self._ask(question, texts[number], slot, max_tokens=limit)[0]
        )

    def extract_all(self, texts: Sequence[str], fields: Sequence[Field]) -> list[dict[str, Any]]:
        """Return each text's fields as strings or lists of them. A reply that was cut off gives none."""
        wanted = "\n".join(f"- {field['name']}: {field['description'] or field['type']}" for field in fields)
        question = f"Extract these fields from the document as JSON. Use null if it has none.\n{wanted}"
        one, many = {"type": ["string", "null"]}, {"type": "array", "items": {"type": "string"}}
        properties = {field["name"]: many if field.get("many") else one for field in fields}
        schema = {"type": "object", "properties": properties, "required": list(properties)}

        def extract(number: int, slot: int) -> dict[str, Any]:
            form = {"type": "json_object", "schema": schema}
            reply = self._ask(question, texts[number], slot, response_format=form, max_tokens=_FIELDS_TOKENS)[0]
            with suppress(ValueError):
                return dict(json.loads(reply))
            return {}

        return self._each(len(texts), extract)

    def _each(self, count: int, work: Callable[[int, int], T]) -> list[T]:
        free: queue.Queue[int] = queue.Queue()
        for slot in range(self.clients):
            free.put(slot)

        def in_a_slot(number: int) -> T:
            slot = free.get()
            try:
                return work(number, slot)
            finally:
                free.put(slot)

        with ThreadPoolExecutor(self.clients) as clients:
            return list(clients.map(in_a_slot, range(count)))

    def _label(self, text: str, labels: Sequence[str], descriptions: Sequence[str], slot: int) -> Answer:
        question = _label_question(labels, descriptions)
        if self.is_tuned:
            return Answer(*self._ask(question, text, slot, grammar=f"root ::= {' | '.join(map(json.dumps, labels))}"))
        schema = {"type": "object", "properties": {"label": {"enum": labels}}, "required": ["label"]}
        answer, *tokens = self._ask(question, text, slot, response_format={"type": "json_object", "schema": schema})
        return Answer(json.loads(answer)["label"], *tokens)

    def _ask(self, question: str, text: str, slot: int, **options: object) -> tuple[str, int, int]:
        """The answer, the prompt tokens that were computed, and the output tokens."""
        content = f"{text}\n\n{question}" if self.is_tuned else f"{question}\n\n{text}"
        options |= {"id_slot": slot} if self.is_tuned else {}
        reply = self.complete({"messages": [{"role": "user", "content": content}], "temperature": 0, **options})
        read = reply["timings"]["prompt_n"] if "timings" in reply else reply["usage"]["prompt_tokens"]
        return reply["choices"][0]["message"]["content"], read, reply["usage"]["completion_tokens"]


@dataclass(frozen=True)
class BatchPeer:
    """Asked as the tuned server is, but given every document at once."""

    group: int
    exchange: Callable[[object], str]  # a line of JSON for a line

    def answer_all(self, texts: Sequence[str], labels: list[str], budgets: Sequence[int] | None = None) -> list[Answer]:
        question = _label_question(labels)
        requests = [{"content": f"{text}\n\n{question}", "choices": labels} for text in texts]
        firsts = [Answer(*reply) for reply in json.loads(self.exchange({"requests": requests, "forget": True}))]
        if budgets is None:
            return firsts
        question = summarize(DEFAULT_SENTENCES)[0]
        summaries = [
            {"content": f"{text}\n\n{question}", "max_tokens": max(1, budget - first.output_tokens), "ignore_eos": True}
            for text, budget, first in zip(texts, budgets, firsts, strict=True)
        ]
        replies = json.loads(self.exchange({"requests": summaries, "forget": False}))
        return [
            Answer(first.label, first.prompt_tokens + read, first.output_tokens + written)
            for first, (_, read, written) in zip(firsts, replies, strict=True)
        ]


def _label_question(labels: Sequence[str], descriptions: Sequence[str] = ()) -> str:
    named = [f"{label} ({meaning})" if meaning else label for label, meaning in zip_longest(labels, descriptions)]
    return f"Classify this document as one of: {', '.join(named)}."


def context_tokens(texts: Sequence[str]) -> int:
    """Enough for the longest, with its question and its summary."""
    return max(len(text.encode()) for text in texts) // 3 + 512


def pinned(cpus: Sequence[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cpus))]


@contextmanager
def server(program: Path, model: str, cpus: Sequence[int], tuned_context_tokens: int = 0) -> Iterator[Peer]:
    """The stock server's only flags say which file, port and cores to use."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [*pinned(cpus), str(program), "--model", model, "--port", str(port), "--threads", str(len(cpus))]
    command += [*_TUNED_FLAGS, "-c", str(_TUNED_SLOTS * tuned_context_tokens)] if tuned_context_tokens else []
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0) as process,
        # A server that was frozen takes its idle connections for dead.
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=3600, trust_env=False, headers={"Connection": "close"}
        ) as client,
    ):

        def complete(body: dict[str, Any]) -> dict[str, Any]:
            reply: dict[str, Any] = client.post("/v1/chat/completions", json=body).raise_for_status().json()
            return reply

        try:
            while not _is_ready(client):
                if process.poll() is not None:
                    raise SystemExit(f"llama-server ended with exit code {process.returncode}")
                time.sleep(0.2)
            is_tuned = bool(tuned_context_tokens)
            yield Peer(process.pid, complete, _TUNED_SLOTS if is_tuned else _STOCK_CLIENTS, is_tuned)
        finally:
            process.kill()


def _is_ready(client: httpx2.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx2.TransportError:
        return False


def vllm_environment(python: Path, cpus: Sequence[int]) -> dict[str, str]:
    # Left to itself, it keeps a core back from the model.
    environment = os.environ | _VLLM_ENVIRONMENT | {"VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, cpus))}
    if (openmp := python.absolute().parent.with_name("lib") / "libiomp5.so").exists():
        environment["LD_PRELOAD"] = str(openmp)  # as its guide advises
    return environment


@contextmanager
def vllm(python: Path, checkpoint: Path, cpus: Sequence[int], texts: Sequence[str]) -> Iterator[BatchPeer]:
    """Started, warmed up and frozen. `python` is that of an environment with vLLM's CPU build."""
    command = [*pinned(cpus), str(python), "-m", "benchmarks.vllm_engine", str(checkpoint)]
    environment = vllm_environment(python, cpus)
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        requests, replies = process.stdin, process.stdout
        assert requests and replies

        def exchange(message: object) -> str:
            with suppress(BrokenPipeError):
                print(json.dumps(message), file=requests, flush=True)
            if not (line := replies.readline()):
                raise SystemExit(f"vLLM ended with exit code {process.wait()}")
            return str(line)

        try:
            exchange(list(texts))
            os.killpg(process.pid, signal.SIGSTOP)
            yield BatchPeer(process.pid, exchange)
        finally:
            # Killed at once, it would leave its shared memory behind.
            with suppress(ProcessLookupError, BrokenPipeError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGCONT)
                requests.close()
                process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
