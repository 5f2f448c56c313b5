"""`nightmill suggest`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jobs.cli import options
from jobs.cli.terminal import say, show, show_json
from jobs.errors import flag_for
from jobs.intake.file_options import parse_selection
from jobs.settings import load_settings
from jobs.task.options import FileOptions
from jobs.units import counted

if TYPE_CHECKING:
    from jobs.actions.suggest import Group


def suggest(
    paths: options.Paths,
    given: FileOptions,
    groups: Annotated[
        int | None, Option(metavar="N", min=2, max=100, help="How many groups to make. Default: as many as fit best.")
    ] = None,
    # Grouping compares all pairs, so its memory grows with the square of the sample.
    sample: Annotated[
        int, Option(metavar="N", min=10, max=5000, help="Group at most N documents, drawn at random. Default: 2000.")
    ] = 2000,
    output: Annotated[
        Path | None,
        Option(metavar="FILE.toml", parser=options.path, help="The new labels file. Default: labels.toml."),
    ] = None,
    seed: options.Seed = 1,
    ocr: bool = False,
    no_ocr: bool = False,
    ocr_language: str | None = None,
    model: str | None = None,
    cores: options.Cores = None,
    json: options.Json = False,
) -> None:
    """Find labels for documents that nobody has sorted. It groups them, names each group and writes a labels file."""
    from jobs.actions import suggest as actions
    from jobs.cli.progress import Bar

    settings = load_settings(model=model, cores=cores)
    wanted = actions.Wanted(groups, sample, seed, *options.parse_ocr_flags(ocr, no_ocr, ocr_language), output)
    try:
        with Bar() as bar:
            suggestion = actions.suggest(settings, paths, parse_selection(given), wanted, bar)
    except KeyboardInterrupt:
        say("Stopped. No labels file was written.")
        raise Exit(130) from None
    if json:
        show_json(suggestion)
        return
    for group in suggestion.groups:
        _show_group(group)
    carried = {**given, "ocr": ocr, "no_ocr": no_ocr, "ocr_language": ocr_language, "model": model}
    show(f"The labels are in {suggestion.labels_file}. Edit them, and then try them:")
    show(f"  {_next_command(paths, suggestion.labels_file, carried)}")


def _show_group(group: "Group") -> None:
    show(f"{group.name}  {group.share:.0%}, {counted(group.documents, 'document')}")
    if group.description:
        show(f"    {group.description}")
    for example in group.examples:
        show(f"    - {example.path}: {example.opening}")
    print()


def _next_command(paths: list[Path], labels_file: str, carried: dict[str, object]) -> str:
    """Return the `try` that reads the same documents in the same way."""
    words = ["nightmill", "try", *(f"./{path}" if str(path).startswith("-") else str(path) for path in paths)]
    for name, given in {**carried, "labels_file": labels_file}.items():
        if given is True:
            words.append(flag_for(name))
        elif given:
            for value in given if isinstance(given, list) else [given]:
                words += [flag_for(name), str(value)]
    return shlex.join(words)
