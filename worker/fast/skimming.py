"""What the embedding model does for a guess: it gives the vectors of each text's start and of each label."""

import numpy as np

from jobs.store.step_types import Cost, Outcome
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.vectors import Vector, encode_vector
from worker.answers import prompts
from worker.answers.reader import Reader


def skim(reader: Reader, text: str) -> Outcome:
    before = reader.embedding_seconds
    vector = encode_vector(reader.embed(text))
    return Outcome({"vector": vector}, Cost(embedding_seconds=reader.embedding_seconds - before))


def label_vectors(reader: Reader, task: Task) -> Vector:
    return np.array([reader.embed(prompts.to_embed(*label)) for label in task.question(Label).described.items()])
