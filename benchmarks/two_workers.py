"""One one-core worker against two, on Redis and PostgreSQL with the real model, turn and turn about."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks import product
from tests import servers
from tests.site import Site


def documents_an_hour(site: Site, files: list[Path], options: list[str], cpus: list[int]) -> float:
    """From starting the workers until they have all ended."""
    site.submit(*files, "--no-cache", *options)
    started = time.perf_counter()
    for worker in [site.start("worker", "--until-idle", "--cores", cpu) for cpu in cpus]:
        worker.wait()
    seconds = time.perf_counter() - started
    return 3600 * sum(row["state"] == "succeeded" for row in site.check_books().values()) / seconds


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
                one, two = (documents_an_hour(site, files, task, some) for some in (cpus[:1], cpus))
                print(f"one worker {one:.0f} documents an hour, two {two:.0f}: {two / one:.2f}x", flush=True)
    finally:
        redis.close()
        postgres.close()


if __name__ == "__main__":
    main()
