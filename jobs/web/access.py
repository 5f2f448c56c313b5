"""Who may read a document's whole text, who may correct, and who may make work. `guard` has let them in already."""

import re
from dataclasses import dataclass

from fastapi import Request

from jobs.web.guard import is_from_another_site
from jobs.web.peers import is_own

_JOB_ORDERS = re.compile(r"/api/jobs(/[^/]*/(pause|resume|cancel))?/?")
_NOT_THE_OWNER = (
    "Without a token, only the user who started the server may {}. For others, start it with `NIGHTMILL_TOKEN`."
)


@dataclass(frozen=True)
class Access:
    """Its methods give the reason for a refusal, or None."""

    token: str | None = None
    edit: bool = False
    text: bool = True
    api: bool = False

    def text_refusal(self, request: Request) -> str | None:
        if not self.text:
            return "The documents' text is not shown, as the server was started with `--no-text`."
        return None if self.is_trusted(request) else _NOT_THE_OWNER.format("read the documents' text")

    def edit_refusal(self, request: Request) -> str | None:
        if not self.edit:
            return "This server is read-only. To correct answers, start it with `nightmill serve --edit`."
        if is_from_another_site(request.headers):
            return "Another site's page may not correct answers."
        return None if self.is_trusted(request) else _NOT_THE_OWNER.format("correct answers")

    def api_refusal(self, request: Request) -> tuple[int, str] | None:
        """With its HTTP status, for any request. It is asked before a body is read, as that may be an upload."""
        path = request.url.path
        orders_job = request.method == "POST" and _JOB_ORDERS.fullmatch(path)
        if not (orders_job or path.startswith("/v1/")):
            return None
        if not self.api:
            return 405 if orders_job else 404, "This needs a server that was started with `nightmill serve --api`."
        if is_from_another_site(request.headers):
            return 403, "Another site's page may not use the API."
        return None if self.is_trusted(request) else (403, _NOT_THE_OWNER.format("use the API"))

    def is_trusted(self, request: Request) -> bool:
        """Loopback is open to every user of the machine, and the documents may not be."""
        if self.token:
            return True
        client, server = request.scope.get("client"), request.scope.get("server")
        return bool(client and server and is_own((client[0], client[1]), (server[0], server[1])))
