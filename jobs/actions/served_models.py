"""The models that a caller of the server may name: the catalogue's, and the server's own. Never a path."""

from pathlib import Path

from jobs.completions.errors import ApiError
from jobs.settings import Settings
from worker.models.catalogue import CATALOGUE, model_name, parse_model


def served_models(settings: Settings) -> dict[str, str]:
    """By the name that callers use, the one that a job stores. The server's own comes first."""
    own = model_name(parse_model(settings.model))
    return {Path(own).name.removesuffix(".gguf"): own} | {name: name for name in CATALOGUE}


def served_model(settings: Settings, name: str) -> str:
    served = served_models(settings)
    if found := served.get(name) or served.get(name.lower()):
        return found
    raise ApiError(f"There is no model {name[:80]!r}. Use one of {', '.join(served)}.", "model", "model_not_found", 404)
