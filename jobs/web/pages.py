"""The live pages and the report. Their style and scripts are inside the page, and nothing else may load or run."""

import hashlib
import math
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from sqlalchemy import Connection

from jobs import units
from jobs.results.export import harmless, to_json
from jobs.results.filters import Filter
from jobs.results.row import REPLACED_ANSWERS, Place, columns_in, result_rows
from jobs.stats import phrases
from jobs.stats.charts import columns
from jobs.stats.figures import Prices
from jobs.stats.overview import job_overview
from jobs.stats.status import job_status, job_statuses
from jobs.stats.workers import list_workers
from jobs.store.database import Database
from jobs.store.queries import find_job, hidden_jobs, newest_jobs
from jobs.task import Task
from jobs.units import local_time
from jobs.web.api import with_display_texts
from jobs.web.auth import NO_TEXT, Access

_ASSETS = {file.name: Markup(file.read_text("utf-8")) for file in (files("jobs.web") / "assets").iterdir()}
#: A report holds nothing else of a row.
_REPORT_KEYS = [*columns_in(Place.PAGE), "confidence_text"]
_JOBS_A_PAGE = 20
_MOST_SCORES = 10
_NEGLIGIBLE = math.log(1000)  # A report leaves out a label that is so much less likely than the best.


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
_TEMPLATES.globals.update(assets=_ASSETS, units=units, words=phrases, columns=columns)
# These are the defaults for every page.
_TEMPLATES.globals.update(folder="", only_changed=False, is_part=False, shows_text=False, can_edit=False)
_TEMPLATES.filters.update(harmless=harmless, local_time=local_time, script_data=_script_data, with_code=_with_code)
_TEMPLATES.filters["grouped"] = "{:,}".format


def _render(template: str, live: bool, **context: object) -> Iterator[str]:
    policy = f"{_POLICY}; form-action 'self'; connect-src 'self'" if live else f"{_POLICY}; form-action 'none'"
    return _TEMPLATES.get_template(template).generate(context, live=live, policy=policy, now=datetime.now(UTC))


def report(
    connection: Connection,
    job_id: int,
    prices: Prices,
    folder: str = "",
    with_evidence: bool = True,
    changed: bool = False,
    present: bool = False,
) -> Iterator[str]:
    """Render a job's report, piece by piece."""

    def shown(row: dict[str, Any]) -> dict[str, Any]:
        for question in () if with_evidence else task.questions:
            row |= {**question.without_document_text(row), **dict.fromkeys(REPLACED_ANSWERS)}
        row["summary_sentences"] = list(map(_brief_sentence, row["summary_sentences"] or ()))
        row["scores"] = row["scores"] and _best_scores(row["scores"])
        return with_display_texts(row)

    status = job_status(connection, job_id)
    overview = job_overview(connection, job_id, prices, folder, changed)
    task = Task.of_job(status)
    rows = map(shown, result_rows(connection, job_id, Filter(folder=folder, changed=changed)))
    return _render(
        "job.html",
        live=False,
        status=status,
        overview=replace(overview, doubtful=list(map(shown, overview.doubtful))),
        prices=prices,
        folder=folder,
        only_changed=changed,
        is_part=bool(folder or changed),
        keys=_REPORT_KEYS,
        rows=([row[key] for key in _REPORT_KEYS] for row in rows),
    )


def _best_scores(scores: dict[str, float]) -> dict[str, float]:
    """Keep only the likely labels' scores, as all of 200 would be most of the file."""
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_SCORES]
    return {label: round(scores[label], 2) for label in best if scores[label] > scores[best[0]] - _NEGLIGIBLE}


def _brief_sentence(sentence: dict[str, Any]) -> dict[str, Any]:
    """Drop the evidence's text from a quoted sentence. The summary has it, and it would triple the file's size."""
    kept = ("page",) if sentence["quoted"] else ("page", "text")
    evidence = [{key: span[key] for key in kept} for span in sentence["evidence"]]
    return {"quoted": sentence["quoted"], "evidence": evidence}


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
        paging = {"page": number, "has_older": len(ids) > _JOBS_A_PAGE}
        return page("jobs.html", 200, statuses=statuses, hidden=hidden, workers=workers, **paging)

    @router.get("/jobs/{job}")
    def job_page(request: Request, job: str) -> Response:
        with database.read() as connection:
            job_id = find_job(connection, job)
            if str(job_id) != job:  # `last` would change under the page.
                return RedirectResponse(f"/jobs/{job_id}?{request.url.query}".removesuffix("?"))
            status = job_status(connection, job_id)
        withheld = None if access.text else NO_TEXT
        can_edit = access.edit and status.kind.rules.has_files
        return page("job.html", status=status, withheld=withheld, shows_text=not withheld, can_edit=can_edit)

    @router.get("/jobs/{job}/overview")
    def overview(job: str) -> Response:
        """Render a job's figures, which its page fetches separately as they take longer to add up."""
        with database.read() as connection:
            status = job_status(connection, find_job(connection, job))
            figures = job_overview(connection, status.id, prices)
        doubtful = [with_display_texts(row) for row in figures.doubtful]
        return page("overview.html", status=status, overview=replace(figures, doubtful=doubtful), prices=prices)

    @router.get("/docs")
    def docs(request: Request) -> Response:
        return page("api.html", spec=request.app.openapi())

    return router
