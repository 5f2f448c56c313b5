"""The stored results of `nightmill bench`."""

from typing import Any

from sqlalchemy import select

from jobs.store.database import Database, clock, insert_row
from jobs.store.tables import benches


def add(database: Database, host: str, model: str, result: dict[str, Any]) -> dict[str, Any]:
    with database.write() as connection:
        new = insert_row(connection, benches, host=host, model=model, finished_at=clock(connection), result=result)
        return _flat(connection.execute(select(benches).where(benches.c.id == new)).one()._asdict())


def every(database: Database) -> list[dict[str, Any]]:
    with database.read() as connection:
        return [_flat(row._asdict()) for row in connection.execute(select(benches).order_by(benches.c.id))]


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = row.pop("result")
    return row | result
