"""The models that a caller of the server may name: the catalogue's, and the server's own. Never a path."""

from pathlib import Path

from jobs.completions import ApiError
from jobs.settings import Settings
from jobs.store import registry
from jobs.store.database import Database
from worker.models import library
from worker.models.catalogue import CATALOGUE, EMBEDDING, describe_missing, model_name, parse_model


def served_models(settings: Settings) -> dict[str, str]:
    """Map the names that callers use to those that jobs store. The server's own model comes first."""
    default = model_name(parse_model(settings.model))
    return {Path(default).name.removesuffix(".gguf"): default} | {name: name for name in CATALOGUE}


def served_model(settings: Settings, name: str) -> str:
    served = served_models(settings)
    model = served.get(name) or served.get(name.lower())
    if model:
        return model
    raise ApiError(f"There is no model {name[:80]!r}. Use one of {', '.join(served)}.", "model", "model_not_found", 404)


def _folders_at_hand(settings: Settings, database: Database) -> set[str]:
    folders = set(library.downloaded(settings.model_dir))
    return folders if database.is_sqlite else folders | registry.downloaded_models(database)


def check_embedding_at_hand(settings: Settings, database: Database) -> None:
    """Refuse an HTTP caller's job if the embedding model would have to be downloaded for it."""
    if EMBEDDING.folder_name not in _folders_at_hand(settings, database):
        raise ApiError(describe_missing(EMBEDDING.name), "model", "model_not_found", 404)


def models_at_hand(settings: Settings, database: Database) -> dict[str, str]:
    """Return those of `served_models` that need no download, as this machine or a worker of the fleet has them."""
    folders = _folders_at_hand(settings, database)
    models = {name: parse_model(stored) for name, stored in served_models(settings).items()}
    return {
        name: model_name(model)
        for name, model in models.items()
        if isinstance(model, Path) or model.folder_name in folders
    }


def model_at_hand(settings: Settings, database: Database, name: str | None) -> str:
    """Return the stored name of the model that an HTTP caller names, or of the server's own. Refuse any download."""
    served = served_models(settings)
    at_hand = models_at_hand(settings, database)
    name = next(iter(served)) if name is None else name
    model = served.get(name) or served.get(name.lower())
    if model and model in at_hand.values():
        return model
    reason = describe_missing(model) if model else f"There is no model {name[:80]!r}."
    choices = f"Ready for use: {', '.join(at_hand)}." if at_hand else "No model is ready for use."
    raise ApiError(f"{reason} {choices}", "model", "model_not_found", 404)
