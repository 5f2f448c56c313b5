"""Arguments in `--help` as the manual writes them. Typer would add brackets of its own, and Python's types."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


class Command(TyperCommand):
    def __init__(self, name: str | None, **options: Any) -> None:
        super().__init__(name, **options)
        self.short_help = (self.help or "").split(". ")[0].rstrip(".") + "."  # wrapped in the list, and not cut off
        self._arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        for argument in self._arguments:
            argument.display_type_rich = lambda ctx: ""  # type: ignore[method-assign]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(argument.metavar) for argument in self._arguments)]
