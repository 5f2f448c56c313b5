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
        result, status = evaluate_fields(setup, given, references) if references else evaluate_labels(setup, given)
    if json:
        print(to_json(result, indent=2))
    elif isinstance(result, Evaluation):
        _show_labels(result)
    else:
        _show_fields(result)
    raise Exit(status.exit_code)


def _accuracy(right: int, tries: int, interval: tuple[float, float]) -> str:
    return f"{right / tries:.1%}: {right:,} of {tries:,} (95% interval {interval[0]:.0%} to {interval[1]:.0%})"


def _show_fields(result: "FieldEvaluation") -> None:
    accuracy = _accuracy(result.overall.right, result.overall.values, result.overall.accuracy_interval)
    review = f"{result.review_documents:,} of {counted(result.documents, 'row')}"
    _show_headlines(result, accuracy, review, "No fields", result.unanswered_documents)
    show_table(
        ("Field", "Right", "Wrong value", "Missed", "Should be null", "Bad and unmarked"),
        (
            (name, f"{score.accuracy:.0%}", score.wrong, score.missed, score.uncalled, score.unmarked)
            for name, score in result.fields.items()
        ),
    )
    shown = result.mistakes[:_MOST_MISTAKES_SHOWN]
    if shown:
        print()
        rows = ((item.path, item.field, item.expected, item.found, "marked" if item.marked else "") for item in shown)
        cells = (["null" if cell is None else str(cell) for cell in row] for row in rows)
        show_table(("Mistakes", "Field", "Right value", "Found", ""), cells)
    if len(result.mistakes) > len(shown):
        print(f"--json has all {len(result.mistakes):,}.")


def _show_labels(result: "Evaluation") -> None:
    caught = f"{result.wrong_in_review:,} of the {result.documents - result.right:,} wrong"
    review = f"{counted(result.review_documents, 'row')}, with {caught}" if result.review_documents else ""
    accuracy = _accuracy(result.right, result.documents, result.accuracy_interval)
    _show_headlines(result, accuracy, review, "No label", result.unlabelled_documents)
    _show_confusion(result.confusion)
    print()
    _show_confidence(result)


def _show_headlines(
    result: "Evaluation | FieldEvaluation", accuracy: str, review: str, lack: str, lacking: int
) -> None:
    pairs = [
        (f"Job {result.id}", result.model),
        ("Accuracy", accuracy),
        ("To review", review),
        (lack, lacking and f"{counted(lacking, 'file')}, not counted"),
        ("Throughput", result.documents_per_hour and f"{result.documents_per_hour:,.0f} documents an hour"),
    ]
    show_pairs([pair for pair in pairs if pair[1]])
    print()


def _show_confusion(confusion: dict[str, dict[str, int]]) -> None:
    if len(confusion) > _WIDEST_MATRIX:
        cells = ((count, truth, label) for truth, given in confusion.items() for label, count in given.items())
        commonest = sorted((cell for cell in cells if cell[0] and cell[1] != cell[2]), key=lambda cell: -cell[0])
        show_table(("Mistakes", "Right label", "Given"), commonest[:_MOST_MISTAKES_SHOWN])
        print("These are the commonest. --json has the whole matrix.")
        return
    rows = []
    for number, (truth, given) in enumerate(confusion.items(), 1):
        total = sum(given.values())
        rows.append((f"({number}) {truth}", *given.values(), f"{given[truth] / total:.0%}" if total else ""))
    show_table(("Right label \\ given", *(f"({number})" for number in range(1, len(confusion) + 1)), "Found"), rows)


def _show_confidence(result: "Evaluation") -> None:
    rows = []
    documents, right = 0, 0.0
    for band in reversed(result.bands):
        documents, right = documents + band.documents, right + band.documents * band.accuracy
        above = f"{documents / result.documents:.0%} of documents, {right / documents:.0%} right"
        rows.append((f"{band.low:.0%} to {band.high:.0%}", f"{band.documents:,}", f"{band.accuracy:.0%}", above))
    show_table(("Confidence", "Documents", "Right", "This and above"), rows)
    if result.auroc is not None:
        how_often = f"{result.auroc:.0%} of the time"
        print(f"\nA right answer is more confident than a wrong one {how_often} (AUROC; chance is 50%).")
