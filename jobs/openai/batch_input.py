"""From a file of requests to a queued job. The file is read twice, a line at a time: to check it, and to store it."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from jobs.actions import SILENT, Progress
from jobs.actions.served_embedding import embedding_model, prepare_embedding_job
from jobs.actions.served_models import model_at_hand, served_model
from jobs.actions.submit import prepare_job
from jobs.completions import EMBEDDINGS, ENDPOINTS, ApiError
from jobs.completions.embeddings import parse_embedding_ask
from jobs.completions.requests import MOST_BODY_BYTES, parse_asks, parse_json
from jobs.errors import NightmillError
from jobs.settings import Settings
from jobs.store import submission
from jobs.store.database import Database
from jobs.store.states import JobKind, State
from jobs.store.submission import NewDocument, NewJob
from jobs.task import Task
from jobs.task.reply import Reply

MOST_REQUESTS = 50_000
MOST_FILE_BYTES = 200 * 2**20
MOST_ID_CHARACTERS = 512
_KEYS = ("custom_id", "method", "url", "body")


@dataclass(frozen=True)
class Request:
    custom_id: str
    body: str = field(repr=False)


@dataclass(frozen=True)
class Fault:
    """An error in a file of requests, with the field names of OpenAI's `errors`."""

    code: str
    message: str
    param: str | None = None
    line: int | None = None


def check_size(size: int) -> None:
    if size > MOST_FILE_BYTES:
        message = f"The file has {size:,} bytes, and a batch may have {MOST_FILE_BYTES:,} at most. Split it."
        raise ApiError(message, "file", "file_too_large", 413)


class BatchReader:
    """Reads a file of requests once. The first request settles the endpoint and the model, unless they are given."""

    def __init__(self, find_model: Callable[[str, str], object], endpoint: str = "", replace_model: str = "") -> None:
        """Take a `find_model` that raises ApiError for a name that is unknown at an endpoint."""
        self.endpoint = endpoint
        self.model = replace_model
        self.request_count = 0
        self._find_model = find_model
        self._replaces_model = bool(replace_model)
        self._has_found_model = False
        self._first_lines: dict[bytes, int] = {}  # The key is a hash of the custom_id, which may be long.

    def read(self, stream: io.BufferedReader) -> Iterator[Request | Fault]:
        try:
            for number, line in _lines(stream):
                self.request_count += 1
                if self.request_count > MOST_REQUESTS:
                    too_many = f"A batch may have {MOST_REQUESTS:,} requests at most. Split the file before this line."
                    yield Fault("too_many_tasks", too_many, None, number)
                    return
                try:
                    yield self._request(number, line)
                except ApiError as error:
                    yield Fault(error.code or "invalid_request", str(error), error.param, number)
        except UnicodeError:
            yield Fault("invalid_json_line", "The file begins as UTF-16 or UTF-32, but is not. Save it as UTF-8.")
        else:
            if not self.request_count:
                yield Fault("empty_file", "The file has no requests.")

    def _request(self, number: int, line: str) -> Request:
        item = _parse_line(line)
        self._check_id(item["custom_id"], number)
        if item["method"] != "POST":
            raise ApiError("`method` must be POST.", "method", "invalid_method")
        allowed = (self.endpoint,) if self.endpoint else ENDPOINTS
        if item["url"] not in allowed:
            which = ", the endpoint of this batch" if self.endpoint else ""
            raise ApiError(f"`url` must be {' or '.join(allowed)}{which}.", "url", "invalid_url")
        self.endpoint = item["url"]
        body = item["body"]
        if not isinstance(body, dict):
            raise ApiError("`body` must be a JSON object.", "body", "invalid_value")
        if self._replaces_model:
            body["model"] = self.model
        try:
            self._check_body(body)
        except ApiError as error:
            raise ApiError(str(error), ".".join(filter(None, ("body", error.param))), error.code) from None
        return Request(item["custom_id"], json.dumps(body, ensure_ascii=False))

    def _check_id(self, custom_id: object, number: int) -> None:
        if not isinstance(custom_id, str) or not 0 < len(custom_id) <= MOST_ID_CHARACTERS or "\0" in custom_id:
            message = f"`custom_id` must be a string of 1 to {MOST_ID_CHARACTERS} characters, with no NUL."
            raise ApiError(message, "custom_id", "invalid_value")
        first = self._first_lines.setdefault(hashlib.blake2b(custom_id.encode(), digest_size=12).digest(), number)
        if first != number:
            raise ApiError(f"Line {first} has the same `custom_id`.", "custom_id", "duplicate_custom_id")

    def _check_body(self, body: dict[str, Any]) -> None:
        is_embedding = self.endpoint == EMBEDDINGS
        options = parse_embedding_ask(body) if is_embedding else parse_asks(self.endpoint, body)[0].options
        if not self._has_found_model:
            self.model, self._has_found_model = options.model, True  # An unknown model is reported only once.
            self._find_model(self.endpoint, options.model)
        if options.model != self.model:
            message = f"A batch has one model. This line names {options.model!r}, and an earlier one {self.model!r}."
            raise ApiError(message, "model", "mismatched_model")
        if body.get("stream"):
            raise ApiError("A batch cannot `stream`.", "stream", "unsupported_parameter")


