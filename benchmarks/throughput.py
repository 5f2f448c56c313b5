"""Nightmill, untuned, against itself without its kernels and against its peers, on the same cores and documents."""

import argparse
import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks import peers, product, race
from jobs.stats.charts import svg_document


@dataclass(frozen=True)
class Side:
    name: str
    costs: dict[str, float]  # roughly its time over ours, by the kind of work; only to keep the sides in step


WORK = {"summarize": "Summarize and classify", "classify": "Classify"}
SIDES = {
    "ours": Side("Nightmill", {"summarize": 1, "classify": 1}),
    "off": Side("Nightmill, kernels off", {"summarize": 2.7, "classify": 2.3}),
    "tuned": Side("Tuned llama-server", {"summarize": 2.9, "classify": 2.4}),
    "stock": Side("Stock llama-server", {"summarize": 7, "classify": 5}),
    "vllm": Side("vLLM", {"summarize": 2.5, "classify": 2.5}),
}
_OUR_TURN_SECONDS = 1.5
_MARKED = re.compile(r"(<!-- benchmarks\.throughput -->\n).*?(<!-- end -->)", re.DOTALL)

Results = dict[str, dict[str, race.Result]]  # by the keys of WORK, then of SIDES


def main() -> None:
    options = _options()
    files, labels = product.draw(options.data, options.documents, options.seed), product.labels_of(options.data)
    texts, task = [file.read_text() for file in files], ("--labels", ",".join(labels), "--model", options.model)
    # The peers are told how much to write. Nightmill cannot be, with its kernels or without.
    budgeted = [side for side in options.sides if side not in ("ours", "off")]
    results: Results = {}
    with ExitStack() as stack:
        # Its start takes minutes, so one serves for both kinds of work.
        vllm = None
        if "vllm" in options.sides:
            vllm = stack.enter_context(peers.vllm(options.vllm, options.checkpoint, product.cpus(), texts))
        for work in options.work:
            budgets = _budgets(files, task) if work == "summarize" and budgeted else None
            results[work] = _race(options, work, texts, labels, task, budgets, vllm)
            print(table := _table(results, [file.parent.name for file in files]), end="\n\n", flush=True)
    if sides := results.get("summarize"):
        written = {side: sum(answer.output_tokens for answer in result.answers) for side, result in sides.items()}
        if any(abs(written[side] / written["ours"] - 1) > 0.05 for side in budgeted):
            raise SystemExit("The sides' output tokens differ by more than 5%, so their times cannot be compared.")
    if options.page:
        options.page.write_text(_MARKED.sub(lambda marks: f"{marks[1]}{table}\n{marks[2]}", options.page.read_text()))
        options.page.with_name("throughput.svg").write_text(_chart(results))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--server", type=Path, help="the llama-server program")
    parser.add_argument("--vllm", type=Path, metavar="PYTHON", help="that of an environment with vLLM's CPU build")
    parser.add_argument("--checkpoint", type=Path, metavar="DIR", help="the model's safetensors, for vLLM")
    parser.add_argument("--sides", nargs="+", choices=SIDES, help="ours always runs; default: all that can")
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK), help="default: both")
    parser.add_argument("--documents", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--page", type=Path, help="docs/measurements.md, to get the table and a chart beside it")
    options = parser.parse_args()
    if bool(options.vllm) != bool(options.checkpoint):
        parser.error("--vllm and --checkpoint go together")
    lacking = {} if options.server else {"tuned": "--server", "stock": "--server"}
    lacking |= {} if options.vllm else {"vllm": "--vllm and --checkpoint"}
    wanted = options.sides or SIDES.keys() - lacking.keys()
    options.sides = [side for side in SIDES if side == "ours" or side in wanted]
    for side in options.sides:
        if side in lacking:
            parser.error(f"the side {side} needs {lacking[side]}")
    return options


def _budgets(files: list[Path], task: tuple[str, ...]) -> list[int]:
    """Alone and unfrozen, Nightmill shows how many tokens the peers must write, and where a worker's time goes."""
    alone = product.run(files, "--summarize", *task, is_tuned=False)
    print(f"Alone, the whole command took {alone.seconds:.0f} s.")
    print(f"Time outside llama_decode: {1 - alone.stats['busy_seconds'] / alone.work_seconds:.2%}\n", flush=True)
    return [row["output_tokens"] for row in alone.rows]


def _race(
    options: argparse.Namespace,
    work: str,
    texts: list[str],
    labels: list[str],
    task: tuple[str, ...],
    budgets: list[int] | None,
    vllm: peers.BatchPeer | None,
) -> dict[str, race.Result]:
    path, cpus, context = product.model_file(options.model), product.cpus(), peers.context_tokens(texts)
    summary = ("--summarize",) if work == "summarize" else ()
    starts = {
        "tuned": lambda: peers.server(options.server, path, cpus, context),
        "stock": lambda: peers.server(options.server, path, cpus),
    }

    def answer_all(peer: peers.Peer | peers.BatchPeer) -> list[peers.Answer]:
        return peer.answer_all(texts, labels, budgets)

    with ExitStack() as stack:
        entrants = []
        for side in options.sides:
            if side in starts:
                entrant = race.enter_peer(stack.enter_context(starts[side]()), answer_all)
            elif side == "vllm" and vllm:
                entrant = race.enter_peer(vllm, answer_all)
            else:
                entrant = stack.enter_context(race.enter_untuned(texts, *task, *summary, has_kernels=side == "ours"))
            entrants.append((entrant, _OUR_TURN_SECONDS * SIDES[side].costs[work]))
        return dict(zip(options.sides, race.race(entrants), strict=True))


def _per_hour(result: race.Result) -> float:
    return 3600 * len(result.answers) / result.seconds


def _table(results: Results, truths: list[str]) -> str:
    lines = ["| Work | Side | Documents an hour | Nightmill's lead | Prompt tokens | Output tokens | Labels right |"]
    lines.append("|---|---|---|---|---|---|---|")
    for work, sides in results.items():
        for key, side in sides.items():
            right = sum(answer.label == truth for answer, truth in zip(side.answers, truths, strict=True))
            cells = (
                WORK[work] if key == "ours" else "",
                SIDES[key].name,
                f"{_per_hour(side):,.0f}",
                "" if key == "ours" else f"{side.seconds / sides['ours'].seconds:.2f}×",
                f"{sum(answer.prompt_tokens for answer in side.answers):,}",
                f"{sum(answer.output_tokens for answer in side.answers):,}",
                f"{right} of {len(truths)}",
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _chart(results: Results) -> str:
    return bars_svg(
        {
            f"{WORK[work]}: documents an hour": {SIDES[key].name: _per_hour(side) for key, side in sides.items()}
            for work, sides in results.items()
        }
    )


def bars_svg(groups: Mapping[str, Mapping[str, float]]) -> str:
    """Draw values, by title and then by name, as groups of bars. The first bar of each group stands out."""
    left, y, shapes = 170, 4, []
    scale = 400 / max(value for bars in groups.values() for value in bars.values())
    for title, bars in groups.items():
        y += 30
        shapes.append(f'<text class="title" x="12" y="{y}">{escape(title)}</text>')
        for number, (name, value) in enumerate(bars.items()):
            width, colour, y = round(scale * value), "#a5b1bf" if number else "#2563a8", y + 24
            shapes.append(f'<text x="{left - 8}" y="{y}" text-anchor="end">{escape(name)}</text>')
            shapes.append(f'<rect x="{left}" y="{y - 13}" width="{width}" height="17" fill="{colour}"/>')
            shapes.append(f'<text x="{left + width + 6}" y="{y}">{value:,.0f}</text>')
    return svg_document(640, y + 18, shapes)


if __name__ == "__main__":
    main()
