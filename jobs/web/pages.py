"""The live pages and the report. Their style and scripts are inside the page, and nothing else may load or run."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from sqlalchemy import Connection

from jobs import units
from jobs.errors import UsageError
from jobs.results.export import harmless, to_json
from jobs.results.filters import Filter
from jobs.results.selection import Selection
from jobs.results.totals import add_up, totals
from jobs.stats import phrases
from jobs.stats.charts import columns
from jobs.stats.figures import Prices
from jobs.stats.findings import (
    currencies,
    currency_names,
    fields_of,
    findings,
    gist,
    names_to_read,
    periods,
    read_values,
)
from jobs.stats.overview import job_overview, leaves_files_out
from jobs.stats.status import count_rows, job_status, job_statuses
from jobs.stats.workers import list_workers
from jobs.store import nights
from jobs.store.database import Database
from jobs.store.queries import find_job, hidden_jobs, newest_jobs
from jobs.task import Task
from jobs.units import local_time
from jobs.web.api import Chosen, with_display_texts
from jobs.web.auth import NO_TEXT, Access
from jobs.web.controls import Controls
from jobs.web.report_data import ROW_KEYS, lookups, reported, row_batches

_ASSETS = {file.name: Markup(file.read_text("utf-8")) for file in (files("jobs.web") / "assets").iterdir()}
_JOBS_A_PAGE = 20


def _hashes(suffix: str) -> str:
    digests = (hashlib.sha256(text.encode()).digest() for name, text in _ASSETS.items() if name.endswith(suffix))
    return " ".join(f"'sha256-{b64encode(digest).decode()}'" for digest in sorted(digests))


_POLICY = (
    f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hashes('.css')}; script-src {_hashes('.js')}"
)


def _script_data(value: object) -> Markup:
    """Return JSON for a script element. It has no `<`, so no text in it can end the element."""
    return Markup(to_json(value).replace("<", "\\u003c"))


def _with_code(sentence: str) -> Markup:
    """Turn the backticks around a sentence's commands into code elements."""
    pieces = enumerate(sentence.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(text) if number % 2 else text for number, text in pieces)


