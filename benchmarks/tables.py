"""Time and peak memory of `submit --rows`, for 10,000 and 100,000 tickets in each format, and on the night after."""

import csv
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import xlsxwriter

from benchmarks.memory import Use, measure
from tests.support.site import Site

_COUNTS = (10_000, 100_000)
_HEADINGS = ["id", "customer", "amount", "body"]
_WORDS = ["harbour", "lease", "rent", "of", "the", "quay", "pump", "is", "due", "in", "March", "창고", "640"]


def tickets(count: int) -> Iterator[list[object]]:
    """Each has a text of its own, of 80 words."""
    draw = random.Random(0)
    for number in range(count):
        yield [f"T-{number}", f"Customer {number % 900}", number / 4, " ".join(draw.choices(_WORDS, k=80))]


def write(file: Path, count: int) -> None:
    if file.suffix == ".xlsx":
        with xlsxwriter.Workbook(file) as book:  # with shared strings, as Excel saves it
            sheet = book.add_worksheet()
            for number, cells in enumerate([_HEADINGS, *tickets(count)]):
                sheet.write_row(number, 0, cells)
        return
    with file.open("w", encoding="utf-8", newline="") as out:
        if file.suffix == ".csv":
            csv.writer(out).writerows([_HEADINGS, *tickets(count)])
        else:
            out.writelines(json.dumps(dict(zip(_HEADINGS, cells, strict=True))) + "\n" for cells in tickets(count))


def submit(site: Site, file: Path, expected: int, *options: str) -> Use:
    use = measure(site, "submit", file, "--rows", "body", "--id-column", "id", *options)
    if (queued := site.json("status", "last")["documents"]["queued"]) != expected:
        raise SystemExit(f"{queued} rows were queued, and not {expected}.")
    return use


def main() -> None:
    print("| File | Rows | First night | Second, with `--new-only` |\n|---|---|---|---|")
    for suffix in ("csv", "xlsx", "jsonl"):
        for count in _COUNTS:
            with tempfile.TemporaryDirectory() as scratch:
                site, file = Site(scratch), Path(scratch, f"tickets.{suffix}")
                site("models", "pull")
                write(file, count)
                first = submit(site, file, count)
                write(file, count + 100)
                second = submit(site, file, 100, "--new-only")
                print(f"| {suffix.upper()} | {count:,} | {first} | {second} |", flush=True)


if __name__ == "__main__":
    main()
