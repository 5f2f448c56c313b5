"""A job's errors for someone who has only the page that hands files in, and knows options by their boxes."""

from dataclasses import dataclass

from jobs.errors import NightmillError, keyword_for
from jobs.files import describe_fault
from jobs.task import NO_ROOM

#: The words on each option's box, which the page shows and its errors repeat.
BOX_TITLES = {
    "sentences": "Length",
    "summary_style": "Wording",
    "language": "Language of the summary",
    "instructions": "What to dwell on",
    "labels": "Labels",
    "multi_label": "A document may have several labels",
    "min_confidence": "Mark for review when less sure than",
    "fields": "Fields",
    "date_order": "How to read 03/04/27",
    "ocr_language": "Language of scans",
    "rows": "Column with the text",
    "id_column": "Column that names each row",
}
_NOT_YOURS = "The server cannot take files now, through no fault of yours. Tell whoever runs it, then try again."
_TOO_MUCH = "That is too much to ask at once. Shorten the descriptions, or ask for less."
# Shared messages that speak of the command line's forms. Some come from the process that reads a table, as mere text.
_REWORDED = {
    "--id-column": f"“{BOX_TITLES['id_column']}”",
    ", as in total:money": "",
    "has control characters or is not UTF-8": "has invisible characters. Type it afresh",
}


@dataclass(frozen=True)
class BoxError:
    box: str  # an option's name, `files`, a row such as `labels.2`, or "" for the whole form
    message: str
    cause: str = ""  # for whoever runs the server, if only they can mend it


def of_the_server(error: NightmillError | OSError) -> BoxError:
    """Word an error that comes of the server's models, programs or disk."""
    cause = describe_fault(error) if isinstance(error, OSError) else error.spelled(keyword_for)
    return BoxError("", _TOO_MUCH if NO_ROOM in cause else _NOT_YOURS, cause)


def in_plain_words(error: NightmillError, box: str = "") -> BoxError:
    """Word an error in what was typed, for the box of the first option that it names, or else for `box`."""
    named: list[str] = []

    def spell(option: str) -> str:
        named.append(option)
        return f"“{BOX_TITLES.get(option, option.replace('_', ' '))}”"

    message = error.spelled(spell, hidden=("labels_file", "fields_file"))
    if not named and "--id-column" in message:
        named.append("id_column")
    for words, plain in _REWORDED.items():
        message = message.replace(words, plain)
    return BoxError(next((option for option in named if option in BOX_TITLES), box), message)
