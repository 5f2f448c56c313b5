"""How well the check of written sentences tells those that people found supported from the rest."""

import argparse
import json
from pathlib import Path
from statistics import fmean

from sklearn.metrics import roc_auc_score

from worker.spans.passages import passages
from worker.spans.support import WEAK, Nearness, is_clear, support


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", type=Path, help="JSON Lines of {source, document, claims: [{sentence, supported}]}")
    by_source: dict[str, list[tuple[bool, float, bool]]] = {}
    for article in map(json.loads, parser.parse_args().claims.read_text().splitlines()):
        nearness = Nearness(passages(article["document"]))
        for claim in article["claims"]:
            evidence = nearness.evidence(sentence := claim["sentence"])
            judged = (bool(claim["supported"]), support(sentence, evidence), is_clear(sentence, evidence[0]))
            by_source.setdefault(article["source"], []).append(judged)
    print("| Source | Sentences | Unsupported | AUROC | Unsupported, marked | Supported, marked | Kept | Rightly |")
    print("|---" * 8 + "|")
    for source, every in by_source.items():
        truths, scores, _ = zip(*every, strict=True)
        marked = [fmean(score < WEAK for is_true, score, _ in every if is_true == side) for side in (False, True)]
        kept = [is_true for is_true, _, is_kept in every if is_kept]
        figures = f"{truths.count(False)} | {roc_auc_score(truths, scores):.2f} | {marked[0]:.0%} | {marked[1]:.0%}"
        print(f"| {source} | {len(every)} | {figures} | {len(kept)} | {sum(kept)} |")


if __name__ == "__main__":
    main()
