"""Recall and precision of the words read from web pages, beside trafilatura's. It needs `pip install trafilatura`."""

import argparse
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import trafilatura

from jobs.intake.extract import extract

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+")  # Chinese has no spaces
READERS: dict[str, Callable[[Path], str]] = {
    "Nightmill": lambda page: extract(page)[0].text,
    "trafilatura": lambda page: trafilatura.extract(page.read_bytes(), include_comments=False) or "",
}


def score(read: str, article: str) -> tuple[float, float]:
    extracted, wanted = (Counter(_WORD.findall(text.lower())) for text in (read, article))
    both = (extracted & wanted).total()
    return both / wanted.total(), both / max(1, extracted.total())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of NAME.html, each with its NAME.article.txt")
    pages = sorted(parser.parse_args().folder.glob("*.html"))
    print(f"| Reader, on {len(pages)} pages | Recall | Precision | Least recall | Least precision |")
    print("|---|---|---|---|---|")
    for name, reader in READERS.items():
        scores = {page.stem: score(reader(page), page.with_suffix(".article.txt").read_text()) for page in pages}
        columns = [{page: both[which] for page, both in scores.items()} for which in (0, 1)]
        means = [f"{mean(column.values()):.3f}" for column in columns]
        least = [f"{min(column.values()):.2f} (`{min(column, key=column.__getitem__)}`)" for column in columns]
        print(f"| {name} | {' | '.join([*means, *least])} |")


if __name__ == "__main__":
    main()
