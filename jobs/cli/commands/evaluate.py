"""`nightmill eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.terminal import show_pairs, show_table
from jobs.errors import UsageError
from jobs.intake.file_options import parse_selection
from jobs.results.export import to_json
from jobs.settings import load_settings
from jobs.task.options import SampleOptions
from jobs.units import counted

if TYPE_CHECKING:
    from jobs.actions.evaluate import Evaluation
    from jobs.actions.field_scores import FieldEvaluation

_WIDEST_MATRIX = 15
_MOST_MISTAKES_SHOWN = 30


def eval_(
    folder: Annotated[
        Path,
        Argument(
            metavar="FOLDER",
            help="Its subfolders name the right labels, unless --references is given.",
            parser=options.path,
        ),
    ],
    given: SampleOptions,
    references: Annotated[
        Path | None,
        Option(metavar="FILE", parser=options.path, help="Score fields against these values by path: JSON or CSV."),
    ] = None,
    sample: Annotated[int | None, Option(metavar="N", min=1, help="Use N files drawn at random. Default: all.")] = None,
    seed: options.Seed = 1,
    no_cache: bool = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Show how often the model is right: in the labels of a folder that is sorted already, or in fields."""
    from jobs.actions.evaluate import Evaluation, EvaluationSetup, evaluate_labels
    from jobs.actions.field_scores import evaluate_fields
    from jobs.cli.progress import Bar

    if not references and ("fields" in given or "fields_file" in given):
        raise UsageError("To score fields, give their right values with --references FILE.")
    settings = load_settings(model=given.get("model"), cores=cores)
    with Bar() as bar:
        setup = EvaluationSetup(settings, folder, parse_selection(given), sample, seed, not no_cache, bar)
        found, status = evaluate_fields(setup, given, references) if references else evaluate_labels(setup, given)
    if json:
        print(to_json(found, indent=2))
    elif isinstance(found, Evaluation):
        _show(found)
    else:
        _show_fields(found)
    raise Exit(status.exit_code)


def _accuracy(right: int, tries: int, interval: tuple[float, float]) -> str:
    return f"{right / tries:.1%}: {right:,} of {tries:,} (95% interval {interval[0]:.0%} to {interval[1]:.0%})"


def _show_fields(found: "FieldEvaluation") -> None:
    overall, unanswered = found.overall, found.unanswered_documents
    pairs = [
        (f"Job {found.id}", found.model),
        ("Accuracy", _accuracy(overall.right, overall.values, overall.accuracy_interval)),
        ("To review", f"{found.review_documents:,} of {counted(found.documents, 'row')}"),
        ("No fields", unanswered and f"{counted(unanswered, 'file')}, not counted"),
        ("Throughput", found.documents_per_hour and f"{found.documents_per_hour:,.0f} documents an hour"),
    ]
    show_pairs([pair for pair in pairs if pair[1]])
    print()
    show_table(
        ("Field", "Right", "Wrong value", "Missed", "Should be null", "Bad and unmarked"),
        (
            (name, f"{one.accuracy:.0%}", one.wrong, one.missed, one.uncalled, one.unmarked)
            for name, one in found.fields.items()
        ),
    )
    if shown := found.mistakes[:_MOST_MISTAKES_SHOWN]:
        print()
        rows = ((one.path, one.field, one.expected, one.found, "marked" * one.marked) for one in shown)
        cells = (["null" if cell is None else str(cell) for cell in row] for row in rows)
        show_table(("Mistakes", "Field", "Right value", "Found", ""), cells)
    if len(found.mistakes) > len(shown):
        print(f"--json has all {len(found.mistakes):,}.")


def _show(found: "Evaluation") -> None:
    caught = f"{found.wrong_in_review:,} of the {found.documents - found.right:,} wrong"
    pairs = [
        (f"Job {found.id}", found.model),
        ("Accuracy", _accuracy(found.right, found.documents, found.accuracy_interval)),
        ("To review", found.review_documents and f"{counted(found.review_documents, 'row')}, with {caught}"),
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
