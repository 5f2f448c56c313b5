"""A refusal in OpenAI's form."""

from typing import Any

from jobs.errors import NightmillError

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
