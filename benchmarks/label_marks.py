"""On office documents: how many wrong labels are marked for review, and how good `--multi-label` is."""

import argparse
import json
from pathlib import Path

from benchmarks import product

OFFICE = Path(__file__).with_name("office")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `nightmill run`.")
    parser.add_argument("--data", type=Path, default=OFFICE, help="with docs/, references.json and labels.toml")
    options, task = parser.parse_known_args()
    references = json.loads((options.data / "references.json").read_text())
    files = [options.data / "docs" / name for name in references]
    rows = product.run(files, "--labels-file", str(options.data / "labels.toml"), *task).rows
    pairs = list(zip(references.values(), rows, strict=True))
    groups = {
        "Right": [row for truth, row in pairs if row["label"] == truth["label"]],
        "Wrong": [row for truth, row in pairs if truth["label"] not in (None, row["label"])],
        "No label fits": [row for truth, row in pairs if truth["label"] is None],
    }
    for name, some in groups.items():
        reviews = [row["review"] for row in some if row["review"]]
        fitting_none = sum("fit none" in review for review in reviews)
        print(f"{name}: {len(some)}; {len(reviews)} marked, {fitting_none} as fitting none.")
    fitting = [(set(truth["labels"]), set(row["labels"])) for truth, row in pairs if truth["labels"]]
    shared = sum(len(right & given) for right, given in fitting)
    given, right = (sum(len(pair[side]) for pair in fitting) for side in (1, 0))
    print(f"Where a label fits, {shared} of the {given} given are right, of {right} that fit.")


if __name__ == "__main__":
    main()
