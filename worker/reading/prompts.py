"""Every word that Nightmill puts to a model. A question comes with the opening of its answer."""

from collections.abc import Sequence

SYSTEM = "You read documents and answer questions about them accurately and briefly."
BEFORE_DOCUMENT = "Document:\n"
AFTER_DOCUMENT = "\n\n---\n"


def classify(labels: Sequence[str]) -> tuple[str, str]:
    return f"Which category fits this document best: {', '.join(labels)}?", "Category:"


def summarize(sentences: int) -> tuple[str, str]:
    length = "one sentence" if sentences == 1 else f"{sentences} short sentences"
    return f"Summarize this document in {length}.", "Summary:"
