"""Every word that Nightmill puts to a model. A question comes with the opening of its answer."""

from collections.abc import Mapping
from enum import Enum

from jobs.languages import find_language

SYSTEM = "You read documents and answer questions about them accurately and briefly."
BEFORE_DOCUMENT = "Document:\n"
AFTER_DOCUMENT = "\n\n---\n"
YES, NO = "yes", "no"
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class Subject(Enum):
    """What the text before a summary's question is."""

    DOCUMENT = "Write a summary of this document:"
    # Asked for a summary of a text on many things, a small model retells its start and runs out of sentences.
    PART = (
        "This is one part of a longer document. Which topics does it cover from beginning to end, "
        "and what is its most important point? Answer in"
    )
    SUMMARIES = (
        "These are notes on one long document. What is it about as a whole, "
        "and which topics does it cover from beginning to end? Answer in"
    )


def classify(labels: Mapping[str, str]) -> tuple[str, str]:
    # Sorted, because models lean to the first label and the order they were typed in should not matter.
    listed = "".join(f"- {_described(label, labels[label])}\n" for label in sorted(labels, key=str.casefold))
    return f"Categories:\n{listed}Which category does the document belong to?", "Category:"


def check_label(label: str, description: str) -> tuple[str, str]:
    return f"Is any part of the document about {_described(label, description)}? Answer yes or no.", "Answer:"


def _described(label: str, description: str) -> str:
    return f"{label} ({description})" if description else label


def summarize(
    sentences: int, subject: Subject = Subject.DOCUMENT, language: str = "", instructions: str = ""
) -> tuple[str, str]:
    # A count in digits invites a numbered list, and without a word limit the sentences run on.
    count = _NUMBERS[sentences - 1] if sentences <= len(_NUMBERS) else sentences
    length = f"{count} short sentence{'s' if sentences > 1 else ''}, {20 * sentences} words at most"
    question = [f"{subject.value} {length}.", language and f"Write it in {language}.", instructions]
    known = find_language(language)
    english = "Summary" if subject is Subject.DOCUMENT else "Overview"
    return " ".join(filter(None, question)), f"{known.summary if known and known.code != 'en' else english}:"
