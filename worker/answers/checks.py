"""Checks a model and a task at submit, without loading the model's weights."""

from pathlib import Path

from jobs.settings import Settings
from jobs.task import Task
from worker.answers.reader import Reader
from worker.answers.template import frame_for
from worker.engine.model import Model, ModelError
from worker.engine.shape import read_shape
from worker.models import tuned
from worker.models.memory_fit import wanted_limits
from worker.models.sizing import SMALLEST_CONTEXT_TOKENS, Limits

_MOST_SLOTS = 128


def open_usable(path: Path) -> Model:
    """Open the model, or raise ModelError unless it is a whole GGUF with a usable chat template."""
    model = Model.without_weights(path)
    try:
        frame_for(model, "")
    except BaseException:
        model.close()
        raise
    return model


def check_room(settings: Settings, model: Model, task: Task) -> None:
    """Raise ModelError if the questions leave a worker with these settings no room for a document."""
    tightest = Limits(_MOST_SLOTS, settings.context_tokens or SMALLEST_CONTEXT_TOKENS, settings.batch_tokens)
    try:
        Reader(model, task, tightest)
    except ModelError:  # Only now is it worth loading the model again, to learn its real limits.
        Reader(model, task, wanted_limits(settings, read_shape(model.path), tuned.load(settings, model.path)))
