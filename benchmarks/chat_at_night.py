"""The wait for a short chat's first token while the worker is busy with a night job."""

import argparse
import itertools
import json
import random
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import api_servers, product
from benchmarks.api_servers import Server

_JOB_BYTES = 500_000  # of text: minutes of work for two cores
_ANSWER_TOKENS = 16
_QUESTIONS = ("What is {} plus {}?", "Name a number between {} and {}.", "Write a line about rooms {} and {}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="a job for each: LABEL/*.txt, or *.txt to summarize only")
    parser.add_argument("--chats", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=45, help="over which a job's chats are spread")
    parser.add_argument("--job-bytes", type=int, default=_JOB_BYTES, help="must outlast the chats")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left behind
    print("| Night job | Chats | Median wait for the first token | Worst |\n|---|---|---|---|", flush=True)
    for data in options.data:
        waits = _night(data, options)
        print(f"| `{data.name}` | {len(waits)} | {statistics.median(waits):.2f} s | {max(waits):.2f} s |", flush=True)


def _night(data: Path, options: argparse.Namespace) -> list[float]:
    draw, labels = random.Random(options.seed), product.labels_of(data)
    task = ["--summarize", "--no-cache", "--model", options.model, *(["--labels", ",".join(labels)] if labels else [])]
    with tempfile.TemporaryDirectory() as scratch:
        folder, home = product.prepare(Path(scratch), _texts(data, options.job_bytes, draw), is_tuned=False)
        with api_servers.nightmill(home, options.model) as server:
            product.nightmill(home, "submit", str(folder), *task)
            deadline = time.monotonic() + 120
            while not _documents(home)["running"]:
                if time.monotonic() > deadline:
                    raise SystemExit("The worker never took up the job.")
            waits = _chats(server, options.chats, options.seconds, draw)
            if not any(_documents(home)[state] for state in ("queued", "running")):
                raise SystemExit("The job ended before the chats did. Give more --job-bytes.")
    return waits


def _texts(data: Path, size_bytes: int, draw: random.Random) -> list[str]:
    """A small folder is used several times over, numbered so that no two texts are the same."""
    if not (files := sorted(data.rglob("*.txt"))):
        raise SystemExit(f"{data} has no *.txt.")
    draw.shuffle(files)
    texts: list[str] = []
    for number, file in enumerate(itertools.cycle(files)):
        texts.append(f"{number}. {file.read_text()}")
        if (size_bytes := size_bytes - len(texts[-1].encode())) <= 0:
            break
    return texts


def _documents(home: Path) -> dict[str, int]:
    return dict(json.loads(product.nightmill(home, "status", "last", "--json"))["documents"])


def _chats(server: Server, count: int, seconds: float, draw: random.Random) -> list[float]:
    """Each is sent at its moment, even if an earlier one is still waiting."""
    began = time.monotonic()
    moments = [began + draw.uniform(0, seconds) for _ in range(count)]
    questions = [draw.choice(_QUESTIONS).format(*sorted(draw.sample(range(1000), 2))) for _ in moments]
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(_first_token_seconds, itertools.repeat(server), questions, moments))


def _first_token_seconds(server: Server, question: str, moment: float) -> float:
    messages = [{"role": "user", "content": question}]
    body = {"model": server.model, "messages": messages, "max_tokens": _ANSWER_TOKENS, "temperature": 0, "stream": True}
    with server.client() as client:
        time.sleep(max(0, moment - time.monotonic()))
        sent = time.monotonic()
        with client.stream("POST", "/v1/chat/completions", json=body) as reply:
            # Read to the end, as hanging up would spare the worker the rest of the answer.
            arrivals = [time.monotonic() for line in reply.raise_for_status().iter_lines() if _has_text(line)]
    if not arrivals:
        raise SystemExit(f"{question!r} got no answer.")
    return arrivals[0] - sent


def _has_text(line: str) -> bool:
    """The first event gives only the role, and may come before any work."""
    event = json.loads(line.removeprefix("data: ")) if line.startswith("data: {") else {}
    return any(choice["delta"].get("content") for choice in event.get("choices", ()))


if __name__ == "__main__":
    main()
