"""The ids that callers of the OpenAI API know files and batches by."""

import re
from dataclasses import dataclass
from datetime import datetime

from jobs.completions.errors import ApiError


@dataclass(frozen=True)
class Naming:
    """A name holds the row's id, so that a list can go on after a row that has been deleted since.

    It holds the time too, so that a name from another database finds nothing here.
    """

    noun: str
    prefix: str

    def name(self, row_id: int, created_at: datetime) -> str:
        return f"{self.prefix}{int(created_at.timestamp()):08x}{row_id:012x}"

    def row_id(self, name: str, param: str) -> int:
        if not re.fullmatch(f"{self.prefix}[0-9a-f]{{20}}", name):
            raise self.missing(name, param)
        return int(name[-12:], 16)

    def missing(self, name: str, param: str) -> ApiError:
        return ApiError(f"There is no {self.noun} {name[:60]!r}.", param, f"{self.noun}_not_found", 404)


FILE, BATCH = Naming("file", "file-"), Naming("batch", "batch_")
