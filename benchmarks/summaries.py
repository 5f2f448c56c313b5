"""ROUGE-1 F of one-sentence summaries, stemmed and against each document's best reference."""

import argparse
import json
import statistics
from pathlib import Path

from rouge_score.rouge_scorer import RougeScorer

from benchmarks import peers, product
from worker.spans.sentences import sentence_ends


def first_sentence(text: str) -> str:
    return text[: next(iter(sentence_ends(text)), None)]


def rouge_1(summaries: list[str], references: list[list[str]]) -> list[float]:
    scorer = RougeScorer(["rouge1"], use_stemmer=True)
    return [scorer.score_multi(*pair)["rouge1"].fmeasure for pair in zip(references, summaries, strict=True)]


def report(sides: dict[str, list[str]], references: list[list[str]]) -> None:
    ours = rouge_1(sides["Nightmill"], references)
    print("| Side | ROUGE-1 | Nightmill's lead, with its standard error | Words |\n|---|---|---|---|")
    for side, summaries in sides.items():
        scores = rouge_1(summaries, references)
        leads = [our_score - other for our_score, other in zip(ours, scores, strict=True)]
        lead = f"{statistics.mean(leads):+.3f} ± {statistics.stdev(leads) / len(leads) ** 0.5:.3f}"
        words = statistics.mean(len(summary.split()) for summary in summaries)
        print(f"| {side} | {statistics.mean(scores):.3f} | {lead} | {words:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of texts")
    parser.add_argument("references", type=Path, help="JSON: a list of summaries for each file's name")
    parser.add_argument("--server", type=Path, help="the llama-server program")
    parser.add_argument("--model", default="granite-1b")
    parser.add_argument("--style", default="quoted")
    options = parser.parse_args()
    references = json.loads(options.references.read_text())
    files = [options.data / name for name in references]
    texts = [file.read_text() for file in files]
    ours = product.run(files, "--sentences", "1", "--summary-style", options.style, "--model", options.model)
    sides = {
        "Nightmill": [row["summary"] or "" for row in ours.rows],
        "First sentence": list(map(first_sentence, texts)),
    }
    if options.server:
        with peers.server(options.server, product.model_file(options.model), product.cpus()) as server:
            sides["llama-server"] = server.summarize_all(texts, 1)
        sides["llama-server, cut to a sentence"] = list(map(first_sentence, sides["llama-server"]))
    report(sides, list(references.values()))


if __name__ == "__main__":
    main()
