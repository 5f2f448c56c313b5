"""Running a job on documents whose right answers are known, and scoring it."""

import random
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from jobs.actions import Progress, answer_keys
from jobs.actions.answer_keys import LABEL_KEY, AnswerKey
from jobs.actions.field_scores import FieldEvaluation, fields_to_score, score_fields
from jobs.actions.job_options import with_files_read
from jobs.actions.label_scores import Evaluation, score_labels
from jobs.actions.references import References, read_references
from jobs.actions.submit import find_files, prepare_job, queue_job
from jobs.actions.work import work_until_done
from jobs.errors import UsageError
from jobs.intake.changes import Selection
from jobs.results.row import result_rows
from jobs.settings import Settings
from jobs.stats.figures import Stats, job_stats
from jobs.stats.status import Status
from jobs.store.schema import open_database
from jobs.store.states import JobKind
from jobs.store.submission import NewJob
from jobs.task import Task
from jobs.task.field_lists import parse_fields
from jobs.task.label import Label
from jobs.task.label_lists import parse_labels
from jobs.task.options import TaskOptions
from jobs.task.question import Values
from jobs.units import counted


@dataclass(frozen=True)
class EvaluationSetup:
    """The folder of an evaluation, where its right answers are, and how its job is run."""

    settings: Settings
    folder: Path
    selection: Selection  # Its columns may name the one that has the right labels.
    references: Path | None
    sample: int | None
    seed: int
    use_cache: bool
    progress: Progress


def evaluate(setup: EvaluationSetup, options: TaskOptions) -> tuple[Evaluation | FieldEvaluation, Status]:
    """Do the task and score its answers. Whatever is wrong with the right answers is refused before any model work."""
    options = with_files_read(options)
    references = read_references(setup.references) if setup.references else {}
    key = _answer_key(setup, options, references)
    task = Task.parse({**options, "labels": key.labels} if key.labels else options)
    fields = fields_to_score(task, references, setup.references) if setup.references else None
    status, stats, rows = _run(setup, task, key)
    absent = references.keys() - {key.key_of(row["path"]) for row in rows}
    if absent and not setup.sample:
        setup.progress.say(f"Left out {counted(len(absent), 'reference')} with no file, such as {min(absent)!r}.")
    if not fields:
        return _score_labels(stats, task, key, rows, setup.progress), status
    has_labels = any(key.truths.get(key.key_of(row["path"])) for row in rows)
    labels = _score_labels(stats, task, key, rows, setup.progress) if has_labels else None
    return replace(score_fields(stats, fields, rows, references), labels=labels), status


def _answer_key(setup: EvaluationSetup, options: TaskOptions, references: References) -> AnswerKey:
    selection = setup.selection
    has_column = bool(selection.columns and selection.columns.label)
    given = parse_labels(options.get("labels"))
    fields = {field["name"].casefold(): field for field in parse_fields(options.get("fields"))}
    if has_column and setup.references:
        raise UsageError("Give --label-column or --references, not both.")
    if fields and not setup.references:
        raise UsageError("To score fields, give their right values with --references FILE.")
    files = list(filter(selection.admits, find_files([setup.folder], selection)))
    if has_column:
        with closing(open_database(setup.settings)) as database:
            return answer_keys.from_column(database, files, selection, given, setup.progress)
    if not setup.references:
        return answer_keys.from_subfolders(files, given, setup.folder, setup.progress)
    key = answer_keys.from_references(files, selection, references)
    gives_labels = LABEL_KEY not in fields and any(LABEL_KEY in values for values in references.values())
    if not (fields or gives_labels):
        raise UsageError(f"{setup.references} gives no `label`. To score its fields, add --field or --fields-file.")
    if not key.candidates:
        first = next(iter(references))
        raise UsageError(f"{setup.references} names no file of {setup.folder}. Its first path is {first!r}.")
    # A job that asks only for fields is not made slower by labels that the references happen to have.
    if gives_labels and (given or not fields or any("labels" in field for field in fields.values())):
        return answer_keys.with_reference_labels(key, references, given, setup.references)
    return key


def _run(setup: EvaluationSetup, task: Task, key: AnswerKey) -> tuple[Status, Stats, list[Values]]:
    """Do the task here on a random sample. The rows returned have the model's uncorrected answers."""
    drawn = list(key.candidates)
    random.Random(setup.seed).shuffle(drawn)
    drawn = drawn[: setup.sample]
    files = sorted({candidate.file for candidate in drawn}, key=lambda entry: entry.path)
    selection = setup.selection
    if drawn_rows := {candidate.row for candidate in drawn if candidate.row}:
        selection = replace(selection, keeps_row=lambda path: key.key_of(path) in drawn_rows)
    job = NewJob(task, use_cache=setup.use_cache, kind=JobKind.SAMPLE)
    with closing(open_database(setup.settings)) as database:
        job = prepare_job(setup.settings, database, [setup.folder], job, setup.progress, works_here=True)
        job_id = queue_job(database, job, files, selection, setup.progress, works_here=True).id
        status = work_until_done(setup.settings, database, job_id, setup.progress)
        with database.read() as connection:
            return status, job_stats(connection, job_id), list(result_rows(connection, job_id, uncorrected=True))


def _score_labels(stats: Stats, task: Task, key: AnswerKey, rows: list[Values], progress: Progress) -> Evaluation:
    question = task.question(Label)
    known = [row for row in rows if key.key_of(row["path"]) in key.truths]
    # The rows that the job has learned from are no test of what it has learned.
    unseen = [row for row in known if not (question.learn and Label.name in (row["by_person"] or ()))]
    if len(unseen) < len(known):
        taught = counted(len(known) - len(unseen), "document")
        if not unseen:
            raise UsageError(f"The job has learned from the labels of all {taught}. Add --no-learn to score them.")
        progress.say(f"Left out {taught} that the job has learned from.")
    return score_labels(stats, list(key.labels), [(key.truths[key.key_of(row["path"])], row) for row in unseen])
