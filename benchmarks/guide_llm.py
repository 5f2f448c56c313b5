"""One run of GuideLLM against a server, and the timings of its requests."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.api_servers import Server

_ENVIRONMENT = {
    # It shares the cores with the server, and would start ten.
    "GUIDELLM__MAX_WORKER_PROCESSES": "1",
    "GUIDELLM__LOGGING__CONSOLE_LOG_LEVEL": "ERROR",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_PROXY": "127.0.0.1",
}


@dataclass(frozen=True)
class Load:
    prompt_tokens: int  # before the chat template adds its own
    output_tokens: int
    streams: int
    requests: int
    seed: int
    temperature: float


@dataclass(frozen=True)
class Request:
    started: float
    first_token: float
    last_token: float
    ended: float
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Figures:
    tokens_per_second: float
    first_token_seconds: float
    between_tokens_seconds: float
    prompt_tokens: float


def figures(runs: Sequence[Sequence[Request]]) -> Figures:
    """The rate is over each run's time from its first request's start to its last one's end. Times are medians."""
    requests = [request for run in runs for request in run]
    seconds = sum(max(request.ended for request in run) - min(request.started for request in run) for run in runs)
    return Figures(
        sum(request.output_tokens for request in requests) / seconds,
        statistics.median(request.first_token - request.started for request in requests),
        statistics.median(
            (request.last_token - request.first_token) / (request.output_tokens - 1) for request in requests
        ),
        statistics.mean(request.prompt_tokens for request in requests),
    )


def run(program: Path, tokenizer: Path, server: Server, load: Load) -> list[Request]:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [str(program.absolute()), "run", "--disable-console"]
        for name, value in _arguments(tokenizer.absolute(), server, load, report).items():
            command += [f"--{name}", json.dumps(value)]
        done = subprocess.run(command, env=os.environ | _ENVIRONMENT, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{done.stderr[-3000:]}\nGuideLLM ended with exit code {done.returncode}.")
        [benchmark] = json.loads(report.read_text())["benchmarks"]
    return _checked(benchmark["requests"], load)


def _arguments(tokenizer: Path, server: Server, load: Load, report: Path) -> dict[str, dict[str, object]]:
    """Given an output length, GuideLLM adds `ignore_eos` itself."""
    sampling = {"body": {"temperature": load.temperature}}
    return {
        "backend": {"kind": "openai_http", "target": server.address, "model": server.model, "extras": sampling},
        "profile": {"kind": "concurrent", "streams": [load.streams]},
        "constraint": {"kind": "max_requests", "count": load.requests},
        "tokenizer": {"kind": "huggingface_auto", "model": str(tokenizer)},
        "data": {"kind": "synthetic_text", "prompt_tokens": load.prompt_tokens, "output_tokens": load.output_tokens},
        # All prompts are made beforehand. Otherwise it goes on making thousands while the server is being timed.
        "data-loader": {"kind": "pytorch", "samples": load.requests},
        "seed": {"kind": "static", "value": load.seed},
        "output": {"kind": "json", "path": str(report)},
    }


def _checked(by_outcome: dict[str, list[dict[str, Any]]], load: Load) -> list[Request]:
    if len(answered := by_outcome["successful"]) != load.requests:
        errors = {str(request["info"]["error"]) for request in by_outcome["errored"]}
        raise SystemExit(f"Only {len(answered)} of {load.requests} requests were answered. {' '.join(errors)}")
    requests = [_request(request) for request in answered]
    # Without `usage`, GuideLLM fills in the lengths that it asked for. Only a server counts the template's tokens.
    if any(request.prompt_tokens <= load.prompt_tokens for request in requests):
        raise SystemExit("The server gave no `usage`, so the lengths of its answers cannot be checked.")
    if (lengths := {request.output_tokens for request in requests}) != {load.output_tokens}:
        raise SystemExit(f"Asked for {load.output_tokens} tokens, the server reports {lengths}.")
    return requests


def _request(record: dict[str, Any]) -> Request:
    timings = record["info"]["timings"]
    return Request(
        timings["request_start"],
        timings["first_token_iteration"],
        timings["last_token_iteration"],
        timings["request_end"],
        record["input_metrics"]["text_tokens"],
        record["output_metrics"]["text_tokens"],
    )
