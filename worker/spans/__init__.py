"""Finding stretches of a document's own text: dates, amounts and passages. Nothing here asks the model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A stretch of the text that holds a value."""

    start: int
    end: int
    value: str | float | None
    currency: str | None = None
    doubt: str | None = None  # why the value may be another
    #: Other ways in which a model may write it, though it was asked to copy.
    spellings: tuple[str, ...] = ()
    #: The currency sign, such as "$", if the currency was inferred from the rest of the text.
    shared_sign: str = ""
