"""Timing two setups fairly on a machine whose speed drifts: they take short turns on the same cores."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jobs.errors import NightmillError
from jobs.settings import Settings
from worker.diagnostics.tune_trial import OUTPUT_TOKENS, PROMPT_TOKENS
from worker.host.placement import CoreSet
from worker.models.sizing import Limits
from worker.supervisor.pool import ENVIRONMENT

_TURN_SECONDS = 0.4


class Side:
    """Process groups that are frozen and resumed together, and the times at which they ran."""

    def __init__(self, groups: Collection[int]) -> None:
        self.groups = groups
        self._turns: list[tuple[float, float]] = []

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        started = time.monotonic()
        self._signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.freeze()
            self._turns.append((started, time.monotonic()))

    def seconds(self, since: float = -math.inf, until: float = math.inf) -> float:
        """Return how long the side ran between two readings of `time.monotonic`, which a host's processes share."""
        return sum(max(0.0, min(until, ended) - max(since, started)) for started, ended in self._turns)

    def _signal(self, number: int) -> None:
        for group in self.groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)


class TrialFailed(NightmillError):
    """A child ended, as it does when its settings do not work or memory runs out."""


@dataclass(frozen=True)
class Setup:
    core_sets: Sequence[CoreSet]
    repack: bool
    limits: Limits
    kernels: str = "auto"


@dataclass(frozen=True)
class Speed:
    """The speed of all of a setup's children together."""

    prefill_tokens_per_second: float
    decode_tokens_per_second: float

    @property
    def documents_per_hour(self) -> float:
        return 3600 / (PROMPT_TOKENS / self.prefill_tokens_per_second + OUTPUT_TOKENS / self.decode_tokens_per_second)


class _Child:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-Pm", "worker.diagnostics.tune_trial", json.dumps(plan)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # The group stays in our session, so the kernel hangs it up if we are killed while it is frozen.
            process_group=0,
            env=os.environ | ENVIRONMENT,
        )
        self.group = self._process.pid
        self._reports: dict[str, list[dict[str, Any]]] = {}
        self._last_line = "it was killed"
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def has_done(self, phase: str) -> bool:
        if not self._listener.is_alive():
            raise TrialFailed(f"A trial of the model ended: {self._last_line}")
        return phase in self._reports

    def tokens_per_second(self, phase: str, side: Side) -> float:
        done = list(self._reports[phase])
        seconds = sum(side.seconds(report["since"], report["until"]) for report in done)
        return float(sum(report["tokens"] for report in done) / max(seconds, 1e-6))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._listener.join()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith('{"phase"') and line.endswith("\n"):
                    report = json.loads(line)
                    self._reports[report["phase"]] = [*self._reports.get(report["phase"], ()), report]
                elif line.strip():
                    self._last_line = line.strip()


def compare(
    settings: Settings, path: Path, setups: Sequence[Setup], can_pin: bool, until: float, on_turn: Callable[[], None]
) -> list[Speed]:
    """Measure each setup until the monotonic time `until`, or longer if some child has yet to decode."""
    with ExitStack() as stack:
        teams: list[tuple[Side, list[_Child]]] = []
        for setup in setups:
            plan = {"path": str(path), "can_pin": can_pin, "repack": setup.repack, "limits": asdict(setup.limits)}
            # Only these settings are passed, as a command line is public and others hold passwords.
            folders = {"home": str(settings.home), "model_dir": str(settings.model_dir)}
            plan["settings"] = folders | {"kernels": setup.kernels}
            children = []
            for core_set in setup.core_sets:
                children.append(_Child(plan | {"cpus": core_set.cpus}))
                stack.callback(children[-1].close)
            while not all([child.has_done("ready") for child in children]):  # noqa: C419 - any of them may have ended
                on_turn()
                time.sleep(0.01)
            teams.append((Side([child.group for child in children]), children))
            teams[-1][0].freeze()
        everyone = [child for _, children in teams for child in children]
        while sum(child.has_done("writing") for child in everyone) < len(everyone) or time.monotonic() < until:
            for side, _ in teams:
                with side.turn():
                    time.sleep(_TURN_SECONDS)
            on_turn()
        return [Speed(_rate("reading", *team), _rate("writing", *team)) for team in teams]


def _rate(phase: str, side: Side, children: list[_Child]) -> float:
    return sum(child.tokens_per_second(phase, side) for child in children)