def _lines(stream: io.BufferedReader) -> Iterator[tuple[int, str]]:
    """Yield the non-blank lines, numbered as in an editor. An overlong line is cut to just past the limit."""
    # A byte that does not fit becomes half a surrogate pair, for which its line is refused.
    with io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "surrogateescape") as text:
        for number in count(1):
            line = rest = text.readline(MOST_BODY_BYTES + 1)
            if not line:
                return
            while rest and not rest.endswith("\n"):
                rest = text.readline(MOST_BODY_BYTES)
            line = line.removesuffix("\n")
            if len(line) <= MOST_BODY_BYTES:
                line = line.lstrip("\ufeff")  # Files that were joined have a byte order mark where each began.
            if len(line) > MOST_BODY_BYTES or line.strip():
                yield number, line


def _parse_line(line: str) -> dict[str, Any]:
    try:
        item = parse_json(line.encode())
    except UnicodeError:
        raise ApiError("The line is not UTF-8. Save the file as UTF-8.", code="invalid_json_line") from None
    except ApiError as error:
        # To the parser, every line is the first.
        message = str(error).replace("line 1 column", "column")
        raise ApiError(message, code="invalid_json_line" if error.code == "invalid_json" else error.code) from None
    if not isinstance(item, dict):
        raise ApiError("Each line must be one JSON object, with no list around them.", code="invalid_json_line")
    for key in _KEYS:
        if key not in item:
            raise ApiError(f"`{key}` is missing.", key, "missing_required_parameter")
    unknown = next((key[:60] for key in item if key not in _KEYS), None)
    if unknown:
        raise ApiError(f"A line has only {', '.join(_KEYS)}, and no `{unknown}`.", unknown, "unsupported_parameter")
    return item


class Intake:
    """Checks and queues one batch. With `replaces_model`, the settings' model answers, whichever the lines name.

    A server gives its database as `served_from`, and then the model is never downloaded.
    """

    def __init__(
        self,
        settings: Settings,
        source: str,
        open_file: Callable[[], io.BufferedReader],
        endpoint: str = "",
        replaces_model: bool = False,
        served_from: Database | None = None,
    ) -> None:
        self._settings, self._source, self._open_file = settings, source, open_file
        self._may_download = served_from is None
        self._served_from = served_from
        replacement = Path(settings.model or "").name.removesuffix(".gguf") if replaces_model else ""
        self._new_reader = partial(BatchReader, self._find_model, endpoint, replacement)
        self.reader = self._new_reader()  # It knows the model, endpoint and count once `faults` has run.
        self._replaces_model = replaces_model

    def _find_model(self, endpoint: str, name: str) -> None:
        if endpoint == EMBEDDINGS:
            embedding_model(self._settings, self._served_from, name)
        elif self._served_from:
            model_at_hand(self._settings, self._served_from, name)
        elif not self._replaces_model:
            served_model(self._settings, name)

    def faults(self) -> Iterator[Fault]:
        return (item for item in self.reader.read(self._open_file()) if isinstance(item, Fault))

    def queue(
        self,
        database: Database,
        job: NewJob,
        progress: Progress = SILENT,
        works_here: bool = False,
        on_publish: Callable[[Connection, int], None] = lambda connection, job_id: None,
    ) -> int:
        """Queue the batch, and return its job's id."""
        # No question of ours takes room in the context. Whether a request fits is for the worker to say.
        settings, job = self._settings, replace(job, task=Task())
        if self.reader.endpoint == EMBEDDINGS:
            job = prepare_embedding_job(settings, database, job, progress, works_here, self._may_download)
        else:
            if not self._replaces_model:
                settings = replace(settings, model=served_model(settings, self.reader.model))
            job = prepare_job(settings, database, [], job, progress, works_here, self._may_download)
        task = Task((Reply(self.reader.endpoint),))
        job = replace(job, task=task, kind=JobKind.BATCH, use_cache=False, source=self._source)
        return submission.submit(database, job, self._documents(progress), on_publish=on_publish)

    def _documents(self, progress: Progress) -> Iterator[NewDocument]:
        changed = NightmillError(f"{self._source} changed while it was being read. Nothing is queued.")
        done = 0
        for done, item in enumerate(self._new_reader().read(self._open_file()), 1):
            if isinstance(item, Fault):
                raise changed
            progress.show("Storing requests", done, self.reader.request_count)
            encoded = item.body.encode()
            yield NewDocument(
                item.custom_id,
                self._source,
                State.QUEUED,
                text_digest=hashlib.sha256(encoded).hexdigest(),
                text_bytes=len(encoded),
                text=item.body,
                member=item.custom_id,
            )
        if done != self.reader.request_count:
            raise changed
