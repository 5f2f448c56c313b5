"""Every word that Nightmill puts to a model. A question comes with the opening of its answer."""

from collections.abc import Sequence

SYSTEM = "You read documents and answer questions about them accurately and briefly."
BEFORE_DOCUMENT = "Document:\n"
AFTER_DOCUMENT = "\n\n---\n"
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def classify(labels: Sequence[str]) -> tuple[str, str]:
    # Sorted, because models lean to the first label and the order they were typed in should not matter.
    listed = "".join(f"- {label}\n" for label in sorted(labels, key=str.casefold))
    return f"Categories:\n{listed}Which category does the document belong to?", "Category:"


def summarize(sentences: int) -> tuple[str, str]:
    # A count in digits invites a numbered list, and without a word limit the sentences run on.
    count = _NUMBERS[sentences - 1] if sentences <= len(_NUMBERS) else sentences
    length = f"{count} short sentence{'s' if sentences > 1 else ''}, {20 * sentences} words at most"
    return f"Write a summary of this document: {length}.", "Summary:"
