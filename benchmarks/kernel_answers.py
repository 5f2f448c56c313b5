"""How far our kernels change the answers, and whether an answer depends on the rest of its batch."""

import argparse
import math
import os
import statistics
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import product
from jobs.settings import load_settings
from worker.engine.loading import load_model
from worker.engine.request import Batch, Chunk, Feed, Request
from worker.engine.runner import Runner
from worker.models.sizing import Limits

_SIDES = ("auto", "off")
_PASSAGE_TOKENS, _PASSAGES_AT_ONCE = 128, 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("labels", "slots", "perplexity"))
    parser.add_argument("data", type=Path, help="a folder of LABEL/*.txt")
    parser.add_argument("--documents", type=int)
    parser.add_argument("--model", default="granite-1b")
    options = parser.parse_args()
    files = product.draw(options.data, options.documents, seed=2)
    task = ("--labels", ",".join(product.labels_of(options.data)), "--model", options.model)
    if options.measure == "labels":
        _labels(files, task)
    elif options.measure == "slots":
        _slots(files, task)
    else:
        _perplexity(files, Path(product.model_file(options.model)))


def _rows(files: list[Path], *task: str, **variables: str) -> list[dict[str, Any]]:
    with mock.patch.dict(os.environ, variables):
        return product.run(files, *task, is_tuned=False).rows


def _same(key: str, first: list[dict[str, Any]], second: list[dict[str, Any]]) -> str:
    return f"{sum(answer[key] == other[key] for answer, other in zip(first, second, strict=True))} of {len(first)}"


def _labels(files: list[Path], task: tuple[str, ...]) -> None:
    ours, off = (_rows(files, *task, NIGHTMILL_KERNELS=side) for side in _SIDES)
    truths = [{"label": file.parent.name} for file in files]
    print(f"The same: {_same('label', ours, off)}.")
    print(f"Right: {_same('label', ours, truths)}, and with kernels off {_same('label', off, truths)}.")


def _slots(files: list[Path], task: tuple[str, ...]) -> None:
    alone, together = (_rows(files, "--summarize", *task, NIGHTMILL_SLOTS=slots) for slots in ("1", "16"))
    for key in ("label", "confidence", "summary"):
        print(f"The same {key} with 1 slot and 16: {_same(key, alone, together)}.")


def _perplexity(files: list[Path], path: Path) -> None:
    ours, off = (_surprises(files, path, side) for side in _SIDES)
    error = statistics.stdev(ours - off) / math.sqrt(len(ours))
    print(f"Perplexity: {math.exp(ours.mean()):.3f}, and with kernels off {math.exp(off.mean()):.3f}.")
    print(f"The change over {len(ours):,} tokens is {math.expm1((ours - off).mean()):+.2%} ± {error:.2%}.")


def _surprises(files: list[Path], path: Path, kernels: str) -> np.ndarray:
    """Of each token of the texts' beginnings, in nats. They are fed one by one, as each needs logits."""
    surprises, request = [], Request(Feed([], []), 0)
    settings = load_settings(kernels=kernels)
    with load_model(settings, path, print) as model:
        limits = Limits(_PASSAGES_AT_ONCE, _PASSAGES_AT_ONCE * _PASSAGE_TOKENS, 256)
        runner = Runner(model, limits, len(product.cpus()))
        texts = [model.vocabulary.plain(file.read_text())[:_PASSAGE_TOKENS] for file in files]
        for first in range(0, len(texts), _PASSAGES_AT_ONCE):
            runner.restart([])
            some = texts[first : first + _PASSAGES_AT_ONCE]
            for at in range(max(map(len, some)) - 1):
                chunks = [Chunk(request, n, at, [text[at]], True) for n, text in enumerate(some) if at + 1 < len(text)]
                for number, logits in runner.run(Batch([], [], chunks))[0].items():
                    shifted = logits.astype(float) - logits.max()
                    surprises.append(math.log(np.exp(shifted).sum()) - shifted[some[number][at + 1]])
        runner.close()
    return np.array(surprises)


if __name__ == "__main__":
    main()
