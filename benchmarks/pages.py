"""Times of the report and the live pages, on made-up records of a large night."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

from tests.support.browsing import chromium, serve, visit
from tests.support.nights import made_up_rows, store_night
from tests.support.site import Site

_TRIES = 11


def time_report(site: Site, documents: int) -> None:
    store_night(site.database, made_up_rows(documents))
    file = Path(site.root, "night.html")
    started = time.perf_counter()
    site("report", "last", "--output", file)
    print(f"Writing the report: {time.perf_counter() - started:.1f} s, for {file.stat().st_size / 1e6:.0f} MB")
    with chromium() as browser:
        for _ in range(3):
            started = time.perf_counter()
            with visit(browser, file.as_uri()) as page:
                page.fill("#q", f"no{documents - 2}.")
                page.wait_for_selector("#found:text('1 file:')")
                print(f"From opening it to a search's answer: {time.perf_counter() - started:.2f} s")


def time_routes(site: Site, documents: int) -> None:
    """The worst case: they are all in one job, which has not ended and so needs a forecast."""
    for _ in range(19):
        store_night(site.database, made_up_rows(10))
    queued = [{"path": f"later/{number}.pdf", "state": "queued"} for number in range(documents // 10)]
    store_night(site.database, [*made_up_rows(documents - len(queued)), *queued], state="running")
    address, results = serve(site), "api/jobs/last/results"
    filters = (
        "",
        f"?offset={documents - 150}",
        "?label=loan",
        "?review=true",
        "?review=true&order=confidence",
        "?order=-path",
        "?q=no777.",
    )
    print("| Route | Median | Slowest |\n|---|---|---|")
    for route in ("", "api/jobs", "jobs/20", *(results + query for query in filters), "jobs/20/overview", "metrics"):
        times = []
        for _ in range(_TRIES):
            started = time.perf_counter()
            with urlopen(address + route) as response:
                response.read()
            times.append(1000 * (time.perf_counter() - started))
        print(f"| `/{route}` | {statistics.median(times):,.0f} ms | {max(times):,.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reported", type=int, default=50_000)
    parser.add_argument("--stored", type=int, default=100_000)
    options = parser.parse_args()
    for work, documents in ((time_report, options.reported), (time_routes, options.stored)):
        with tempfile.TemporaryDirectory() as scratch:
            site = Site(scratch)
            try:
                work(site, documents)
            finally:
                site.close()


if __name__ == "__main__":
    main()
