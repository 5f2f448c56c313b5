"""GuideLLM against Nightmill, a tuned llama-server and a tuned vLLM, one after another for each load."""

import argparse
import itertools
import re
import shlex
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import api_servers, guide_llm, product
from benchmarks.api_servers import Server
from benchmarks.guide_llm import Figures, Load, Request
from worker.diagnostics.tune_comparison import Side


@dataclass(frozen=True)
class Shape:
    prompt_tokens: int
    output_tokens: int
    least_requests: int  # so that few streams still take some seconds

    @property
    def stream_tokens(self) -> int:
        """With room for the chat template."""
        return self.prompt_tokens + self.output_tokens + 128

    def requests(self, streams: int) -> int:
        """In whole waves, so that no stream is idle at the end."""
        return streams * -(-self.least_requests // streams)


SIDES = {"ours": "Nightmill", "llama": "llama-server", "vllm": "vLLM"}
SHAPES = {"short": Shape(16, 84, 4), "long": Shape(512, 128, 2)}
STREAMS = (1, 8, 32)

Turn = Callable[[Shape, int], AbstractContextManager[Server]]  # a server for so many streams, running only meanwhile
Runs = dict[tuple[str, int], dict[str, list[list[Request]]]]  # by shape and streams, then by side; one for each round


def main() -> None:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no server is left behind
    runs: Runs = defaultdict(lambda: defaultdict(list))
    cells = itertools.product(range(options.rounds), options.shapes, options.streams)
    with ExitStack() as stack:
        turns = _turns(options, stack)
        for number, (_, name, streams) in enumerate(cells):
            shape, seed = SHAPES[name], options.seed + 100 * number  # GuideLLM also uses the next few seeds
            requests = shape.requests(streams)
            load = Load(shape.prompt_tokens, shape.output_tokens, streams, requests, seed, options.temperature)
            first = number % len(options.sides)
            for side in options.sides[first:] + options.sides[:first]:
                with turns[side](shape, streams) as server:
                    _warm_up(server, load)
                    run = guide_llm.run(options.guidellm, options.checkpoint, server, load)
                runs[name, streams][side].append(run)
                print(f"{name}, {streams} streams, {SIDES[side]}: {guide_llm.figures([run])}", file=sys.stderr)
    print(f"{options.model} on {len(product.cpus())} cores of {_cpu_name()}, at temperature {options.temperature:g}.")
    for name in options.shapes:
        print(f"\n{_table(name, runs, options.price_per_hour)}")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guidellm", type=Path, required=True, metavar="PROGRAM")
    parser.add_argument("--checkpoint", type=Path, required=True, metavar="DIR", help="the tokenizer and safetensors")
    parser.add_argument("--server", type=Path, metavar="PROGRAM", help="llama-server")
    parser.add_argument("--vllm", type=Path, metavar="PYTHON", help="that of an environment with vLLM's CPU build")
    parser.add_argument("--sides", nargs="+", choices=SIDES, help="default: all that can run")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="16 in, 84 out; 512 and 128")
    parser.add_argument("--streams", nargs="+", type=int, default=STREAMS)
    parser.add_argument("--rounds", type=int, default=1, help="each has new prompts")
    parser.add_argument(
        "--server-flags", type=shlex.split, default=[], help="after its own, as --server-flags='-fa off'"
    )
    parser.add_argument("--vllm-flags", type=shlex.split, default=[], help="likewise")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--price-per-hour", type=float, default=0.368)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b", help="a catalogue name")
    options = parser.parse_args()
    lacking = {side: flag for side, flag in (("llama", "server"), ("vllm", "vllm")) if not getattr(options, flag)}
    options.sides = [side for side in SIDES if side in (options.sides or SIDES.keys() - lacking.keys())]
    for side in lacking.keys() & options.sides:
        parser.error(f"the side {side} needs --{lacking[side]}")
    return options


