"""The reply to a request of a batch. The document's text is the request's body, and its path the `custom_id`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from jobs.errors import UsageError
from jobs.task.question import Correction, Question, Values

_REPLY_WEIGHT = 900  # its length is not known until it is written


@dataclass(frozen=True)
class Reply(Question):
    name = "reply"
    columns = ("reply", "response")
    part_keys = ()
    writes = True

    endpoint: str = ""  # one of `jobs.completions.ENDPOINTS`

    @classmethod
    def parse(cls, options: Any) -> Self:
        """No option asks for it: a batch's file does."""
        return cls()

    def reuse_key(self) -> list[Any]:
        return [self.endpoint]

    def weight(self, parts: int) -> int:
        return _REPLY_WEIGHT

    def can_combine(self, parts: Sequence[Values]) -> bool:
        return False

    def describe(self) -> str:
        return f"answer requests to {self.endpoint}"

    def needs_whole_text(self) -> str | None:
        return "A reply"

    def correctable(self) -> dict[str, Any]:
        return {}

    def name_for(self, correction: Correction) -> str | None:
        return None

    def answer_in(self, row: Values, name: str) -> NoReturn:
        _refuse()

    def typed_answer(self, typed: str) -> NoReturn:
        _refuse()

    def shown_answer(self, answer: Any) -> NoReturn:
        _refuse()

    def corrected(self, row: Values, name: str, answer: Any) -> NoReturn:
        _refuse()

    def sheet_columns(self) -> list[str]:
        return [self.name]

    def sheet_names(self) -> list[str]:
        return [self.name]

    def sheet_cells(self, row: Values) -> list[object]:
        return [row["reply"]]

    def without_document_text(self, row: Values) -> Values:
        return dict.fromkeys(self.columns)

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        return (row["reply"] or "").splitlines()


def _refuse() -> NoReturn:
    raise UsageError("The replies of a batch cannot be corrected.")
