"""Suggesting labels for an archive. The field names are the keys of `suggest --json`."""

import random
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from jobs.actions import SILENT, Progress
from jobs.actions.submit import FileAccount, find_files, prepare_embedding, prepare_model, prepare_ocr
from jobs.errors import NightmillError, UsageError
from jobs.intake.changes import Selection, documents_for
from jobs.intake.sample import Opening, Sample, draw
from jobs.intake.walk import FoundFile, printable
from jobs.results.labels_file import DEFAULT_FILE, check_new_file, labels_as_toml, write_new_file
from jobs.settings import Settings
from jobs.store.schema import open_database
from jobs.store.submission import NewJob
from jobs.task import Task
from jobs.units import counted
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models.catalogue import model_name, parse_model
from worker.suggest.grouping import group, join
from worker.suggest.keywords import keywords
from worker.suggest.models import Models, check_memory, taking_cores
from worker.suggest.naming import spread

_FEWEST_TEXTS = 10
_FEWEST_TEXTS_TO_TRUST = 50
_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 60
# Who wrote to whom would fill a mail's opening, and says little of its topic.
_ADDRESS_LINES = re.compile(r"^(?:From|To|Cc|Bcc|Reply-To|Date|Sent): .*\n", re.MULTILINE)


@dataclass(frozen=True)
class Wanted:
    groups: int | None  # None leaves the number to the documents.
    sample: int
    seed: int = 1
    ocr_language: str = ""
    is_ocr_optional: bool = False
    output: Path | None = None


@dataclass(frozen=True)
class Example:
    path: str
    opening: str


@dataclass(frozen=True)
class Group:
    name: str
    description: str
    share: float
    documents: int
    keywords: list[str]
    examples: list[Example]
    paths: list[str]  # with the most typical first


@dataclass(frozen=True)
class Suggestion:
    labels_file: str
    model: str
    files: int
    read_files: int
    documents: int  # in the files that were read
    grouped_documents: int
    duplicates: int  # further copies of the grouped documents
    groups: list[Group]


def suggest(
    settings: Settings, paths: list[Path], selection: Selection, wanted: Wanted, progress: Progress = SILENT
) -> Suggestion:
    """Group a sample of the documents, name the groups and write them to a new labels file. Store nothing else."""
    check_new_file(wanted.output)
    model = parse_model(settings.model)
    place(read_machine(), settings.cores)  # This refuses cores that are not there, before any download.
    wanted = replace(wanted, ocr_language=prepare_ocr(wanted.ocr_language, wanted.is_ocr_optional))
    files = list(filter(selection.admits, find_files(paths, selection)))
    model_path, embedding_path = prepare_model(settings, model, progress), prepare_embedding(settings, progress)
    check_memory(settings, model_name(model), model_path)

    with taking_cores(settings) as threads:
        sample = _read(settings, files, selection, wanted, progress)
        _check_size(sample, paths, wanted.groups)
        _describe_sample(sample, len(files), progress)
        models = Models(settings, threads, progress.say, progress.show)
        texts = [_without_addresses(opening.text) for opening in sample.openings]
        vectors = models.embed(embedding_path, texts)
        progress.show("Grouping documents", 0, None)
        members = group(vectors, wanted.groups)
        _check_groups(len(members), wanted.groups, progress)
        with models.namer(model_path) as namer:
            if not wanted.groups:
                members = join(vectors, members, namer.categories(*_with_keywords(texts, members)))
            grouped_texts, words = _with_keywords(texts, members)
            labels = namer.labels(grouped_texts, words)

    groups = [
        _describe_group(name, labels[name], telling, rows, sample.openings)
        for name, telling, rows in zip(labels, words, members, strict=True)
    ]
    text = labels_as_toml((entry.name, entry.description, _comment(entry)) for entry in groups)
    return Suggestion(
        labels_file=printable(str(write_new_file(wanted.output or DEFAULT_FILE, text))),
        model=model_name(model),
        files=len(files),
        read_files=sample.read_files,
        documents=sample.documents,
        grouped_documents=len(texts),
        duplicates=sample.duplicates,
        groups=groups,
    )


