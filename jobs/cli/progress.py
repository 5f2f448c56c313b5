"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jobs.cli.terminal import say
from jobs.reporting.export import harmless
from jobs.reporting.status import Status
from jobs.reporting.units import duration
from jobs.reporting.words import describe_progress

_LINE_SECONDS = 10


class Bar:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=Console(stderr=True, emoji=False),
            transient=True,
            refresh_per_second=1,  # every core that could draw it is busy
            redirect_stdout=False,
        )
        self._what = ""
        self._since = self._said_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def show(self, what: str, done: float, total: float | None, detail: str | None = None) -> None:
        now = time.monotonic()
        if is_new := what != self._what:
            self._what, self._since = what, now
        if detail is None:
            known = total and 0 < done < total and now - self._since > 2
            detail = f"ETA {duration((now - self._since) * (total - done) / done)}" if known and total else ""
        if self._progress.console.is_interactive:
            if is_new:
                for task in self._progress.task_ids:
                    self._progress.remove_task(task)
                self._progress.add_task(harmless(what), total=total, detail=detail)
                self._progress.start()
            self._progress.update(self._progress.task_ids[0], completed=done, detail=detail)
        elif now - self._said_at >= max(_LINE_SECONDS, min(300, (now - self._since) / 20)):
            self._said_at = now
            say(f"{what}: {min(1, done / total):.0%} {detail}".rstrip() if total else what)

    def show_job(self, status: Status) -> None:
        detail = ". ".join(filter(None, (describe_progress(status), status.waiting_reason)))
        self.show(f"Job {status.id}", status.progress, 1, harmless(detail))
