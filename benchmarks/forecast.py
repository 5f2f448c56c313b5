"""The ETA and energy given at submit, and the memory that `plan` gives, against what a job then takes."""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--earlier", type=int, default=20, help="documents in the one earlier job")
    parser.add_argument("--documents", type=int, default=100)
    parser.add_argument("--summarize", action="store_true", help="as well as classify")
    options = parser.parse_args()
    task = ["--labels", ",".join(product.labels_of(options.data)), *(["--summarize"] if options.summarize else [])]
    earlier = product.draw(options.data, options.earlier, seed=1)
    files = sorted(set(product.draw(options.data, options.earlier + options.documents, seed=1)) - set(earlier))
    with tempfile.TemporaryDirectory() as home:
        nightmill = partial(product.nightmill, Path(home))
        nightmill("run", *map(str, earlier), *task)
        promised = json.loads(nightmill("submit", *map(str, files), *task, "--json"))
        started = time.perf_counter()
        nightmill("worker", "--until-idle")
        seconds = time.perf_counter() - started
        stats, plan = json.loads(nightmill("stats", "last", "--json")), json.loads(nightmill("plan", "--json"))
    for name, said, was in (
        ("seconds", promised["eta_seconds"], seconds),
        ("joules", promised["expected_energy_joules"], stats["energy_joules"]),
        ("MB", plan["total_bytes"] / 1e6, stats["peak_memory_bytes"] / 1e6),
    ):
        print(f"{said:,.0f} {name} foretold, {was:,.0f} taken: {said / was - 1:+.1%}")


if __name__ == "__main__":
    main()
