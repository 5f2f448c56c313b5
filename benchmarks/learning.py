"""What corrections teach, replayed on the scores and vectors that finished jobs have stored. No model runs.

The jobs are those of the configured home, such as `nightmill eval` leaves. Every figure is of documents that were not
reviewed.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from benchmarks import product
from jobs.errors import NightmillError
from jobs.learning.fingerprints import fingerprint
from jobs.learning.learner import Example, Learner
from jobs.learning.resemblance import Floats
from jobs.settings import load_settings
from jobs.store.queries import find_job, job_row
from jobs.store.schema import open_database
from jobs.task.label import DOUBT_BELOW
from jobs.task.vectors import decode_vector

FEWEST_LEFT = 20
Trial = tuple[str, Sequence[Example], Sequence[Example]]  # its name, the reviewed documents and those to label


@dataclass(frozen=True)
class Folder:
    name: str
    labels: list[str]
    documents: list[Example]  # with their right labels


def read_folder(connection: Connection, job_id: int) -> Folder:
    job = job_row(connection, job_id)
    examples = [
        Example(label, fingerprint(row.content), decode_vector(row.vector), row.scores)
        for row in product.answered_documents(connection, job_id)
        if (label := product.right_label(row, job.labels)) and row.scores and row.vector
    ]
    if len(examples) <= FEWEST_LEFT:
        raise NightmillError(f"Job {job_id} has only {len(examples)} rows with scores, a vector and a right label.")
    return Folder(Path(job.source).stem, job.labels, examples)


def trials(folder: Folder, seed: int) -> Iterator[Trial]:
    """Yield ways to review. Those that are not at random choose from one half of the folder, and label the other."""
    shuffled = random.Random(seed).sample(folder.documents, len(folder.documents))
    few = 3 * len(folder.labels)
    for each in (1, 3, 10):
        count = each * len(folder.labels)
        if count <= len(shuffled) - FEWEST_LEFT:
            yield f"{each} a label, at random", shuffled[:count], shuffled[count:]
            if each > 1:
                words_alone = [replace(example, vector=None, scores=None) for example in shuffled[:count]]
                yield f"{each} a label, with no vectors", words_alone, shuffled[count:]
    offered, rest = shuffled[::2], shuffled[1::2]
    scores = _scores(folder, offered)
    errors = [offered[at] for at in np.flatnonzero(~_are_right(folder, offered, scores))]
    yield "3 a label, least sure first", [offered[at] for at in scores.max(axis=1).argsort()[:few]], rest
    yield "3 errors in all", errors[:3], rest
    yield "3 a label, only errors", errors[:few], rest
    common = shuffled[0].label
    yield "only one label", [example for example in offered if example.label == common][:few], rest
    for share in (0.7, 1):
        reviewed = _skewed(offered, common, share)
        random.Random(seed).shuffle(reviewed)
        yield f"one label has {share:.0%} of the folder", reviewed[:few], _skewed(rest, common, share)


def _skewed(examples: Sequence[Example], common: str, share: float) -> list[Example]:
    commons = [example for example in examples if example.label == common]
    others = [example for example in examples if example.label != common]
    return commons + others[: round(len(commons) * (1 - share) / share)]


def _scores(folder: Folder, examples: Sequence[Example]) -> Floats:
    return np.array([[(example.scores or {})[label] for label in folder.labels] for example in examples])


def _are_right(folder: Folder, examples: Sequence[Example], scores: Floats) -> NDArray[np.bool_]:
    return np.asarray(scores.argmax(axis=1) == [folder.labels.index(example.label) for example in examples])


def measure(folder: Folder, reviewed: Sequence[Example], rest: Sequence[Example]) -> list[float]:
    """Return the share right, the share marked and the calibration error: without learning, and then with it."""
    scores, vectors = _scores(folder, rest), np.array([example.vector for example in rest])
    taught = Learner(folder.labels, reviewed).chances([example.fingerprint for example in rest], vectors, scores)
    figures = []
    for chances in (np.exp(scores), taught):
        right, confidences = _are_right(folder, rest, chances), chances.max(axis=1)
        gaps = np.bincount(np.digitize(confidences, (0.5, 0.7, 0.8, 0.9, 0.95)), confidences - right)
        figures += [right.mean(), (confidences < DOUBT_BELOW).mean(), np.abs(gaps).sum() / len(rest)]
    return figures


def print_table(folders: Sequence[Folder], seeds: int) -> None:
    runs: dict[str, dict[int, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for number, folder in enumerate(folders):
        for name, reviewed, rest in (trial for seed in range(seeds) for trial in trials(folder, seed)):
            if reviewed and rest:
                runs[name][number].append(measure(folder, reviewed, rest))
    headings = ["Reviews", *(folder.name for folder in folders), "Mean gain", "Right", "Marked", "Calibration error"]
    print("Each set's cell is the gain in points. The last three are means over the sets, before and after.\n")
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name, by_folder in runs.items():
        means = {number: np.mean(figures, axis=0) for number, figures in by_folder.items()}
        gains = {number: f"{100 * (mean[3] - mean[0]):+.1f}" for number, mean in means.items()}
        before, after = np.mean(list(means.values()), axis=0).reshape(2, 3)
        cells = [name, *(gains.get(number, "") for number in range(len(folders)))]
        cells += [f"{100 * (after[0] - before[0]):+.1f}", *(f"{before[at]:.0%} → {after[at]:.0%}" for at in (0, 1))]
        print(f"| {' | '.join(cells)} | {before[2]:.2f} → {after[2]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="ids, or `last`")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    try:
        with closing(open_database(load_settings())) as database, database.read() as connection:
            job_ids = [find_job(connection, job) for job in options.jobs]
            folders = [read_folder(connection, job_id) for job_id in job_ids]
    except NightmillError as error:
        parser.error(str(error))
    print_table(folders, options.seeds)


if __name__ == "__main__":
    main()
