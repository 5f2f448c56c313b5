"""A page of a list, as OpenAI's clients walk through it."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from jobs.web.api import json_response


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: str | None = Field(None, description="The `last_id` of the page before.")


def list_response(items: list[dict[str, Any]], has_more: bool) -> Response:
    first_id, last_id = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    body = {"object": "list", "data": items, "first_id": first_id, "last_id": last_id, "has_more": has_more}
    return json_response(body)