_TEMPLATES = Environment(
    loader=PackageLoader("jobs.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals.update(assets=_ASSETS, units=units, words=phrases, columns=columns, periods=periods)
# These are the defaults for every page.
_TEMPLATES.globals.update(shows_text=False, can_edit=False, can_hand_in=False, currencies={})
_TEMPLATES.filters.update(harmless=harmless, local_time=local_time, script_data=_script_data, with_code=_with_code)
_TEMPLATES.filters["grouped"] = "{:,}".format


def _render(template: str, live: bool, **context: object) -> Iterator[str]:
    policy = f"{_POLICY}; form-action 'self'; connect-src 'self'" if live else f"{_POLICY}; form-action 'none'"
    return _TEMPLATES.get_template(template).generate(context, live=live, policy=policy, now=datetime.now(UTC))


def _link(kept: dict[str, str], **view: object) -> str:
    """Return the address of a view of the same page."""
    return "?" + urlencode({name: value for name, value in (kept | view).items() if value}, doseq=True)


def _job_context(
    connection: Connection, job_id: int, wanted: Filter, live: bool, with_fields: bool = True
) -> dict[str, Any]:
    """Return what every part of a job's page needs. It is quick, as a live page asks for it again and again."""
    status = job_status(connection, job_id)
    task = Task.of_job(status)
    return {
        "status": status,
        "task": task,
        "controls": Controls.of(task, fields_of(task) if with_fields else [], live),
        "today": datetime.now(UTC).astimezone().date(),
        "link": partial(_link, {"present": "true"} if wanted.present and live else {}),
        "folder": wanted.folder,
        "only_changed": wanted.changed,
        "present": wanted.present,
        "is_part": bool(wanted.folder or wanted.changed),
    }


def _outcome(connection: Connection, job_id: int, task: Task, wanted: Filter) -> dict[str, Any]:
    leaves_out = not (wanted.present or wanted.changed) and leaves_files_out(connection, job_id)
    return {"counts": count_rows(connection, *wanted.scope(job_id, task)), "leaves_out": leaves_out}


def _overview(
    connection: Connection, context: dict[str, Any], wanted: Filter, chosen: Selection, prices: Prices
) -> dict[str, Any]:
    fields = context["controls"].fields
    return {
        "overview": job_overview(connection, context["status"].id, prices, wanted),
        "findings": findings(connection, context["task"], chosen, fields, context["today"]),
        "gist": lambda row: gist(with_display_texts(row), fields),
        "prices": prices,
    }


def report(
    connection: Connection,
    job_id: int,
    prices: Prices,
    folder: str = "",
    with_evidence: bool = True,
    changed: bool = False,
    present: bool = False,
) -> Iterator[str]:
    """Render a job's report, piece by piece. With `present`, it has every file that the job saw."""
    wanted = Filter(folder=folder, changed=changed, present=present)
    context = _job_context(connection, job_id, wanted, live=False, with_fields=with_evidence)
    task, controls = context["task"], context["controls"]
    of_sums = currency_names(task) if with_evidence else {}
    compared = [*controls.kinds, *of_sums.values()]
    names = [*compared, "path", "label"] if compared else []
    chosen = read_values(connection, job_id, task, wanted, names)
    pairs = [(name, by) for name in controls.sums for by in (None, *controls.groups) if by != name]
    return _render(
        "job.html",
        live=False,
        **context,
        **_outcome(connection, job_id, task, wanted),
        **_overview(connection, context, wanted, chosen, prices),
        shown=partial(reported, task=task, with_evidence=with_evidence),
        currencies={field: currencies(chosen, name) for field, name in of_sums.items()},
        tables=(add_up(task, chosen, *pair) for pair in pairs),
        lookups=lookups(connection, job_id, task, wanted, controls, chosen, compared),
        keys=ROW_KEYS,
        batches=row_batches(connection, job_id, task, wanted, with_evidence),
    )


def page(template: str, status_code: int = 200, **context: object) -> Response:
    return HTMLResponse("".join(_render(template, live=True, **context)), status_code)


def page_routes(database: Database, prices: Prices, access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def jobs(number: Annotated[int, Query(alias="page", ge=1, le=10**9)] = 1) -> Response:
        with database.read() as connection:
            ids = newest_jobs(connection)[(number - 1) * _JOBS_A_PAGE :]
            statuses = job_statuses(connection, ids[:_JOBS_A_PAGE])
            workers = list_workers(connection)
            hidden = hidden_jobs(connection)
        more = {"page": number, "has_older": len(ids) > _JOBS_A_PAGE, "can_hand_in": access.api}
        return page("jobs.html", 200, statuses=statuses, hidden=hidden, workers=workers, **more)

    def subject(connection: Connection, job: str, present: bool) -> tuple[int, Filter, dict[str, Any]]:
        job_id, wanted = find_job(connection, job), Filter(present=present)
        job_id = nights.newest(connection, job_id) if present else job_id
        return job_id, wanted, _job_context(connection, job_id, wanted, live=True)

    @router.get("/jobs/{job}")
    def job_page(request: Request, job: str, present: bool = False) -> Response:
        with database.read() as connection:
            job_id, wanted, context = subject(connection, job, present)
            if str(job_id) != job:  # `last` would change under the page.
                return RedirectResponse(f"/jobs/{job_id}?{request.url.query}".removesuffix("?"))
            context |= _outcome(connection, job_id, context["task"], wanted)
        withheld, has_files = None if access.text else NO_TEXT, context["status"].kind.rules.has_files
        allowed = {"can_edit": access.edit and has_files, "can_hand_in": access.api and has_files}
        return page("job.html", 200, withheld=withheld, shows_text=not withheld, **allowed, **context)

    # A job's page fetches each of the following parts again and again, and the slower ones less often.
    @router.get("/jobs/{job}/outcome")
    def outcome(job: str, present: bool = False) -> Response:
        with database.read() as connection:
            job_id, wanted, context = subject(connection, job, present)
            return page("outcome.html", 200, **context, **_outcome(connection, job_id, context["task"], wanted))

    @router.get("/jobs/{job}/overview")
    def overview(job: str, present: bool = False) -> Response:
        with database.read() as connection:
            job_id, wanted, context = subject(connection, job, present)
            names = names_to_read(context["controls"].fields)
            chosen = read_values(connection, job_id, context["task"], wanted, names) if names else Selection({}, {})
            context |= _overview(connection, context, wanted, chosen, prices)
        return page("overview.html", 200, shown=with_display_texts, **context)

    @router.get("/jobs/{job}/currencies")
    def job_currencies(job: str, field: str, present: bool = False) -> Response:
        with database.read() as connection:
            job_id, wanted, context = subject(connection, job, present)
            if not (name := currency_names(context["task"]).get(field)):
                raise UsageError(f"The job has no sum {field[:60]!r}.")
            chosen = read_values(connection, job_id, context["task"], wanted, [name])
        return page("currencies.html", conditions=currencies(chosen, name))

    @router.get("/jobs/{job}/totals")
    def job_totals(job: str, total: str, chosen: Annotated[Chosen, Depends()], by: str = "") -> Response:
        with database.read() as connection:
            job_id, wanted = chosen.subject(connection, job, access.text)
            context = _job_context(connection, job_id, wanted, live=True)
            return page("totals.html", 200, found=totals(connection, job_id, wanted, total, by or None), **context)

    @router.get("/docs")
    def docs(request: Request) -> Response:
        return page("api.html", spec=request.app.openapi())

    return router
