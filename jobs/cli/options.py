"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from jobs.errors import UsageError
from jobs.store.records import Order

MAX_PRIORITY = 1000


def path(typed: str) -> Path:
    if not typed:  # an unset shell variable, which Path would take for the working directory
        raise BadParameter("it is empty.")
    if re.match(r"[\w+]+://", typed):  # not quoted, as it may hold a secret
        raise BadParameter("it is a URL. Each URL to notify needs a --notify of its own.")
    return Path(typed)


Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Folders or files to read.", parser=path)]
Job = Annotated[str, Argument(metavar="JOB", help="A job's id, or `last`.")]
AnyJob = Annotated[str | None, Argument(metavar="[JOB]", help="A job's id, or `last`. Without it, every job.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Ocr = Annotated[bool, Option("--ocr", help="Read scans and pictures with Tesseract.")]
OcrLanguage = Annotated[
    str | None, Option(metavar="NAMES", help="Tesseract's names for their languages, such as kor+eng. Default: eng.")
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        help="A catalogue name, a GGUF file, or OWNER/REPOSITORY:FILE.gguf. Default: granite-1b.",
    ),
]
Cores = Annotated[
    str | None,
    Option(metavar="CPUS", help="The CPU numbers to use, such as 0-7. With 0-3/4-7, exactly two children."),
]
Output = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the results here. The ending .csv, .xlsx, .txt or .jsonl sets the format."),
]
PricePerKwh = Annotated[str | None, Option(metavar="PRICE", help="The price of energy, for the cost.")]
PricePerHour = Annotated[
    str | None, Option(metavar="PRICE", help="The price of one machine for an hour. The two add up.")
]
Notify = Annotated[
    list[str] | None,
    Option(
        metavar="URL", help="Tell this Apprise URL when the job ends or stalls, or a window closes. May be repeated."
    ),
]
Priority = Annotated[
    int, Option(metavar="N", min=-MAX_PRIORITY, max=MAX_PRIORITY, help="A higher number goes first. Default: 0.")
]
Ordering = Annotated[Order, Option(metavar="path|newest|shortest", help="Which documents come first. Default: path.")]
NoCache = Annotated[bool, Option("--no-cache", help="Read and answer every file afresh, duplicates too.")]
NewOnly = Annotated[
    bool, Option("--new-only", help="Leave out files that a job with the same task has done, failed or queued.")
]


def ocr_language(ocr: bool, typed: str | None) -> str:
    """Naming a language asks for OCR too. "" is none."""
    if typed is None:
        return "eng" if ocr else ""
    if not re.fullmatch(r"[\w/+, -]{1,200}", typed, re.ASCII) or not (names := re.findall(r"\w[\w/-]*", typed)):
        raise UsageError(f"--ocr-language takes Tesseract's names, such as eng or kor+eng, not {typed[:40]!r}.")
    return "+".join(names)
