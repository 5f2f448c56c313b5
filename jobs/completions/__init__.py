"""A chat or a text completion as OpenAI defines it: what may be asked, and the form of the answer."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jobs.errors import NightmillError

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
ENDPOINTS = (CHAT, TEXT)


# A refusal in OpenAI's form.


_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(NightmillError):
    def __init__(
        self,
        message: str,
        param: str | None = None,
        code: str | None = None,
        status: int = 400,
        retry_seconds: int | None = None,
    ) -> None:
        super().__init__(message)
        self.param, self.code, self.status, self.retry_seconds = param, code, status, retry_seconds

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


# The ids that callers of the OpenAI API know files and batches by.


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
