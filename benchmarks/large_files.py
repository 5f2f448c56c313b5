"""Time and peak memory of `submit`, on archives of 950 MB of text and on a sheet of three million cells."""

import random
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import xlsxwriter

from benchmarks.memory import measure
from tests.support.site import Site

_WORDS = ["harbour", "lease", "rent", "of", "the", "quay", "pump", "is", "due", "in", "March", "창고", "640"]


def archive(members: int, file: Path) -> None:
    line = random.Random(0)
    block = "".join(" ".join(line.choices(_WORDS, k=12)) + ".\n" for _ in range(1000)).encode()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for number in range(members):
            packed.writestr(f"{number}.txt", b"%d\n" % number + block * round(950e6 / members / len(block)))


def sheet(file: Path) -> None:
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        cells = book.add_worksheet("Ledger")
        for row in range(300_000):
            cells.write_row(row, 0, [row, *_WORDS[row % 9 : row % 9 + 4], *(row / part for part in (1, 2, 4, 5, 8))])


def main() -> None:
    files: dict[str, tuple[str, Callable[[Path], None]]] = {
        "A ZIP of 1,000 texts, 950 MB in all": ("a.zip", partial(archive, 1000)),
        "A ZIP of 20 texts, 950 MB in all": ("a.zip", partial(archive, 20)),
        "An XLSX of 300,000 rows by 10 columns": ("a.xlsx", sheet),
    }
    print("| File | `submit` |\n|---|---|")
    for title, (name, make) in files.items():
        with tempfile.TemporaryDirectory() as scratch:
            site = Site(scratch)
            site("models", "pull")
            make(Path(scratch, name))
            use = measure(site, "submit", Path(scratch, name))
            if site.json("status", "last")["documents"]["failed"]:
                raise SystemExit(f"{title} could not be read.")
            print(f"| {title} | {use} |", flush=True)


if __name__ == "__main__":
    main()
