"""A chat, a text completion or embeddings as OpenAI defines them: what may be asked, and the form of the answer."""

from typing import Any

from jobs.errors import NightmillError

CHAT, TEXT, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
ENDPOINTS = (CHAT, TEXT, EMBEDDINGS)
#: The catalogue's name for the model that answers EMBEDDINGS. Any child can hold it beside a language model.
EMBEDDING_MODEL = "granite-embedding"
#: How the refusal of a prompt that is too long begins. A batch stores only an error's words, and knows it by these.
TOO_LONG = "This model's context"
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


def row_id_of(api_id: str) -> int:
    """Return the database id that the API id of a file or a batch ends with."""
    return int(api_id[-12:], 16)
