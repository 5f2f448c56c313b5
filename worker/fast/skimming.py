"""What the embedding model does for a guess: it gives the vectors of each text's start and of each label."""

import numpy as np

from jobs.store.step_types import Cost, Outcome
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.label_lists import catch_all
from jobs.task.vectors import Vector, encode_vector
from worker.answers.choosing import LABEL_WORDING, option_vectors
from worker.answers.reader import Reader


def skim(reader: Reader, text: str) -> Outcome:
    before = reader.embedding_seconds
    vector = encode_vector(reader.embed(text))
    return Outcome({"vector": vector}, Cost(embedding_seconds=reader.embedding_seconds - before))


def label_vectors(reader: Reader, task: Task) -> Vector:
    """Return a row for each label. The catch-all has no meaning to embed, so it gets the mean of the others."""
    labels = task.question(Label).described
    vectors = option_vectors(labels, LABEL_WORDING, reader.embed)
    unnamed = catch_all(labels)
    is_named = np.array([label != unnamed for label in labels])
    vectors[~is_named] = vectors[is_named].mean(axis=0)
    return vectors
