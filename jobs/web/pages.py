"""Templates, with their style and scripts inside the page. Nothing else may load or run."""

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
from jobs.results.row import result_rows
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
from jobs.web.auth import Access

_ASSETS = {file.name: Markup(file.read_text("utf-8")) for file in (files("jobs.web") / "assets").iterdir()}
#: What the page shows of a row. Nothing else is in the file.
_KEYS: tuple[str, ...] = (
    "path",
    "state",
    "labels",
    "confidence",
    "summary",
    "error",
    "review",
    "note",
    "answered_by",
    "read_share",
)
_KEYS += ("summary_sentences", "fields", "id", "scores", "change", "by_person", "model_answers", "reply")
_MOST_SCORES = 10
_NEGLIGIBLE = math.log(1000)  # a label that is so much less likely than the best


def _hashes(suffix: str) -> str:
    digests = (hashlib.sha256(text.encode()).digest() for name, text in _ASSETS.items() if name.endswith(suffix))
    return " ".join(f"'sha256-{b64encode(digest).decode()}'" for digest in sorted(digests))


_POLICY = (
    f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hashes('.css')}; script-src {_hashes('.js')}"
)
REPORT_POLICY = f"{_POLICY}; form-action 'none'"
LIVE_POLICY = f"{_POLICY}; form-action 'self'; connect-src 'self'"


def _script_data(value: object) -> Markup:
    """Without a `<`, no text can end the element that it is in."""
    return Markup(to_json(value).replace("<", "\\u003c"))


def _with_code(sentence: str) -> Markup:
    """Our sentences put commands in backticks."""
    pieces = enumerate(sentence.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(text) if number % 2 else text for number, text in pieces)


_TEMPLATES = Environment(
    loader=PackageLoader("jobs.web"), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals.update(assets=_ASSETS, units=units, words=phrases, columns=columns)
# What a page is, unless it is told otherwise.
_TEMPLATES.globals.update(folder="", only_changed=False, is_part=False, shows_text=False, can_edit=False)
_TEMPLATES.filters.update(harmless=harmless, local_time=local_time, script_data=_script_data, with_code=_with_code)
_TEMPLATES.filters["grouped"] = "{:,}".format


def render(template: str, live: bool, **context: object) -> Iterator[str]:
    policy, now = LIVE_POLICY if live else REPORT_POLICY, datetime.now(UTC)
    return _TEMPLATES.get_template(template).generate(context, live=live, policy=policy, now=now)


def report(
    connection: Connection,
    job_id: int,
    prices: Prices,
    folder: str = "",
    with_evidence: bool = True,
    changed: bool = False,
) -> Iterator[str]:
    def shown(row: dict[str, Any]) -> dict[str, Any]:
        for question in () if with_evidence else task.questions:
            row |= {**question.without_document_text(row), "model_answers": None}
        sentences = list(map(_brief, row["summary_sentences"] or ()))
        return row | {"summary_sentences": sentences, "scores": row["scores"] and _best(row["scores"])}

    status, overview = job_status(connection, job_id), job_overview(connection, job_id, prices, folder, changed)
    task = Task.of_job(status)
    rows = map(shown, result_rows(connection, job_id, Filter(folder=folder, changed=changed)))
    return render(
        "job.html",
        live=False,
        status=status,
        overview=replace(overview, doubtful=list(map(shown, overview.doubtful))),
        prices=prices,
        folder=folder,
        only_changed=changed,
        is_part=bool(folder or changed),
        keys=_KEYS,
        rows=([row[key] for key in _KEYS] for row in rows),
    )


def _best(scores: dict[str, float]) -> dict[str, float]:
    """All of 200 labels' scores would be most of the file."""
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_SCORES]
    return {label: round(scores[label], 2) for label in best if scores[label] > scores[best[0]] - _NEGLIGIBLE}


def _brief(sentence: dict[str, Any]) -> dict[str, Any]:
    """A quoted sentence is in the summary already, and would triple the size of the file."""
    kept = ("page",) if sentence["quoted"] else ("page", "text")
    return {"quoted": sentence["quoted"], "evidence": [{key: one[key] for key in kept} for one in sentence["evidence"]]}


# The pages. A job's figures come apart from the rest of its page, as they take longer to add up.


_JOBS_A_PAGE = 20


def page(template: str, status_code: int = 200, **context: object) -> Response:
    return HTMLResponse("".join(render(template, live=True, **context)), status_code)


def page_routes(database: Database, prices: Prices, access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def jobs(number: Annotated[int, Query(alias="page", ge=1, le=10**9)] = 1) -> Response:
        with database.read() as connection:
            ids = newest_jobs(connection)[(number - 1) * _JOBS_A_PAGE :]
            statuses, workers = job_statuses(connection, ids[:_JOBS_A_PAGE]), list_workers(connection)
            hidden = hidden_jobs(connection)
        paging = {"page": number, "has_older": len(ids) > _JOBS_A_PAGE}
        return page("jobs.html", 200, statuses=statuses, hidden=hidden, workers=workers, **paging)

    @router.get("/jobs/{job}")
    def one_job(request: Request, job: str) -> Response:
        with database.read() as connection:
            if str(job_id := find_job(connection, job)) != job:  # `last` would change under the page
                return RedirectResponse(f"/jobs/{job_id}?{request.url.query}".removesuffix("?"))
            status = job_status(connection, job_id)
        withheld = access.text_refusal(request)
        can_edit = access.edit and not Task.of_job(status).is_batch
        return page("job.html", status=status, withheld=withheld, shows_text=not withheld, can_edit=can_edit)

    @router.get("/jobs/{job}/overview")
    def overview(job: str) -> Response:
        with database.read() as connection:
            status = job_status(connection, find_job(connection, job))
            found = job_overview(connection, status.id, prices)
        return page("overview.html", status=status, overview=found, prices=prices)

    @router.get("/docs")
    def docs(request: Request) -> Response:
        return page("api.html", spec=request.app.openapi())

    return router
