"""One one-core worker against two, on Redis and PostgreSQL with the real model, turn and turn about."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks import product
from tests.support import servers
from tests.support.site import Site


def measure(site: Site, files: list[Path], options: list[str], cpus: list[int]) -> tuple[float, float]:
    """Documents an hour, from starting the workers until all have ended; and the share of that time in the model."""
    site.submit(*files, "--no-cache", *options)
    started = time.perf_counter()
    for worker in [site.start("worker", "--until-idle", "--cores", cpu) for cpu in cpus]:
        worker.wait()
    seconds = time.perf_counter() - started
    succeeded = sum(row["state"] == "succeeded" for row in site.check_books().values())
    return 3600 * succeeded / seconds, site.json("stats", "last")["busy_seconds"] / seconds / len(cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--summarize", action="store_true", help="as well as classify")
    options = parser.parse_args()
    task = ["--labels", ",".join(product.labels_of(options.data)), *(["--summarize"] if options.summarize else [])]
    cpus = sorted(os.sched_getaffinity(0))[:2]
    redis, postgres = servers.Redis(), servers.Postgres()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            site = Site(scratch, broker_url=redis.url, database_url=postgres.new_database())
            site("models", "pull")
            for number in range(options.rounds):
                files = product.draw(options.data.absolute(), options.documents, seed=number)
                sides = [[cpus[number % 2]], cpus][:: 1 if number % 2 else -1]
                rates = {len(some): measure(site, files, task, some) for some in sides}
                (one, one_busy), (two, two_busy) = rates[1], rates[2]
                print(
                    f"one worker {one:.0f} documents an hour, {one_busy:.0%} of the time in the model; "
                    f"two {two:.0f}, {two_busy:.0%}: {two / one:.2f}x",
                    flush=True,
                )
    finally:
        redis.close()
        postgres.close()


if __name__ == "__main__":
    main()
