"""`nightmill bench` against llama-bench at the same settings, turn and turn about."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks import product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the llama-bench program")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--model", default="granite-1b", help="one with K-quants, which Nightmill does not repack")
    options = parser.parse_args()
    os.environ["NIGHTMILL_KERNELS"] = "off"  # this checks the way of measuring, so both need the same kernels
    with tempfile.TemporaryDirectory() as home:
        model = product.nightmill(Path(home), "models", "pull", options.model).strip()
        cpus = json.loads(product.nightmill(Path(home), "doctor", "--json"))["core_sets"][0]
        own = [
            "bench",
            "--model",
            model,
            "--threads",
            str(len(cpus)),
            "--streams",
            "none",
            "--repetitions",
            "2",
            "--json",
        ]
        peer = ["taskset", "-c", ",".join(map(str, cpus)), str(options.program), "-m", model, "-t", str(len(cpus))]
        peer += ["-ub", "2048", "-fa", "on", "--repack", "0", "-r", "2", "-o", "json"]
        rounds = []
        for _ in range(options.rounds):
            [ours] = json.loads(product.nightmill(Path(home), *own))["threads"]
            theirs = json.loads(subprocess.run(peer, capture_output=True, check=True).stdout)
            rates = [ours[f"{test}_tokens_per_second"]["mean"] for test in ("pp512", "tg128")]
            rounds.append([*rates, *(test["avg_ts"] for test in theirs)])
            print("pp512 {0:.1f} against {2:.1f}, tg128 {1:.1f} against {3:.1f}".format(*rounds[-1]), flush=True)
    pp, tg, peer_pp, peer_tg = map(statistics.mean, zip(*rounds, strict=True))
    print(f"Nightmill's over llama-bench's: pp512 {pp / peer_pp:.3f}, tg128 {tg / peer_tg:.3f}")


if __name__ == "__main__":
    main()
