"""Every word that Nightmill puts to a model. A question comes with the opening of its answer."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum

from jobs.task.field_lists import DATE, MONEY, TEXT, Field
from jobs.task.languages import find_language

Words = tuple[str, str]  # a question, and the opening of its answer

SYSTEM = "You read documents and answer questions about them accurately and briefly."
BEFORE_DOCUMENT = "Document:\n"
AFTER_DOCUMENT = "\n\n---\n"
YES, NO = "yes", "no"
#: How a model goes on when the document lacks what is asked for.
DENIALS = ("not", "none", "unknown", "unspecified", "missing")
#: Texts with nothing in them that anyone wants, but a date and a sum. They show how readily a field is denied.
IDLE_TEXTS = (
    "The walking club met on 4 May 2021. The weather was fine, and tea in the village cost $3.00. "
    "Everyone enjoyed the day.",
    "Garden notes, 12 June 2021\n\nThe roses are out early this year, and the new bench, a bargain at $40.00, "
    "looks well by the pond. We counted 14 swallows.",
)
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


class Subject(Enum):
    """What the text before a summary's question is."""

    DOCUMENT = "Write a summary of this document:"
    # Asked for a summary of a text on many things, a small model retells its start and runs out of sentences.
    # Told that it has a part or notes before it, it writes of "this part" and "these notes".
    PART = "Which topics does this document cover from beginning to end, and what is its main point? Answer in"
    SUMMARIES = (
        "What is this document about as a whole, and which topics does it cover from beginning to end? Answer in"
    )


def classify(labels: Mapping[str, str]) -> Words:
    # Sorted, because models lean to the first label and the order they were typed in should not matter.
    listed = "".join(f"- {_described(label, labels[label])}\n" for label in sorted(labels, key=str.casefold))
    return f"Categories:\n{listed}Which category does the document belong to?", "Category:"


def check_label(label: str, description: str) -> Words:
    return f"Is any part of the document about {_described(label, description)}? Answer yes or no.", "Answer:"


def embed_label(label: str, description: str) -> list[str]:
    """Return several wordings of a label, as the vector of a bare name is a poor guide to the texts that have it."""
    named = f"{label}: {description}" if description else label
    return [named, f"Category: {named}", f"Topic: {named}", f"This text is about {named}."]


def _described(label: str, description: str) -> str:
    return f"{label} ({description})" if description else label


def find_field(name: str, description: str, kind: str) -> Words:
    """Ask for a field as a sentence to finish: a model that will not say "none" still goes on with "not stated"."""
    name, description = _in_words(name), description.rstrip(".")
    if kind == DATE and not re.search(r"date|day|deadline", name, re.IGNORECASE):
        name += " date"
    if re.fullmatch(r"[Tt]he [^.?!:;]{1,80}", description):
        return f"What is t{description[1:]}?", f"T{description[1:]} is"
    return _field_question(name, description), f"The {name} is"


def list_field(name: str, description: str) -> Words:
    words = _in_words(name)
    question = f"List the {_described(words, description.rstrip('.?'))}, one on each line, as the document writes them."
    return question, f"{words[0].upper()}{words[1:]}:\n-"


def embed_field(field: Field) -> str:
    choices = ", ".join(field["type"]) if isinstance(field["type"], list) else ""
    return ": ".join(filter(None, (_in_words(field["name"]), field["description"], choices)))


def check_field(name: str, description: str) -> Words:
    asked = description or _in_words(name)
    question = asked if asked.endswith("?") else f"Is this true of the document: {asked.rstrip('.')}?"
    return f"{question} Answer yes or no.", "Answer:"


def choose_for_field(name: str, description: str, choices: Sequence[str]) -> Words:
    listed, words = ", ".join(sorted(choices, key=str.casefold)), _in_words(name)
    return f"{_field_question(words, description)} Choose one: {listed}.", f"{words[0].upper()}{words[1:]}:"


def check_choice(name: str, description: str, choice: str) -> Words:
    return f"{_field_question(_in_words(name), description)} Is it {choice}? Answer yes or no.", "Answer:"


def embed_choice(name: str, choice: str) -> list[str]:
    return [f"{_in_words(name)}: {choice}", f"The {_in_words(name)} is {choice}."]


def _field_question(words: str, description: str) -> str:
    return description if description.endswith("?") else f"What is the {_described(words, description)}?"


def _in_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).replace("_", " ").strip() or name


def summarize(sentences: int, subject: Subject = Subject.DOCUMENT, language: str = "", instructions: str = "") -> Words:
    # A count in digits invites a numbered list, and without a word limit the sentences run on.
    count = _NUMBERS[sentences - 1] if sentences <= len(_NUMBERS) else sentences
    length = f"{count} short sentence{'s' if sentences > 1 else ''}, {20 * sentences} words at most"
    question = [f"{subject.value} {length}.", language and f"Write it in {language}.", instructions]
    known = find_language(language)
    english = "Summary" if subject is Subject.DOCUMENT else "Overview"
    return " ".join(filter(None, question)), f"{known.summary if known and known.code != 'en' else english}:"


class Kind(StrEnum):
    """The kinds of document that a quoted summary tells in different ways."""

    ARTICLE = "article"
    BILL = "bill"
    CONTRACT = "contract"
    LETTER = "letter"
    MINUTES = "minutes"


# For a quoted summary. Offered a list of kinds, a small model takes articles and mails for contracts, so the question
# is open and its likely answers are grouped. "Report" is left out, as the model says that of anything.
KIND = ("What kind of document is this? Answer in one word.", "Kind:")
KIND_WORDS = {
    Kind.ARTICLE: ("article", "news", "paper", "research", "blog"),
    Kind.BILL: ("invoice", "receipt", "bill"),
    Kind.CONTRACT: ("contract", "agreement", "lease"),
    Kind.LETTER: ("email", "letter", "message", "memo", "invitation"),
    Kind.MINUTES: ("minutes", "transcript"),
}
SUBJECT_LINE = ("Write a title for this document.", "Title:")
ASKED = ("What does the writer ask for, propose or announce?", "The writer asks for")
DECIDED = ("What was decided?", "It was agreed to")
PARTIES = ("Who are the parties?", "The contract is between")
PURPOSE = ("Why do the parties make this contract?", "The parties want to")
ISSUER = Field(name="issuer", type=TEXT, description="the name of the company that issued it")
TOTAL = Field(name="total", type=MONEY, description="the total amount due")
DUE = Field(name="due", type=DATE, description="the due date")


# `suggest` shows the model a group of documents as a folder. Asked for its name or topic, a small model is too
# specific, and so it is asked for a category. The subject is for groups whose category is the same.
NAME_GROUP = ("Which broad category do all these documents belong to? Answer in one or two words.", "Category:")
NAME_GROUP_CLOSELY = (
    "Which subject sets these documents apart from others of their kind? Answer in two or three words.",
    "Subject:",
)


def show_group(openings: Sequence[str], keywords: Sequence[str]) -> str:
    listed = "".join(f"- {opening}…\n" for opening in openings)
    return f"These documents are filed in one folder. They begin:\n{listed}\n{_common_words(keywords)}"


def describe_group(name: str, keywords: Sequence[str]) -> Words:
    """Ask without the openings, as a model that sees them describes one of the documents."""
    question = "What belongs in this folder? Answer in ten general words at most, with no names."
    return f'A folder is named "{name}". {_common_words(keywords)}{question}', "Documents about"


def _common_words(keywords: Sequence[str]) -> str:
    return f"Common words in the folder: {', '.join(keywords)}\n\n" if keywords else ""
