"""The server's side of the OpenAI API: files, batches, and routing chats to workers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table

from jobs.completions import ApiError, row_id_of


@dataclass(frozen=True)
class Resource:
    """The files or the batches, as callers look them up by API id."""

    noun: str
    id_prefix: str
    table: Table
    visible: Select[*tuple[Any, ...]]

    def api_id(self, row: Row[Any]) -> str:
        # With the row's id in it, a list can go on past a deleted row. With the time, another database's ids miss.
        return f"{self.id_prefix}{int(row.created_at.timestamp()):08x}{row.id:012x}"

    def find(self, connection: Connection, api_id: str, param: str = "") -> Row[Any]:
        param = param or f"{self.noun}_id"
        row = connection.execute(self.visible.where(self.table.c.id == self._row_id(api_id, param))).first()
        if row is None or self.api_id(row) != api_id:
            raise self._not_found(api_id, param)
        return row

    def page(
        self,
        connection: Connection,
        after: str | None,
        limit: int,
        *where: ColumnElement[bool],
        ascending: bool = False,
    ) -> Sequence[Row[Any]]:
        column = self.table.c.id
        query = self.visible.where(*where).order_by(column if ascending else column.desc()).limit(limit)
        if after:
            last_id = self._row_id(after, "after")
            query = query.where(column > last_id if ascending else column < last_id)
        return connection.execute(query).all()

    def _row_id(self, api_id: str, param: str) -> int:
        if not re.fullmatch(f"{self.id_prefix}[0-9a-f]{{20}}", api_id):
            raise self._not_found(api_id, param)
        return row_id_of(api_id)

    def _not_found(self, api_id: str, param: str) -> ApiError:
        return ApiError(f"There is no {self.noun} {api_id[:60]!r}.", param, f"{self.noun}_not_found", 404)
