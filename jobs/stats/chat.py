"""What chat has used. The field names are the keys of `stats --chat --json`."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from jobs.store.chats import ChatUse
from jobs.store.energy import energy_origin
from jobs.store.tables import chats

_SUMMED = (*ChatUse.__annotations__, "energy_joules")


@dataclass(frozen=True, kw_only=True)
class ChatStats:
    model: str
    answers: int
    prompt_tokens: int  # computed, so without the cached ones
    cached_tokens: int
    output_tokens: int
    engine_seconds: float
    energy_joules: float
    energy_source: str
    energy_scope: str


def chat_stats(connection: Connection, since: datetime | None = None) -> list[ChatStats]:
    """Return what chat has used of each model. Use is recorded by shift, so `since` goes by a shift's first chat."""
    group = chats.c["model", "energy_source", "energy_scope"]
    sums = select(*group, *(func.sum(chats.c[name]).cast(chats.c[name].type).label(name) for name in _SUMMED))
    rows = connection.execute((sums.where(chats.c.started_at >= since) if since else sums).group_by(*group)).all()
    by_model = []
    for model in sorted({row.model for row in rows}):
        of_model = [row for row in rows if row.model == model]
        totals = {name: sum(getattr(row, name) for row in of_model) for name in _SUMMED}
        source, scope = energy_origin(of_model)
        by_model.append(ChatStats(model=model, **totals, energy_source=source, energy_scope=scope))
    return by_model
