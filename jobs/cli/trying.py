"""Commands for judging a task or a model before spending a night on it."""

import random
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jobs.cli import options, views
from jobs.cli.task_options import FileOptions, TaskOptions
from jobs.cli.terminal import say
from jobs.errors import NightmillError, UsageError
from jobs.labels import checked, tidy
from jobs.reporting.export import to_json
from jobs.reporting.results import result_rows
from jobs.reporting.stats import job_stats
from jobs.reporting.units import counted
from jobs.store import removal, submission
from jobs.store.records import NewJob

Seed = Annotated[int, Option(metavar="N", help="Another number draws other documents. Default: 1.")]


def try_(
    paths: options.Paths,
    asked: TaskOptions,
    files: FileOptions,
    count: Annotated[int, Option(metavar="N", min=1, max=100, help="How many documents to do. Default: 5.")] = 5,
    seed: Seed = 1,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Do five documents now, and project the time and energy of them all. It leaves no job behind."""
    from jobs.cli import assessment_views
    from jobs.cli.progress import Bar
    from jobs.cli.submitting import Account, find_files, prepare_job
    from jobs.cli.supervising import settings_to_work_here, work_until_done
    from jobs.intake.plan import documents_for
    from jobs.reporting.projection import MOST_SURVEYED_FILES, project, survey, trial_task

    task, selection = asked.task(), files.selection()
    settings, children = settings_to_work_here(asked.model, cores)
    if task.agreement:
        say("--fast needs the whole folder, so this tries and projects a full read.")
    found = list(filter(selection.admits, find_files(paths, selection)))
    job = NewJob(trial_task(task), priority=options.MAX_PRIORITY + 1, use_cache=False)
    database, job = prepare_job(settings, paths, job, works_here=True)
    random.Random(seed).shuffle(found)
    account = Account()
    with Bar() as bar:
        by_file = documents_for(database, job, found, selection)
        seen = survey(account.watch(by_file, min(len(found), MOST_SURVEYED_FILES), bar), len(found), task, count)
    account.tell("`nightmill submit` lists every file.")
    if not seen.sample:
        raise NightmillError(f"Nothing in {', '.join(map(str, paths))} could be read.")
    job_id = submission.submit(database, job, seen.sample)
    try:
        status = work_until_done(settings, database, job_id, how_to_go_on=False)
        with database.read() as connection:
            rows, stats = list(result_rows(connection, job_id)), job_stats(connection, job_id)
    finally:
        removal.delete_job(database, job_id)
        database.scrub()
    projection = project(seen, task, rows, stats, children)
    if json:
        print(to_json({"rows": rows, "projection": projection}, indent=2))
    else:
        views.write_listing(rows, sys.stdout)
        if projection:
            assessment_views.show_projection(projection)
    raise Exit(status.exit_code)


def eval_(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Its subfolders name the right labels.", parser=options.path)
    ],
    asked: TaskOptions,
    files: FileOptions,
    sample: Annotated[int | None, Option(metavar="N", min=1, help="Use N files drawn at random. Default: all.")] = None,
    seed: Seed = 1,
    no_cache: options.NoCache = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Label a folder that is sorted already, and show how often the model is right."""
    from jobs.cli import assessment_views
    from jobs.cli.submitting import find_files, prepare_job, queue_job
    from jobs.cli.supervising import settings_to_work_here, work_until_done
    from jobs.reporting.evaluation import evaluate

    selection = files.selection()
    settings, _ = settings_to_work_here(asked.model, cores)
    readable = list(filter(selection.admits, find_files([folder], selection)))
    found = [entry for entry in readable if "/" in entry.path]
    labels, truths = _labels_for({entry.path.split("/")[0] for entry in found}, asked.given_labels(), folder)
    if loose := len(readable) - len(found):
        say(f"Left out {counted(loose, 'file')} in no subfolder.")
    random.Random(seed).shuffle(found)
    found = sorted(found[:sample], key=lambda entry: entry.path)
    database, job = prepare_job(settings, [folder], NewJob(asked.task(labels), use_cache=not no_cache), works_here=True)
    job_id = queue_job(database, job, found, selection)
    status = work_until_done(settings, database, job_id)
    with database.read() as connection:
        answers = ((truths[row["path"].split("/")[0]], row) for row in result_rows(connection, job_id))
        evaluation = evaluate(job_stats(connection, job_id), list(labels), answers)
    if json:
        print(to_json(evaluation, indent=2))
    else:
        assessment_views.show_evaluation(evaluation)
    raise Exit(status.exit_code)


def _labels_for(subfolders: set[str], given: dict[str, str], folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The labels with their descriptions, and the label of each subfolder."""
    if len(subfolders) < (1 if given else 2):
        raise UsageError(f"{folder} needs a subfolder of documents for each label, and has {len(subfolders)}.")
    labels = given or checked((name, "") for name in sorted(subfolders))
    by_name = {label.casefold(): label for label in labels}
    if missing := sorted(name for name in subfolders if tidy(name).casefold() not in by_name):
        raise UsageError(f"The subfolder {missing[0]!r} is not one of the labels. Add it, or --exclude it.")
    return labels, {name: by_name[tidy(name).casefold()] for name in subfolders}
