"""The share of labels that are right, on a folder whose subfolders are the labels."""

import argparse
import statistics
from collections import Counter
from pathlib import Path

from benchmarks import product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--documents", type=int, help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files = product.draw(options.data, options.documents, options.seed)
    labels = product.labels_of(options.data)
    run = product.run(files, "--labels", ",".join(labels), "--model", options.model)
    answers = [(file.parent.name, row["label"], row["confidence"]) for file, row in zip(files, run.rows, strict=True)]
    right = sum(truth == label for truth, label, _ in answers)
    print(f"{options.data.name}: {right} of {len(files)} right ({right / len(files):.1%}), {len(labels)} labels")
    print(f"mean confidence {statistics.mean(confidence for *_, confidence in answers):.1%}")
    print(
        f"{3600 * len(files) / run.seconds:.0f} documents an hour, peak {run.stats['peak_memory_bytes'] / 1e9:.2f} GB"
    )
    for (truth, label), count in Counter(answer[:2] for answer in answers if answer[0] != answer[1]).most_common(5):
        print(f"{count:4} of {truth} taken for {label}")


if __name__ == "__main__":
    main()
