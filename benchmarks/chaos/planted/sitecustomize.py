"""Python loads this as it starts, if the folder is on PYTHONPATH. It gives Nightmill the bugs named in PLANTED_BUGS."""

import os
from typing import Any

from sqlalchemy import Connection, delete, select, update

from jobs.openai import batch_output
from jobs.organize import tree
from jobs.store import energy, leases, shifts
from jobs.store.second import opinions, passes
from jobs.store.tables import attempts, corrections, documents, steps

_share_out, _give, _documents_in = energy.share_out, opinions.give, vars(batch_output)["documents_in"]


def lose(connection: Connection, shift_id: int, *rest: Any) -> None:
    """A document in flight goes with its child."""
    held = select(steps.c.document_id).join(attempts).where(attempts.c.shift_id == shift_id, steps.c.state == "running")
    connection.execute(delete(documents).where(documents.c.id.in_(held)))


def double(connection: Connection, shift_id: int, *rest: Any) -> None:
    """An attempt that was cut short counts, and so does the next."""
    running = (attempts.c.shift_id == shift_id, attempts.c.state == "running")
    ids = connection.scalars(select(attempts.c.id).where(*running)).all()
    leases.release_all(connection, shift_id, *rest)
    connection.execute(update(attempts).where(attempts.c.id.in_(ids)).values(state="recorded"))


def stick(*_: Any) -> None:
    """What a dead child held is never queued again."""


def overrule(connection: Connection, task: Any, ids: Any, by_text: Any) -> None:
    """A second opinion replaces a person's answers."""
    connection.execute(delete(corrections).where(corrections.c.text_digest.in_(list(by_text))))
    _give(connection, task, ids, by_text)


for bug in os.environ["PLANTED_BUGS"].split():
    if bug == "overcharge":
        energy.share_out = lambda reading, uses: [1.05 * joules for joules in _share_out(reading, uses)]
    elif bug == "overrule":
        vars(opinions)["give"] = overrule
    elif bug == "hurry":  # A job ends after its first pass.
        vars(passes)["begin_next"] = lambda *_: False
    elif bug == "omit":  # A batch's files lack a request.
        vars(batch_output)["documents_in"] = lambda *which: _documents_in(*which) & (documents.c.path != "request-7")
    elif bug == "litter":  # A sync leaves the copy of a file that has gone.
        tree.Tree.remove = tree.Tree.set_aside = lambda *_: ""  # type: ignore[method-assign, assignment]
    else:
        vars(shifts)["release_all"] = {"lose": lose, "double": double, "stick": stick}[bug]
