"""Who may read, who may correct, and who may make work. `guard` has checked the token or the host already."""

import re
from dataclasses import dataclass

from fastapi import Request

from jobs.web.guard import is_from_another_site
from jobs.web.peers import is_own

#: These hold no name, answer or text, so they need not ask whose request it is. Every other path is private.
OPEN_PATHS = ("/metrics", "/health", "/docs", "/openapi.json")
_JOB_ORDERS = re.compile(r"/api/jobs(/[^/]*/(pause|resume|cancel))?/?")
_NOT_THE_OWNER = (
    "Without a token, only the user who started this server may use it. "
    "To let others in, start it with `NIGHTMILL_TOKEN` set, and give them the token."
)


@dataclass(frozen=True)
class Access:
    """Its methods give the reason for a refusal, or None."""

    token: str | None = None
    edit: bool = False
    text: bool = True
    api: bool = False

    def user_refusal(self, request: Request) -> tuple[int, str] | None:
        """Refuse other users of the machine, as loopback is open to them all and the documents may not be."""
        if self.token or request.scope["path"] in OPEN_PATHS:
            return None
        client, server = request.scope.get("client"), request.scope.get("server")
        is_owner = client and server and is_own((client[0], client[1]), (server[0], server[1]))
        return None if is_owner else (403, _NOT_THE_OWNER)

    def text_refusal(self, request: Request) -> str | None:
        return None if self.text else "The documents' text is not shown, as the server was started with `--no-text`."

    def edit_refusal(self, request: Request) -> str | None:
        if not self.edit:
            return "This server is read-only. To correct answers, start it with `nightmill serve --edit`."
        if is_from_another_site(request.headers):
            return "Another site's page may not correct answers."
        return None

    def api_refusal(self, request: Request) -> tuple[int, str] | None:
        """With its HTTP status, for any request. It is asked before a body is read, as that may be an upload."""
        path = request.scope["path"]
        orders_job = request.method == "POST" and _JOB_ORDERS.fullmatch(path)
        if not (orders_job or path.startswith("/v1/")):
            return None
        if not self.api:
            return 405 if orders_job else 404, "This needs a server that was started with `nightmill serve --api`."
        if is_from_another_site(request.headers):
            return 403, "Another site's page may not use the API."
        return None