def _read(
    settings: Settings, files: list[FoundFile], selection: Selection, wanted: Wanted, progress: Progress
) -> Sample:
    shuffled = random.Random(wanted.seed).sample(files, len(files))
    task = Task(ocr_language=wanted.ocr_language, is_ocr_optional=wanted.is_ocr_optional)
    job = NewJob(task, use_cache=False)  # It is never submitted.
    account = FileAccount(progress)
    with (
        closing(open_database(settings)) as database,
        closing(documents_for(database, job, shuffled, selection)) as by_file,
    ):
        watched = account.watch(by_file, min(len(files), wanted.sample))
        sample = draw(watched, wanted.sample, wanted.seed, wanted.ocr_language)
    account.report("`nightmill submit` lists every file.")
    account.report_scans(task)
    if sample.blank_scans:
        scans = counted(len(sample.blank_scans), "scan")
        progress.say(f"OCR found no text at the start of {scans}, such as {sample.blank_scans[0]}.")
    return sample


def _check_size(sample: Sample, paths: list[Path], groups: int | None) -> None:
    texts, where = len(sample.openings), ", ".join(map(str, paths))
    if not texts:
        raise NightmillError(f"Nothing in {where} could be read.")
    if texts < _FEWEST_TEXTS:
        raise NightmillError.naming(
            "It takes at least {} different texts to find groups, and {} gave {}. For a table, add {rows}. "
            "To see what a few documents are about, use `nightmill run`.",
            *(_FEWEST_TEXTS, where, texts),
        )
    if groups and groups > texts // 2:
        raise UsageError.naming("{groups} can be at most {} for {} different texts, not {}.", texts // 2, texts, groups)


def _describe_sample(sample: Sample, files: int, progress: Progress) -> None:
    texts = len(sample.openings)
    if sample.read_files < files:
        progress.say(f"Grouping {texts:,} documents, drawn at random from {files:,} files. --sample sets how many.")
    elif sample.is_partial:
        progress.say(f"Grouping {texts:,} of {sample.documents:,} documents, drawn at random. --sample sets how many.")
    else:
        progress.say(f"Grouping {texts:,} documents.")
    if sample.duplicates:
        progress.say(f"Left out {counted(sample.duplicates, 'duplicate')}, as a repeated text counts once.")
    if texts < _FEWEST_TEXTS_TO_TRUST:
        progress.say("With so few documents, the groups are rough.")


def _check_groups(count: int, wanted: int | None, progress: Progress) -> None:
    if count < 2:
        raise NightmillError("The documents all begin alike, so they fall into no groups. Only openings are compared.")
    if wanted and count < wanted:
        progress.say(f"Many of the documents begin alike, so they make only {count} groups.")


def _without_addresses(text: str) -> str:
    return _ADDRESS_LINES.sub("", text).strip()


def _with_keywords(texts: list[str], members: list[list[int]]) -> tuple[list[list[str]], list[list[str]]]:
    grouped_texts = [[texts[row] for row in rows] for rows in members]
    return grouped_texts, keywords(grouped_texts)


def _describe_group(name: str, description: str, words: list[str], rows: list[int], sample: Sequence[Opening]) -> Group:
    examples = [_example(sample[row]) for row in spread(rows, _EXAMPLES)]
    paths = [sample[row].path for row in rows]
    return Group(name, description, len(rows) / len(sample), len(rows), words, examples, paths)


def _example(opening: Opening) -> Example:
    line = " ".join(_without_addresses(opening.text).split())
    is_long = len(line) > _EXAMPLE_CHARACTERS
    return Example(opening.path, f"{line[:_EXAMPLE_CHARACTERS].rsplit(' ', 1)[0]}…" if is_long else line)


def _comment(entry: Group) -> str:
    words = f" Keywords: {', '.join(entry.keywords)}." if entry.keywords else ""
    return f"{entry.share:.0%} of the documents.{words}"
