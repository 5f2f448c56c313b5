"""A simulation of how busy many threads would be, from the times that their tasks take on one.

Each task goes to the first thread that is free, and a stage ends with its last task. What llama.cpp and the planner do
before a graph runs counts as the work of one thread. Memory is taken to keep up, which on a real machine it may not.
"""

import argparse
import ctypes
import gc
import heapq
import random
import time
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import llama_cpp
import numpy as np

from benchmarks import product
from jobs.settings import load_settings
from worker.engine.loading import load_model
from worker.engine.model import Model
from worker.engine.request import Batch, Chunk, Feed, Request
from worker.engine.runner import Runner
from worker.kernels.choice import choose
from worker.models.sizing import Limits

_OnTime = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_double, ctypes.c_int64)
_BARRIER_SECONDS = 2e-6  # for each stage, and for taking each task a tenth of that
_TEXT_TOKENS, _DOCUMENTS, _REPEATS = 600, 16, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--threads", type=int, nargs="+", default=[8, 16, 32, 64])
    options = parser.parse_args()
    settings = load_settings()
    settings.make_home()
    print("| Threads | Reading | Writing for 16 | Writing for one |\n|---|---|---|---|")
    with load_model(settings, Path(product.model_file(options.model)), print) as model:
        library = ctypes.CDLL(str(choose(settings.kernels).library))
        for threads in options.threads:
            print(f"| {threads} |", *(f"{share:.0%} |" for share in _shares(model, library, threads)), flush=True)


def _shares(model: Model, library: ctypes.CDLL, threads: int) -> list[float]:
    runner = Runner(model, Limits(_DOCUMENTS, 16_384, 2048), threads)
    llama_cpp.llama_set_n_threads(runner._context, 1, 1)  # The tasks stay those of `threads`.
    request, draw = Request(Feed([], []), 0), random.Random(0)

    def busy_share(sequences: int, position: int, count: int) -> float:
        texts = [draw.choices(range(model.vocabulary.size), k=count) for _ in range(sequences)]
        batch = Batch([], [], [Chunk(request, number, position, text, True) for number, text in enumerate(texts)])
        records = []
        for _ in range(_REPEATS):
            llama_cpp.llama_memory_seq_rm(runner._memory, -1, position, -1)
            records.append(_record(runner, library, batch))
        # The median of each task leaves out the moments at which the core was taken away.
        serial_seconds, tasks = (np.median(part, axis=0) for part in zip(*records, strict=True))
        return _simulate(float(serial_seconds), tasks.tolist(), threads)

    reading, one = busy_share(1, 0, _TEXT_TOKENS), busy_share(1, _TEXT_TOKENS, 1)
    runner.replicate(0, range(1, _DOCUMENTS))
    many = busy_share(_DOCUMENTS, _TEXT_TOKENS + 1, 1)
    runner.close()
    return [reading, many, one]


def _record(runner: Runner, library: ctypes.CDLL, batch: Batch) -> tuple[float, list[list[float]]]:
    """Return the seconds outside the graph, and each task's stage, seconds and the pieces that it could be cut into."""
    tasks: list[list[float]] = []
    ends: list[float] = []

    def on_time(*task: float) -> None:
        tasks.append(list(task))
        ends.append(time.perf_counter())

    callback = _OnTime(on_time)
    library.nightmill_time_tasks(callback)
    gc.disable()
    _, seconds = runner.run(batch)
    gc.enable()
    library.nightmill_time_tasks(None)
    return seconds - (ends[-1] - ends[0] + tasks[0][1]), tasks


def _simulate(serial_seconds: float, tasks: Sequence[Sequence[float]], threads: int) -> float:
    elapsed = busy = serial_seconds
    for _, stage in groupby(tasks, key=itemgetter(0)):
        ends = [0.0] * threads
        for _, seconds, pieces in stage:
            busy += seconds
            sharing = min(int(pieces), threads)
            for _ in range(sharing):
                heapq.heapreplace(ends, ends[0] + seconds / sharing + _BARRIER_SECONDS / 10)
        elapsed += max(ends) + _BARRIER_SECONDS
    return busy / (elapsed * threads)


if __name__ == "__main__":
    main()
