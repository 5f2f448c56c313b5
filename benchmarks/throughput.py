"""Summarize and classify: `nightmill run` against stock llama-server, turn and turn about.

Both have the same model file, cores and documents. Nightmill is timed as a whole command; the server
is timed from its first request, with the model loaded.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from benchmarks import llama_server, product


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--server", type=Path, required=True, help="the llama-server program")
    parser.add_argument("--documents", type=int, default=30, help="in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1, help="of the first round; each round draws afresh")
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        model = product.nightmill(Path(home), "models", "pull", options.model).strip()
        cpus = json.loads(product.nightmill(Path(home), "doctor", "--json"))["core_sets"][0]
    labels = product.labels_of(options.data)
    print("| Round | Side | Seconds | Documents an hour | Prompt tokens | Output tokens | Labels right |")
    print("|---|---|---|---|---|---|---|")
    times = []
    for number in range(options.rounds):
        files = product.draw(options.data, options.documents, options.seed + number)
        times.append(_round(number + 1, files, labels, options.server, model, cpus))
    ratios = ", ".join(f"{theirs / ours:.2f}" for ours, theirs in times)
    print(f"\nNightmill is {sum(t for _, t in times) / sum(t for t, _ in times):.2f}x as fast (by round: {ratios}).")


def _round(
    number: int, files: list[Path], labels: list[str], server: Path, model: str, cpus: list[int]
) -> tuple[float, float]:
    def report(side: str, seconds: float, prompt_tokens: int, output_tokens: str, answers: list[str]) -> None:
        right = sum(file.parent.name == answer for file, answer in zip(files, answers, strict=True))
        cells = (number, side, f"{seconds:.0f}", f"{3600 * len(files) / seconds:.0f}", prompt_tokens, output_tokens)
        print("|", " | ".join(map(str, cells)), f"| {right} of {len(files)} |", flush=True)

    cores = ",".join(map(str, cpus))
    ours = product.run(files, "--summarize", "--labels", ",".join(labels), "--model", model, "--cores", cores)
    budgets = [row["output_tokens"] for row in ours.rows]
    report("Nightmill", ours.seconds, ours.stats["prompt_tokens"], str(sum(budgets)), [r["label"] for r in ours.rows])
    with llama_server.serve(server, model, cpus) as client:
        started = time.perf_counter()
        theirs = llama_server.answer_all(client, [file.read_text() for file in files], labels, budgets)
        seconds = time.perf_counter() - started
    in_labels = sum(answer.label_tokens for answer in theirs)
    written = in_labels + sum(answer.summary_tokens for answer in theirs)
    read = sum(answer.prompt_tokens for answer in theirs)
    report("llama-server", seconds, read, f"{written} ({in_labels} in labels)", [answer.label for answer in theirs])
    if abs(written / sum(budgets) - 1) > 0.05:
        raise SystemExit("The two sides' output tokens differ by more than 5%, so their times cannot be compared.")
    return ours.seconds, seconds


if __name__ == "__main__":
    main()
