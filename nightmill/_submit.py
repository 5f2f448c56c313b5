"""Making a job."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Unpack

from jobs.actions import submit as actions
from jobs.actions.job_options import checked_value, checked_values, job_from
from jobs.errors import UsageError
from jobs.intake.changes import Selection
from jobs.intake.handed import Handed
from jobs.results.outputs import check_output
from jobs.settings import Settings, load_settings
from jobs.stats.forecast import Forecast
from jobs.store.submission import NewJob
from nightmill._errors import for_python, noting_failure
from nightmill._job import Cores, Job, Notes, typed_cores
from nightmill._options import Options, Paths, Texts, path_of, showing_options, source_of


@dataclass(frozen=True, kw_only=True)
class DryRun(Forecast):
    """The keys of `nightmill submit --dry-run --json`. The forecast is None until a job has run with the model."""

    documents: dict[str, int]
    reused_documents: int


@showing_options
def run(
    paths: Paths | None = None,
    *,
    texts: Texts | None = None,
    cores: Cores | None = None,
    output: str | Path | None = None,
    **options: Unpack[Options],
) -> Job:
    """Submit a job and work on it here until it ends, as `nightmill run` does. It needs no worker.

    `paths` are folders or files. `texts` is a list of texts, which are named "0", "1" and so on, or a mapping of name
    to text. A document that fails raises nothing: its row has the `error`. Raises as `Job.work` does.
    """
    with noting_failure(), for_python():
        settings, source, new, selection = _parse(paths, texts, options, cores=typed_cores(cores))
        file = None if output is None else path_of(output, "output")
        check_output(settings, file, [] if isinstance(source, Handed) else source)
        notes = Notes()
        job = Job(actions.submit(settings, source, new, selection, notes, works_here=True).id, settings, notes)
    job.work()
    if file:
        job.save(file)
    return job


@showing_options
def submit(
    paths: Paths | None = None,
    *,
    texts: Texts | None = None,
    at: str | datetime | None = None,
    **options: Unpack[Options],
) -> Job:
    """Store the documents and queue a job for the workers, as `nightmill submit` does. See `run` for the arguments.

    `at` is the earliest start: a datetime, or a time such as "22:00".
    """
    with noting_failure(), for_python():
        settings, source, new, selection = _parse(paths, texts, options, at)
        notes = Notes()
        status = actions.submit(settings, source, new, selection, notes)
    job = Job(status.id, settings, notes)
    if status.ended and new.notify:
        job._tell_of_end()
    return job


@showing_options
def dry_run(
    paths: Paths | None = None,
    *,
    texts: Texts | None = None,
    at: str | datetime | None = None,
    **options: Unpack[Options],
) -> DryRun:
    """What `submit` would queue, and its time and energy. Nothing is stored or downloaded."""
    with for_python():
        seen, forecast, _ = actions.dry_run(*_parse(paths, texts, options, at))
    return DryRun(documents=seen.documents, reused_documents=seen.reused_documents, **vars(forecast))


def _parse(
    paths: Paths | None, texts: Texts | None, options: Mapping[str, Any], at: object = None, cores: str | None = None
) -> tuple[Settings, list[Path] | Handed, NewJob, Selection]:
    values, source = checked_values(options, Options), source_of(paths, texts)
    if isinstance(source, Handed) and "rows" in values:
        raise UsageError("--rows reads tables from files. With `texts`, give the column's values.")
    values |= {name: path_of(values[name], name) for name in ("labels_file", "fields_file") if name in values}
    if at is not None:
        values["at"] = checked_value("at", at, str | datetime)
    if isinstance(ago := values.get("modified_since"), timedelta):
        values["modified_since"] = datetime.now(UTC) - min(abs(ago), timedelta(days=99_999))
    model = values.pop("model", None)
    # A Path is a file, even if it is spelled like a catalogue name or a repository.
    settings = load_settings(
        model=str(path_of(model, "model").absolute()) if isinstance(model, Path) else model, cores=cores
    )
    return settings, source, *job_from(values, settings, isinstance(source, Handed))