def _turns(options: argparse.Namespace, stack: ExitStack) -> dict[str, Turn]:
    file, cpus = product.model_file(options.model), product.cpus()

    @contextmanager
    def ours(_shape: Shape, _streams: int) -> Iterator[Server]:
        with tempfile.TemporaryDirectory() as home, api_servers.nightmill(Path(home), options.model) as server:
            yield server

    def llama(shape: Shape, streams: int) -> AbstractContextManager[Server]:
        mostly_writes = shape.output_tokens > shape.prompt_tokens
        flags = api_servers.llama_server_flags(streams, shape.stream_tokens, not options.temperature, mostly_writes)
        return api_servers.llama_server(options.server, file, options.model, cpus, flags + options.server_flags)

    turns: dict[str, Turn] = {"ours": ours, "llama": llama}
    if "vllm" in options.sides:
        # The same for any choice of loads, or it would compile again.
        streams, longest = max(*STREAMS, *options.streams), max(shape.stream_tokens for shape in SHAPES.values())
        flags = api_servers.vllm_flags(options.checkpoint, streams, longest) + options.vllm_flags
        starting = api_servers.vllm(options.vllm, options.checkpoint, options.model, cpus, flags)
        turns["vllm"] = _frozen_between_turns(stack.enter_context(starting))
    return turns


def _frozen_between_turns(server: Server) -> Turn:
    """For a server whose start takes minutes."""
    side = Side(server.groups)
    side.freeze()

    @contextmanager
    def turn(_shape: Shape, _streams: int) -> Iterator[Server]:
        with side.turn():
            yield server

    return turn


def _warm_up(server: Server, load: Load) -> None:
    """Every stream answers once, so that weights are paged in and what is made on first use is made."""
    body = {"model": server.model, "max_tokens": 4, "ignore_eos": True, "temperature": load.temperature}
    bodies = [body | {"messages": [{"role": "user", "content": f"Count from {n}."}]} for n in range(load.streams)]
    with server.client() as client, ThreadPoolExecutor(load.streams) as threads:
        for reply in threads.map(lambda body: client.post("/v1/chat/completions", json=body), bodies):
            reply.raise_for_status()


def _cpu_name() -> str:
    """With its family, since a virtual machine may name no model."""
    facts = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{facts.get('model name', 'an unnamed CPU')} (family {facts.get('cpu family', 'unknown')})"


def _table(name: str, runs: Runs, price_per_hour: float) -> str:
    headings = (
        f"Streams, {SHAPES[name].prompt_tokens} in and {SHAPES[name].output_tokens} out",
        "Side",
        "Output tokens a second",
        "Over the better peer",
        "First token",
        "Between tokens",
        "A million output tokens",
        "Prompt tokens, with the template",
    )
    rows: list[tuple[str, ...]] = []
    for (shape, streams), by_side in runs.items():
        if shape == name:
            sides = {side: guide_llm.figures(by_side[side]) for side in SIDES if side in by_side}
            rows += [(str(streams), *row) for row in _rows(sides, price_per_hour)]
    first, *others = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return "\n".join([first, "|---" * len(headings) + "|", *others])


def _rows(sides: dict[str, Figures], price_per_hour: float) -> Iterator[tuple[str, ...]]:
    best_peer = max((measured.tokens_per_second for side, measured in sides.items() if side != "ours"), default=0)
    for side, measured in sides.items():
        yield (
            SIDES[side],
            f"{measured.tokens_per_second:.1f}",
            f"{measured.tokens_per_second / best_peer:.2f}×" if side == "ours" and best_peer else "",
            f"{measured.first_token_seconds:.2f} s",
            f"{1000 * measured.between_tokens_seconds:.0f} ms",
            f"${1e6 * price_per_hour / (3600 * measured.tokens_per_second):.2f}",
            f"{measured.prompt_tokens:.0f}",
        )


if __name__ == "__main__":
    main()
