"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from jobs.store.records import Order


def path(typed: str) -> Path:
    if not typed:  # an unset shell variable, which Path would take for the working directory
        raise BadParameter("it is empty.")
    return Path(typed)


Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Folders or files to read.", parser=path)]
Job = Annotated[str, Argument(metavar="JOB", help="A job's id, or `last`.")]
AnyJob = Annotated[str | None, Argument(metavar="[JOB]", help="A job's id, or `last`. Without it, every job.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Summarize = Annotated[bool, Option("--summarize", help="Summarize each document. The default without --labels.")]
Sentences = Annotated[int | None, Option(metavar="N", help="The most sentences in a summary. Default: 2.")]
Labels = Annotated[list[str] | None, Option(metavar="A,B,C", help="Give each document one of these labels.")]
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
    Option(metavar="CPUS", help="The CPU numbers to use, such as 0-7. With 0-3/4-7, two children."),
]
Output = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the results here. A name ending in .csv or .jsonl sets the format."),
]
Priority = Annotated[int, Option(metavar="N", min=-1000, max=1000, help="A higher number goes first. Default: 0.")]
Ordering = Annotated[Order, Option(metavar="path|newest|shortest", help="Which documents come first. Default: path.")]
NoCache = Annotated[bool, Option("--no-cache", help="Read and answer every file afresh, duplicates too.")]
NewOnly = Annotated[
    bool, Option("--new-only", help="Leave out files that a job with the same task has done, failed or queued.")
]
ModifiedSince = Annotated[
    str | None, Option(metavar="WHEN", help="Skip older files: 2027-01-31, '2027-01-31 18:00', 12h, 7d or 2w.")
]
