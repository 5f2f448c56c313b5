"""Time and peak memory of submit, status and results, on folders of many small files."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from tests.site import Site


def measure(site: Site, *arguments: object) -> str:
    started = time.perf_counter()
    process = site.start(*arguments)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(process.output.read_text())
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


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
            cells = [measure(site, *command) for command in (*commands, ["submit", folder, "--new-only"])]
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
