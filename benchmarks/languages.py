"""How many documents are summarized in their own script. Each is a few files of a folder, joined."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import product
from jobs.task.languages import script_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int, default=30)
    parser.add_argument("--join", type=int, default=3, help="files to a document")
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files = product.draw(options.data, options.documents * options.join, seed=1)
    groups = (files[start : start + options.join] for start in range(0, len(files), options.join))
    texts = [" ".join(file.read_text().strip() for file in group) for group in groups]
    with tempfile.TemporaryDirectory() as scratch:
        for number, text in enumerate(texts):
            Path(scratch, f"{number:04}.txt").write_text(text)
        rows = product.run(sorted(Path(scratch).iterdir()), "--summary-style", "written", "--model", options.model).rows
    for row in rows:
        print(row["summary"] or row["error"], f"[{row['review']}]" if row["review"] else "")
    same = sum(script_of(row["summary"] or "") == script_of(text) for row, text in zip(rows, texts, strict=True))
    print(
        f"{same} of {len(rows)} in the document's script; {sum(bool(row['review']) for row in rows)} marked for review"
    )


if __name__ == "__main__":
    main()
