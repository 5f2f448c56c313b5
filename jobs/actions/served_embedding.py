"""The embedding model, as the callers of `/v1/embeddings` name it and as a batch of theirs needs it."""

from dataclasses import replace

from jobs.actions import Progress
from jobs.actions.served_models import check_embedding_at_hand
from jobs.actions.submit import prepare_embedding
from jobs.completions import ApiError
from jobs.settings import Settings
from jobs.store.database import Database
from jobs.store.submission import NewJob
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import EMBEDDING


def names_embedding(name: str) -> bool:
    return name.lower() in (EMBEDDING.name, EMBEDDING.repository)


def is_embedding_at_hand(settings: Settings, database: Database) -> bool:
    try:
        check_embedding_at_hand(settings, database)
    except ApiError:
        return False
    return True


def embedding_model(settings: Settings, served_from: Database | None, name: str) -> str:
    """Return the stored name of the embedding model. A server gives its database, and then it must be downloaded."""
    if not names_embedding(name):  # Under another model's name, its vectors could be mixed with that model's.
        message = f"There is no embedding model {name[:80]!r}. Use {EMBEDDING.name}."
        raise ApiError(message, "model", "model_not_found", 404)
    if served_from and not is_embedding_at_hand(settings, served_from):
        message = (
            f"{EMBEDDING.name} is not downloaded, and no request over HTTP starts a download. "
            f"Run `nightmill models pull {EMBEDDING.name}` on the worker's machine."
        )
        raise ApiError(message, "model", "model_not_found", 404)
    return EMBEDDING.name


def prepare_embedding_job(
    settings: Settings, database: Database, job: NewJob, progress: Progress, works_here: bool, fetch: bool
) -> NewJob:
    """Do what `prepare_job` does, for a job that needs no language model."""
    if works_here:
        place(read_machine(), settings.cores)  # This refuses cores that are not there.
    if library.find(EMBEDDING, settings.model_dir) or (fetch and (works_here or database.is_sqlite)):
        prepare_embedding(settings, progress)
    return replace(job, model=EMBEDDING.name, may_download=fetch)
