"""What the learner hands to a job, as JSON, and how it becomes a text's chances.

Each text gets a leaning: the weight of its scores, and a logit for each label from its words and the label's bias.
The job gets one lesson, which adds the part of a text's vector once that is known.
"""

from collections.abc import Mapping
from typing import Any

from jobs.task.question import Values

#: By label: a direction as `encode_vector` gives it, and the slope and intercept of the logit in the cosine to it.
Lesson = Mapping[str, tuple[str, float, float]]


def with_vector(leaning: Values, lesson: Lesson, stored_vector: str | None) -> dict[str, Any]:
    """Return the leaning with the vector's part added. It then awaits nothing, and so outlives the lesson."""
    from jobs.task.vectors import decode_vector  # NumPy would slow the start of every command.

    logits = dict(leaning["logits"])
    if stored_vector:
        vector = decode_vector(stored_vector)
        for label, (direction, slope, intercept) in lesson.items():
            logits[label] += slope * float(decode_vector(direction) @ vector) + intercept
    return {"model_weight": leaning["model_weight"], "logits": logits}
