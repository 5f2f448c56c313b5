"""`--fast` on a whole folder, in turns with a full read of some of it, which gives the gain and the true agreement."""

import argparse
import json
import random
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import product, race
from jobs.task import Task

_TURN_SECONDS = 4.0
_LIKELY_GAIN = 2.5  # It only keeps the two sides in step.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int, help="drawn at random; default: all")
    parser.add_argument("--timed", type=int, default=50, help="how many of them are also read in full")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files, labels = product.draw(options.data, options.documents, options.seed), product.labels_of(options.data)
    texts = [file.read_text() for file in files]
    timed = random.Random(options.seed).sample(range(len(texts)), min(len(texts), options.timed))
    task = ("--labels", ",".join(labels), "--model", options.model)
    weights = [Task.of(labels=labels).weight(len(text.encode())) for text in texts]
    scale = sum(weights) / sum(weights[number] for number in timed)

    with tempfile.TemporaryDirectory() as scratch:
        folder, home = product.prepare(Path(scratch, "all"), texts)
        some, other_home = product.prepare(Path(scratch, "some"), [texts[number] for number in timed])
        with (
            race.enter_nightmill(home, folder, *task, "--fast") as fast_side,
            race.enter_nightmill(other_home, some, *task, is_second=True) as full_side,
        ):
            fast, full = race.race([(fast_side, _TURN_SECONDS), (full_side, _TURN_SECONDS * _LIKELY_GAIN / scale)])
        print(json.dumps(json.loads(product.nightmill(home, "stats", "last", "--json"))["fast"], indent=2))
    print(f"--fast: {fast.seconds:.0f} s, {3600 * len(texts) / fast.seconds:,.0f} documents an hour")
    print(f"A full read: {full.seconds:.0f} s for {len(timed)}; {scale * full.seconds / fast.seconds:.2f}× as long")
    same = sum(fast.answers[number].label == answer.label for number, answer in zip(timed, full.answers, strict=True))
    right = fmean(answer.label == file.parent.name for answer, file in zip(fast.answers, files, strict=True))
    print(f"Labels that are a full read's: {same} of {len(timed)}. Right with --fast: {right:.1%}")


if __name__ == "__main__":
    main()
