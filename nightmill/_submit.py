"""The functions that make a job: `run`, `submit` and `dry_run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from jobs.actions import submit as actions
from jobs.actions.job_options import check_options, parse_job
from jobs.actions.submit import DryRun
from jobs.errors import UsageError
from jobs.intake.changes import Selection
from jobs.intake.handed import Handed
from jobs.results.outputs import check_output
from jobs.settings import Settings, load_settings
from jobs.store.submission import NewJob
from jobs.task.options import Options, SubmitOptions, declarations
from nightmill._errors import for_python, noting_failure
from nightmill._job import Cores, Job, Notes, typed_cores
from nightmill._options import Paths, Texts, path_of, showing_options, source_of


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
        settings, source, new, selection = _parse(paths, texts, options, Options, typed_cores(cores))
        file = None if output is None else path_of(output, "output")
        check_output(settings, file, [] if isinstance(source, Handed) else source)
        notes = Notes()
        job = Job(actions.submit(settings, source, new, selection, notes, works_here=True).id, settings, notes)
    job.work()
    if file:
        job.save(file)
    return job


@showing_options
def submit(paths: Paths | None = None, *, texts: Texts | None = None, **options: Unpack[SubmitOptions]) -> Job:
    """Store the documents and queue a job for the workers, as `nightmill submit` does. See `run` for the arguments."""
    with noting_failure(), for_python():
        settings, source, new, selection = _parse(paths, texts, options, SubmitOptions)
        notes = Notes()
        return Job(actions.submit(settings, source, new, selection, notes).id, settings, notes)


@showing_options
def dry_run(paths: Paths | None = None, *, texts: Texts | None = None, **options: Unpack[SubmitOptions]) -> DryRun:
    """Return what `submit` would queue, and its time and energy. Nothing is stored or downloaded."""
    with for_python():
        return actions.dry_run(*_parse(paths, texts, options, SubmitOptions))[0]


def _parse(
    paths: Paths | None, texts: Texts | None, given: Mapping[str, Any], group: type, cores: str | None = None
) -> tuple[Settings, list[Path] | Handed, NewJob, Selection]:
    declared = declarations(group)
    options: Any = check_options(given, declared)
    options |= {name: path_of(value, name) for name, value in options.items() if declared[name].is_file}
    source = source_of(paths, texts)
    if isinstance(source, Handed) and "rows" in options:
        raise UsageError("`rows` reads tables from files. With `texts`, give the column's values.")
    for name in ("model", "second_opinion"):
        # A Path is a file, even if it is spelled like a catalogue name or a repository.
        if isinstance(options.get(name), Path):
            options[name] = str(path_of(options[name], name).absolute())
    settings = load_settings(model=options.get("model"), cores=cores)
    return settings, source, *parse_job(options, settings, isinstance(source, Handed))
