"""What a user can have done, as functions that know nothing of a terminal."""

from jobs.stats.phrases import describe_progress
from jobs.stats.status import Status


class Progress:
    """What an action calls to tell how far it has got. This one is silent."""

    def show(self, what: str, done: float, total: float | None, detail: str | None = None) -> None:
        """Often."""

    def show_job(self, status: Status) -> None:
        detail = ". ".join(filter(None, (describe_progress(status), status.waiting_reason)))
        self.show(f"Job {status.id}", status.progress, 1, detail)

    def say(self, line: str) -> None:
        """Something that the user should know."""


SILENT = Progress()
