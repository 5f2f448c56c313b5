"""How soon work resumes after a kill, and stops on an order, with the default model and lease."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import product
from tests.support.site import Site
from tests.support.waiting import until


def report(site: Site, what: str, act: Callable[[], object], has_followed: Callable[[], object]) -> None:
    site.busy_child()
    time.sleep(1)  # into a prefill
    started = time.perf_counter()
    act()
    until(has_followed, what)
    print(f"{what}: {time.perf_counter() - started:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    files = product.draw(parser.parse_args().data.absolute(), 2, seed=1)
    with tempfile.TemporaryDirectory() as scratch:
        site = Site(scratch)

        def again(number: int) -> Callable[[], object]:
            return lambda: site.count(f"steps WHERE attempt = {number}")

        def stopped() -> bool:
            return not site.count("shifts WHERE ended_at IS NULL")

        def replace_worker() -> None:
            workers[0].kill()
            workers.append(site.start("worker"))

        site.submit(*files, "--sentences", 10)
        workers = [site.start("worker")]
        try:
            report(site, "A killed child's work is taken up", lambda: site.busy_child().kill(), again(2))
            report(site, "A killed worker's", replace_worker, again(3))
            report(site, "Pause", lambda: site("pause", "last"), stopped)
            site("resume", "last")
            report(site, "SIGTERM", lambda: workers[1].terminate(), lambda: workers[1].poll() is not None)
        finally:
            site.close()


if __name__ == "__main__":
    main()
