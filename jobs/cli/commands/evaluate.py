"""`nightmill eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from jobs.cli import options
from jobs.cli.terminal import show_json, show_pairs, show_table
from jobs.intake.file_options import parse_selection, with_label_column
from jobs.settings import load_settings
from jobs.task.options import SampleOptions
from jobs.units import counted

if TYPE_CHECKING:
    from jobs.actions.field_scores import FieldEvaluation
    from jobs.actions.label_scores import Evaluation

_WIDEST_MATRIX = 15
_MOST_MISTAKES_SHOWN = 30
_MOST_CONFUSIONS_SHOWN = 15


def eval_(
    folder: Annotated[
        Path,
        Argument(
            metavar="FOLDER",
            help="A folder or a table. Subfolders name the right labels, unless an option below gives them.",
            parser=options.path,
        ),
    ],
    given: SampleOptions,
    label_column: Annotated[
        str | None, Option(metavar="COLUMN", help="With --rows, the column that has each row's right label.")
    ] = None,
    references: Annotated[
        Path | None,
        Option(metavar="FILE", parser=options.path, help="The right labels or fields by path: JSON or CSV."),
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="Use N files or rows drawn at random. Default: all.")
    ] = None,
    seed: options.Seed = 1,
    no_cache: bool = False,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Show how often the model is right, in labels or fields that you know already."""
    from jobs.actions.evaluate import EvaluationSetup, evaluate
    from jobs.actions.label_scores import Evaluation
    from jobs.cli.progress import Bar

    settings = load_settings(model=given.get("model"), cores=cores)
    selection = parse_selection(given)
    if label_column is not None:
        selection = with_label_column(selection, label_column)
    with Bar() as bar:
        setup = EvaluationSetup(settings, folder, selection, references, sample, seed, not no_cache, bar)
        result, status = evaluate(setup, given)
    if json:
        show_json(result)
    elif isinstance(result, Evaluation):
        _show_labels(result)
    else:
        _show_fields(result)
        if result.labels:
            print("\nThe labels of the same job:")
            _show_labels(result.labels)
    raise Exit(status.exit_code)


def _accuracy(right: int, tries: int, interval: tuple[float, float]) -> str:
    return f"{right / tries:.1%}: {right:,} of {tries:,} (95% interval {interval[0]:.0%} to {interval[1]:.0%})"


def _show_fields(result: "FieldEvaluation") -> None:
    accuracy = _accuracy(result.overall.right, result.overall.values, result.overall.accuracy_interval)
    review = f"{result.review_documents:,} of {counted(result.documents, 'row')}"
    _show_headlines(result, ("Accuracy", accuracy), ("To review", review), _lack("fields", result.unanswered_documents))
    show_table(
        ("Field", "Right", "Wrong value", "Missed", "Should be null", "Bad and unmarked"),
        (
            (name, f"{score.accuracy:.0%}", score.wrong, score.missed, score.uncalled, score.unmarked)
            for name, score in result.fields.items()
        ),
    )
    _show_lists(result)
    shown = result.mistakes[:_MOST_MISTAKES_SHOWN]
    if shown:
        print()
        rows = ((item.path, item.field, item.expected, item.found, "marked" if item.marked else "") for item in shown)
        cells = (list(map(_mistake_cell, row)) for row in rows)
        show_table(("Mistakes", "Field", "Right value", "Found", ""), cells)
    if len(result.mistakes) > len(shown):
        print(f"--json has all {len(result.mistakes):,}.")


def _mistake_cell(cell: object) -> str:
    if isinstance(cell, list):
        return "; ".join(map(str, cell)) or "none"
    return "null" if cell is None else str(cell)


def _show_lists(result: "FieldEvaluation") -> None:
    scores = [(name, score.lists) for name, score in result.fields.items() if score.lists]
    if len(scores) > 1 and result.overall.lists:
        scores.append(("All lists", result.overall.lists))
    rows = []
    for name, score in scores:
        shares = (score.right_share, score.precision, score.recall, score.f1)
        rows.append((name, *("" if share is None else f"{share:.0%}" for share in shares)))
    if rows:
        print()
        show_table(("List", "Exactly right", "Precision", "Recall", "F1"), rows)


def _show_labels(result: "Evaluation") -> None:
    marked, wrong = result.review_documents, result.documents - result.right
    review = f"{result.review_share:.0%}: {marked:,} of {counted(result.documents, 'row')}"
    if marked and wrong:
        review += f", with {result.wrong_in_review:,} of the {wrong:,} wrong"
    unmarked = unfitting = ""
    if result.unmarked_accuracy is not None:
        right = result.right - (marked - result.wrong_in_review)
        unmarked = f"{result.unmarked_accuracy:.0%} right: {right:,} of {result.documents - marked:,}"
    if result.unfitting_documents:
        missed = result.unfitting_documents - result.unfitting_caught
        unfitting = (
            f"{counted(result.unfitting_documents, 'more row')}: {result.unfitting_caught:,} caught, {missed:,} missed"
        )
    _show_headlines(
        result,
        ("Accuracy", _accuracy(result.right, result.documents, result.accuracy_interval)),
        ("To review", review),
        ("Unmarked", unmarked),
        ("None fits", unfitting),
        _lack("label", result.unlabelled_documents),
    )
    if len(result.confusion) > _WIDEST_MATRIX:
        _show_commonest_confusions(result.confusion)
    else:
        _show_matrix(result.confusion)
    print()
    _show_confidence(result)


def _lack(answer: str, documents: int) -> tuple[str, str]:
    return f"No {answer}", f"{counted(documents, 'document')}, not counted" if documents else ""


def _show_headlines(result: "Evaluation | FieldEvaluation", *figures: tuple[str, str]) -> None:
    throughput = f"{result.documents_per_hour:,.0f} documents an hour" if result.documents_per_hour else ""
    show_pairs([(f"Job {result.id}", result.model), *figures, ("Throughput", throughput)])
    print()


def _show_commonest_confusions(confusion: dict[str, dict[str, int]]) -> None:
    cells = [
        (count, sum(given.values()), truth, label)
        for truth, given in confusion.items()
        for label, count in given.items()
        if count and label != truth
    ]
    if not cells:
        print("No label was taken for another.")
        return
    cells.sort(key=lambda cell: -cell[0])
    rows = [(f"{count:,} of {total:,}", truth, label) for count, total, truth, label in cells[:_MOST_CONFUSIONS_SHOWN]]
    show_table(("Mistakes", "Right label", "Given"), rows)
    if len(rows) < len(cells):
        print(f"These are the commonest of {len(cells):,} confusions. --json has the whole matrix.")


def _show_matrix(confusion: dict[str, dict[str, int]]) -> None:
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
