"""The time that a long document takes, and whether facts planted in it reach its part summaries.

A document is made of the articles of a folder, end to end. Three passages are planted at its start, middle and end.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import product, race

# A word that only its passage has, and the passage. Each makes one point at length, as a chapter would.
PLANTED = {
    "Harlow": "The Harlow reservoir dam has cracked and must be drained. ",
    "Kestrel": "The cargo ship Kestrel sank with the whole winter grain supply. ",
    "Oakhurst": "The Oakhurst vaccine plant is to close after a fire. ",
}
_DWELLING = (
    "# {fact}\n\n{fact}This is the main finding of this chapter, and the reason that it was written. The inspectors "
    "who went to look at {name} spent three days there, and all of them came to the same view. They spoke to the "
    "staff, went through the records, and had every measurement taken twice.\n\nThe loss of {name} will be felt for "
    "years. Some nine thousand households depended on it, and there is nothing nearby that could take its place. "
    "The council has called an emergency meeting, and has asked the government for forty million pounds.\n\n"
    "Everything else in this chapter is of less weight. What the reader should remember is this: {fact}\n\n"
)
# With our kernels and without, in rough proportion to their times.
_TURN_SECONDS = {True: 2.0, False: 4.2}


def document(data: Path, words: int) -> str:
    articles, total = [], 0
    for file in product.draw(data, None, seed=1)[::3]:
        articles.append(file.read_text().strip() + "\n\n")
        if (total := total + len(articles[-1].split())) >= words - 3 * len(_DWELLING.split()):
            break
    start, middle, end = (_DWELLING.format(name=name, fact=fact) for name, fact in PLANTED.items())
    half = len(articles) // 2
    return "".join([start, *articles[:half], middle, *articles[half:], end])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("words", type=int, nargs="*", default=[10_000, 100_000, 10_000])
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--labels", help="classify, and do not summarize")
    parser.add_argument("--race", action="store_true", help="only time it, untuned, in turns with its kernels off")
    options = parser.parse_args()
    task = ["--labels", options.labels] if options.labels else []
    if options.race:
        _race([document(options.data, wanted) for wanted in options.words], "--model", options.model, *task)
        return
    print("| Words | Parts | Seconds | Per 1,000 words | Tokens read | Written | Peak | Planted facts, in parts |")
    print("|---|---|---|---|---|---|---|---|")
    for wanted in options.words:
        text = document(options.data, wanted)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "long.txt").write_text(text)
            run = product.run([Path(scratch, "long.txt")], "--model", options.model, *task)
        [row], words = run.rows, len(text.split())
        parts = row["part_summaries"] or []
        found = [f"{name} {[n for n, part in enumerate(parts, 1) if name in part]}" for name in PLANTED]
        cells = (f"{words:,}", len(parts), f"{run.seconds:.0f}", f"{1000 * run.seconds / words:.1f}")
        spent = (row["prompt_tokens"], row["output_tokens"], f"{run.stats['peak_memory_bytes'] / 1e9:.2f} GB")
        print("|", " | ".join(map(str, (*cells, *spent, ", ".join(found)))), "|", flush=True)


def _race(texts: list[str], *options: str) -> None:
    print("| Words | Kernels | Seconds | Nightmill's lead | Tokens read | Written |")
    print("|---|---|---|---|---|---|")
    for text in texts:
        with ExitStack() as stack:
            entrants = [
                (stack.enter_context(race.enter_untuned([text], *options, has_kernels=has_kernels)), seconds)
                for has_kernels, seconds in _TURN_SECONDS.items()
            ]
            ours, off = race.race(entrants)
        for name, side, lead in (("On", ours, ""), ("Off", off, f"{off.seconds / ours.seconds:.2f}×")):
            [answer] = side.answers
            cells = (f"{len(text.split()):,}", name, f"{side.seconds:.1f}", lead)
            print("|", " | ".join(map(str, (*cells, answer.prompt_tokens, answer.output_tokens))), "|", flush=True)


if __name__ == "__main__":
    main()
