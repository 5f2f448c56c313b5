"""`nightmill eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.options import FileOptions
from jobs.cli.views.terminal import show_pairs, show_table
from jobs.render.export import to_json
from jobs.settings import load_settings
from jobs.task import TaskOptions
from jobs.units import counted

if TYPE_CHECKING:
    from jobs.actions.evaluate import Evaluation

_WIDEST_MATRIX = 15
_MOST_MISTAKES_SHOWN = 30


def eval_(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Its subfolders name the right labels.", parser=options.path)
    ],
    asked: TaskOptions,
    files: FileOptions,
    sample: Annotated[int | None, Option(metavar="N", min=1, help="Use N files drawn at random. Default: all.")] = None,
    seed: options.Seed = 1,
    no_cache: options.NoCache = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Label a folder that is sorted already, and show how often the model is right."""
    from jobs.actions.evaluate import evaluate_folder
    from jobs.cli.views.progress import Bar

    settings = load_settings(model=asked.model, cores=cores)
    with Bar() as bar:
        found, status = evaluate_folder(settings, folder, asked, files.selection(), sample, seed, not no_cache, bar)
    if json:
        print(to_json(found, indent=2))
    else:
        _show(found)
    raise Exit(status.exit_code)


def _show(found: "Evaluation") -> None:
    low, high = found.accuracy_interval
    pairs = [
        (f"Job {found.id}", found.model),
        (
            "Accuracy",
            f"{found.accuracy:.1%}: {found.right:,} of {found.documents:,} (95% interval {low:.0%} to {high:.0%})",
        ),
        ("No label", found.unlabelled_documents and f"{counted(found.unlabelled_documents, 'file')}, not counted"),
        ("Throughput", found.documents_per_hour and f"{found.documents_per_hour:,.0f} documents an hour"),
    ]
    show_pairs([pair for pair in pairs if pair[1]])
    print()
    _show_confusion(found.confusion)
    print()
    _show_confidence(found)


def _show_confusion(confusion: dict[str, dict[str, int]]) -> None:
    if len(confusion) > _WIDEST_MATRIX:
        wrong = [
            (n, truth, label) for truth, given in confusion.items() for label, n in given.items() if label != truth
        ]
        commonest = [mistake for mistake in sorted(wrong, key=lambda mistake: -mistake[0]) if mistake[0]]
        show_table(("Mistakes", "Right label", "Given"), commonest[:_MOST_MISTAKES_SHOWN])
        print("These are the commonest. --json has the whole matrix.")
        return
    show_table(
        ("Right label \\ given", *(f"({number})" for number in range(1, len(confusion) + 1)), "Found"),
        (
            (
                f"({number}) {truth}",
                *given.values(),
                f"{given[truth] / total:.0%}" if (total := sum(given.values())) else "",
            )
            for number, (truth, given) in enumerate(confusion.items(), 1)
        ),
    )


def _show_confidence(found: "Evaluation") -> None:
    rows, documents, right = [], 0, 0.0
    for band in reversed(found.bands):
        documents, right = documents + band.documents, right + band.documents * band.accuracy
        above = f"{documents / found.documents:.0%} of documents, {right / documents:.0%} right"
        rows.append((f"{band.low:.0%} to {band.high:.0%}", f"{band.documents:,}", f"{band.accuracy:.0%}", above))
    show_table(("Confidence", "Documents", "Right", "This and above"), rows)
    if found.auroc is not None:
        print(
            f"\nA right answer is more confident than a wrong one {found.auroc:.0%} of the time (AUROC; chance is 50%)."
        )
