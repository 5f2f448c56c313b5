"""What the engine's weight layout, batch size and abort callback are worth. The variants take turns by document."""

import argparse
import time
from pathlib import Path

import llama_cpp

from benchmarks import product
from jobs.settings import load_settings
from jobs.task import Task
from worker.engine.model import Model
from worker.engine.runner import Runner
from worker.engine.scheduler import Limits
from worker.host.placement import pin, place
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import parse_model
from worker.reading.reader import Reader

_CONTEXT_TOKENS = 8192


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int, default=4)
    options = parser.parse_args()
    cpus = place(read_machine())[0].cpus
    pin(cpus)
    path = library.fetch(parse_model(None), load_settings().model_dir)
    plain, repacked = Model.load(path), Model(path, llama_cpp.llama_model_default_params())
    variants = {"as shipped": (plain, 2048), "repacked weights": (repacked, 2048), "micro-batch 256": (plain, 256)}
    variants["no abort callback"] = variants["as shipped"]
    reader = Reader(plain, Task(0, tuple(product.labels_of(options.data))), _CONTEXT_TOKENS)
    runners = {
        name: Runner(model, Limits(1, _CONTEXT_TOKENS, size), len(cpus)) for name, (model, size) in variants.items()
    }
    llama_cpp.llama_set_abort_callback(runners["no abort callback"]._context, llama_cpp.ggml_abort_callback(), None)
    engines = {name: reader.start(runner) for name, runner in runners.items()}
    seconds = dict.fromkeys(engines, 0.0)
    for file in product.draw(options.data, options.documents, seed=1):
        for name, engine in engines.items():
            engine.scheduler.add(reader.read(file.read_text()).request)
            started = time.perf_counter()
            while not engine.scheduler.idle:
                engine.turn()
            seconds[name] += time.perf_counter() - started
    for name, taken in seconds.items():
        print(f"{name}: {seconds['as shipped'] / taken:.2f}x the prefill speed")


if __name__ == "__main__":
    main()
