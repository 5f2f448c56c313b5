"""The reply to a request of a batch. The document's text is the request's body, and its path the `custom_id`."""

from dataclasses import dataclass
from typing import Any

from jobs.task.question import AnswerKind, SheetColumn, Values

_REPLY_WEIGHT = 900  # its length is not known until it is written


@dataclass(frozen=True)
class Reply(AnswerKind):
    name = "reply"
    columns = ("reply", "response")
    writes = True

    endpoint: str = ""  # one of `jobs.completions.ENDPOINTS`

    def reuse_key(self) -> list[Any]:
        return [self.endpoint]

    def weight(self, parts: int) -> int:
        return _REPLY_WEIGHT

    def describe(self) -> str:
        return f"answer requests to {self.endpoint}"

    def sheet_columns(self) -> list[SheetColumn]:
        return [SheetColumn(self.name, self.name)]

    def sheet_cells(self, row: Values) -> list[object]:
        return [row["reply"]]

    def without_document_text(self, row: Values) -> Values:
        return dict.fromkeys(self.columns)

    @staticmethod
    def paragraphs(row: Values, with_parts: bool) -> list[str]:
        return (row["reply"] or "").splitlines()
