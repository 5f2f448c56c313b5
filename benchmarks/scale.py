"""Time and peak memory of submit, status and results, on folders of many small files."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.memory import measure
from tests.support.site import Site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    print(
        "| Files | `submit` | `status` | `results`, as JSON Lines | `submit --new-only` again |\n|---|---|---|---|---|"
    )
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch:
            site = Site(scratch)
            site("models", "pull")
            for start in range(0, count, 1000):
                site.folder(min(1000, count - start), f"documents/{start}")
            folder = Path(scratch, "documents")
            commands = (["submit", folder], ["status", "last"], ["results", "last", "--format", "jsonl"])
            cells = [str(measure(site, *command)) for command in (*commands, ["submit", folder, "--new-only"])]
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
