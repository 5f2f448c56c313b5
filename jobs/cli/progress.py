"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from typing import Self

from rich import progress
from rich.console import Console
from rich.table import Column

from jobs.actions import Progress
from jobs.cli.outlook import JobLine
from jobs.cli.terminal import say
from jobs.results.export import harmless
from jobs.stats.status import Status
from jobs.units import duration

_LINE_SECONDS = 10


class Bar(Progress):
    def __init__(self, shares_terminal: bool = False) -> None:
        """Make the display. With `shares_terminal`, other processes print too, so it writes only plain lines."""
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=16),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False, table_column=Column(no_wrap=False)),
            console=Console(stderr=True, emoji=False, force_interactive=False if shares_terminal else None),
            transient=True,
            refresh_per_second=1,  # every core that could draw it is busy
            redirect_stdout=False,
        )
        self._what, self._line = "", JobLine()
        self._since = self._said_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def say(self, line: str) -> None:
        self._clear()
        say(line)

    def _clear(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
            self._what = ""

    def show_job(self, status: Status) -> None:
        detail = ". ".join(filter(None, (self._line.describe(status), status.waiting_reason)))
        self.show(f"Job {status.id}", status.progress, 1, detail)

    def show(self, what: str, done: float, total: float | None, detail: str | None = None) -> None:
        now = time.monotonic()
        is_new = what != self._what
        if is_new:
            self._what, self._since = what, now
        if detail is None:
            known = total and 0 < done < total and now - self._since > 2
            detail = f"{duration((now - self._since) * (total - done) / done)} left" if known and total else ""
        detail = harmless(detail)
        if self._progress.console.is_interactive:
            if is_new:
                for task in self._progress.task_ids:
                    self._progress.remove_task(task)
                self._progress.add_task(harmless(what), total=total, detail=detail)
                self._progress.start()
            self._progress.update(self._progress.task_ids[0], completed=done, detail=detail)
        elif now - self._said_at >= max(_LINE_SECONDS, min(300, (now - self._since) / 20)):
            self._said_at = now
            say(f"{what}: {min(1, done / total):.0%}{detail and ', '}{detail}" if total else what)
