"""Writes LABEL/*.txt from NLTK's Reuters-21578: the test stories that have just one of four topics."""

import argparse
from pathlib import Path

_LABELS = {"earn": "company earnings", "acq": "mergers and acquisitions", "crude": "crude oil", "trade": "world trade"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="corpora/reuters of nltk_data")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    for line in (options.corpus / "cats.txt").read_text().splitlines():
        name, topic, *others = line.split()
        if name.startswith("test/") and topic in _LABELS and not others:
            (folder := options.folder / _LABELS[topic]).mkdir(parents=True, exist_ok=True)
            (folder / f"{Path(name).name}.txt").write_text((options.corpus / name).read_text("latin-1"))


if __name__ == "__main__":
    main()
