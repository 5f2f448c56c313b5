"""What quoting, review marks and five fields add to the time of a written summary and a label."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import product, race

_FIELDS = ("who:text", "amount:money", "due:date", "count:number", "urgent:yes-no")
_SIDES = {
    "Written, with no label marked": ("--summary-style", "written", "--min-confidence", "0"),
    "The default": ("--summarize",),
    "With five fields": ("--summarize", *(f"--field={field}" for field in _FIELDS)),
}
_TURN_SECONDS = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int, default=16)
    options = parser.parse_args()
    texts = [file.read_text() for file in product.draw(options.data, options.documents, seed=3)]
    labels = ("--labels", ",".join(product.labels_of(options.data)))
    with ExitStack() as stack:
        entrants: list[tuple[race.Entrant, float]] = []
        for task in _SIDES.values():
            folder, home = product.prepare(Path(stack.enter_context(tempfile.TemporaryDirectory())), texts, False)
            entering = race.enter_nightmill(home, folder, *labels, *task, is_second=bool(entrants))
            entrants.append((stack.enter_context(entering), _TURN_SECONDS))
        results = race.race(entrants)
    for side, result in zip(_SIDES, results, strict=True):
        print(f"{side}: {result.seconds:.1f} s, {result.seconds / results[0].seconds:.3f} times the first.")


if __name__ == "__main__":
    main()
