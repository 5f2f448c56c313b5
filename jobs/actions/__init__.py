"""The actions behind the commands, the Python API and HTTP. They know nothing of a terminal."""

from jobs.stats.status import Status


class Progress:
    """Receives an action's progress reports. This base class ignores them."""

    def show(self, what: str, done: float, total: float | None, detail: str | None = None) -> None:
        """Update the progress display. It is called often."""

    def show_job(self, status: Status) -> None:
        """Update the display with the progress of a job that is being worked on."""

    def say(self, line: str) -> None:
        """Tell the user something that should stay on the screen."""


SILENT = Progress()
