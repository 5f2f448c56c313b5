"""What a submit would queue, with nothing written."""

from collections.abc import Iterable
from dataclasses import dataclass

from jobs.store.database import Database
from jobs.store.records import LeftOut, NewDocument, NewJob
from jobs.store.reuse import Questions, known_answers, still_to_ask
from jobs.store.states import State
from jobs.store.submission import batches


@dataclass(frozen=True)
class Preview:
    documents: dict[str, int]
    reused_documents: int
    weight: int


def preview(database: Database, job: NewJob, found: Iterable[NewDocument | LeftOut]) -> Preview:
    counts = {state.value: 0 for state in State}
    weight, seen = 0, set()
    for batch in batches(found):
        new = [item for item in batch if isinstance(item, NewDocument)]
        known = {}
        if job.use_cache and job.model_digest:
            with database.read() as connection:
                digests = {item.text_digest for item in new if item.text_digest}
                known = known_answers(connection, Questions(job.task, job.model_digest), digests)
        for item in new:
            task = still_to_ask(job.task, known.get(item.text_digest or "", {}))
            counts[item.state if task.questions else State.SUCCEEDED] += 1
            if item.text_digest and task.questions and not (job.use_cache and item.text_digest in seen):
                seen.add(item.text_digest)
                weight += item.weight(task)
    return Preview({"total": sum(counts.values())} | counts, counts[State.SUCCEEDED], weight)
