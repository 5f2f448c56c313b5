"""Nightmill against its three peers, on the same model file, cores and documents.

Run `nightmill tune` first: Nightmill runs as it is tuned in your home.
"""

import argparse
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks import peers, product, race

SIDES = ("Nightmill", "Tuned llama-server", "Stock llama-server", "The bindings in a loop")
# Only to keep the sides in step.
_TURN_SECONDS = {True: (1.5, 1.9, 3.5, 4.2), False: (2.0, 2.3, 2.9, 3.4)}
_MARKED = re.compile(r"(<!-- benchmarks\.throughput -->\n).*?(<!-- end -->)", re.DOTALL)

Results = dict[str, list[race.Result]]  # by the kind of work, in the order of SIDES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--server", type=Path, required=True, help="the llama-server program")
    parser.add_argument("--documents", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--page", type=Path, help="docs/performance.md, to get the table, and the chart beside it")
    options = parser.parse_args()
    files, labels = product.draw(options.data, options.documents, options.seed), product.labels_of(options.data)
    task = ("--labels", ",".join(labels), "--model", options.model)

    # Alone and unfrozen, it shows how many tokens the peers must write, and where a worker's time goes.
    alone = product.run(files, "--summarize", *task)
    budgets = [row["output_tokens"] for row in alone.rows]
    print(f"Alone, the whole command took {alone.seconds:.0f} s.")
    print(f"Time outside llama_decode: {1 - alone.stats['busy_seconds'] / alone.work_seconds:.2%}\n", flush=True)
    results: Results = {}
    for work, tokens in (("Summarize and classify", budgets), ("Classify", None)):
        results[work] = _race(files, labels, options.server, options.model, task, tokens)
        print(table := _table(results, [file.parent.name for file in files]), end="\n\n", flush=True)
    ours, *theirs = (sum(one.output_tokens for one in side.answers) for side in results["Summarize and classify"])
    if any(abs(written / ours - 1) > 0.05 for written in theirs):
        raise SystemExit("The sides' output tokens differ by more than 5%, so their times cannot be compared.")
    if options.page:
        options.page.write_text(_MARKED.sub(lambda found: f"{found[1]}{table}\n{found[2]}", options.page.read_text()))
        options.page.with_name("throughput.svg").write_text(_chart(results))


def _race(
    files: list[Path], labels: list[str], server: Path, model: str, task: tuple[str, ...], budgets: list[int] | None
) -> list[race.Result]:
    texts = [file.read_text() for file in files]
    with ExitStack() as stack:
        folder, home = product.prepare(Path(stack.enter_context(tempfile.TemporaryDirectory())), texts)
        path, cpus, context = product.model_file(model), product.cpus(), peers.context_tokens(texts)
        summary = ("--summarize",) if budgets else ()
        entrants = [stack.enter_context(race.enter_nightmill(home, folder, *task, *summary))]
        for peer in (
            peers.server(server, path, cpus, context),
            peers.server(server, path, cpus),
            peers.binding_loop(path, cpus, context),
        ):
            entrants.append(
                race.enter_peer(stack.enter_context(peer), lambda it: it.answer_all(texts, labels, budgets))
            )
        return race.race(list(zip(entrants, _TURN_SECONDS[bool(budgets)], strict=True)))


def _per_hour(result: race.Result) -> float:
    return 3600 * len(result.answers) / result.seconds


def _table(results: Results, truths: list[str]) -> str:
    lines = ["| Work | Side | Documents an hour | Nightmill's lead | Prompt tokens | Output tokens | Labels right |"]
    lines.append("|---|---|---|---|---|---|---|")
    for work, sides in results.items():
        for name, side in zip(SIDES, sides, strict=True):
            right = sum(answer.label == truth for answer, truth in zip(side.answers, truths, strict=True))
            cells = (
                work if side is sides[0] else "",
                name,
                f"{_per_hour(side):,.0f}",
                "" if side is sides[0] else f"{side.seconds / sides[0].seconds:.2f}×",
                f"{sum(answer.prompt_tokens for answer in side.answers):,}",
                f"{sum(answer.output_tokens for answer in side.answers):,}",
                f"{right} of {len(truths)}",
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _chart(results: Results) -> str:
    left, longest, y, shapes = 170, 400, 4, []
    fastest = max(_per_hour(side) for sides in results.values() for side in sides)
    for work, sides in results.items():
        shapes.append(f'<text x="12" y="{(y := y + 26)}" font-weight="bold">{escape(work)}: documents an hour</text>')
        for name, side in zip(SIDES, sides, strict=True):
            width, y = round(longest * _per_hour(side) / fastest), y + 24
            colour = "#2563a8" if side is sides[0] else "#a5b1bf"
            shapes += [
                f'<text x="{left - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{left}" y="{y - 13}" width="{width}" height="17" fill="{colour}"/>',
                f'<text x="{left + width + 6}" y="{y}">{_per_hour(side):,.0f}</text>',
            ]
        y += 8
    size = f'width="640" height="{y + 10}"'
    style = 'font-family="sans-serif" font-size="13" fill="#333"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}><rect {size} fill="#fff"/>{"".join(shapes)}</svg>\n'


if __name__ == "__main__":
    main()
