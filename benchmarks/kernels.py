"""Our kernels against llama.cpp's, through the engine alone: reading, writing for 16 documents, and one stream.

The sides take turns of 0.4 s on the same cores, as in `nightmill tune`. Each has its default layout.
"""

import argparse
import time
from pathlib import Path

from benchmarks import product
from jobs.settings import load_settings
from worker.diagnostics.tune_comparison import Setup, compare
from worker.engine.loading import is_faster_repacked
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models.sizing import Limits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--slots", type=int, nargs="+", default=[16, 1])
    parser.add_argument("--seconds", type=float, default=90, help="of each comparison")
    options = parser.parse_args()
    settings, machine, path = load_settings(), read_machine(), Path(product.model_file(options.model))
    settings.make_home()
    cores, repack = place(machine, settings.cores)[:1], is_faster_repacked(path)
    print("| Documents at once | Reading, tokens/s | Over kernels off | Writing, tokens/s | Over kernels off |")
    print("|---|---|---|---|---|")
    for slots in options.slots:
        setups = [Setup(cores, repack, Limits(slots, 16_384, 2048), kernels) for kernels in (settings.kernels, "off")]
        speeds = compare(settings, path, setups, machine.can_pin, time.monotonic() + options.seconds, lambda: None)
        rates = zip(*(vars(speed).values() for speed in speeds), strict=True)
        print(f"| {slots} |", *(f"{ours:.1f} | {ours / off:.2f}× |" for ours, off in rates), flush=True)


if __name__ == "__main__":
    main()
