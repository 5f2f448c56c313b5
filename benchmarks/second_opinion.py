"""What --second-opinion gains and costs: the accuracy and time of each model alone, and of the two together."""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import product


def measure(data: Path, options: list[str]) -> dict[str, Any]:
    """Run `nightmill eval` in a new home. The time is that of the whole command, with the loading of the models."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        started = time.perf_counter()
        scored = json.loads(product.nightmill(home, "eval", str(data), "--no-cache", "--json", *options))
        seconds = time.perf_counter() - started
        stats = json.loads(product.nightmill(home, "stats", "last", "--json"))
    return {**scored, "seconds": seconds, "stats": stats}


def describe(name: str, run: dict[str, Any]) -> str:
    stats, (low, high) = run["stats"], run["accuracy_interval"]
    cells = (
        name,
        f"{run['right']} of {run['documents']}, {run['accuracy']:.1%} ({low:.0%} to {high:.0%})",
        stats["second_opinions"]["given"] if stats["second_opinions"] else "",
        run["review_documents"],
        " + ".join(f"{model['busy_seconds']:.1f}" for model in stats["models"]),
        f"{run['seconds']:.1f}",
        f"{stats['energy_joules'] / 3600:.2f} ({stats['energy_source']})",
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `nightmill eval`: --sample, --rows, --label-column and so on."
    )
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt, or a table")
    parser.add_argument("--quick", default="smollm2-135m")
    parser.add_argument("--large", default="granite-1b")
    options, passed_on = parser.parse_known_args()
    for model in (options.quick, options.large):
        product.model_file(model)  # so that no download is timed
    print("| Models | Right | Second opinions | Left to review | Seconds in the models | Seconds in all | Wh |")
    print("|---" * 7 + "|")
    for name, models in (
        (options.quick, ["--model", options.quick]),
        (options.large, ["--model", options.large]),
        (f"{options.quick}, then {options.large}", ["--model", options.quick, "--second-opinion", options.large]),
    ):
        print(describe(name, measure(options.data, [*models, *passed_on])), flush=True)


if __name__ == "__main__":
    main()
