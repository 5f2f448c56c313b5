"""What the embedding model does for a guess: it gives the vectors of each text's start and of each label."""

from jobs.store.step_types import Cost, Outcome
from jobs.task import Task
from jobs.task.label import Label
from jobs.task.vectors import Vector, encode_vector
from worker.answers.choosing import LABEL_WORDING, option_vectors
from worker.answers.reader import Reader


def skim(reader: Reader, text: str) -> Outcome:
    before = reader.embedding_seconds
    vector = encode_vector(reader.embed(text))
    return Outcome({"vector": vector}, Cost(embedding_seconds=reader.embedding_seconds - before))


def label_vectors(reader: Reader, task: Task) -> Vector:
    return option_vectors(task.question(Label).described, LABEL_WORDING, reader.embed)
