"""One `nightmill tune`: change one setting at a time, and keep a change only if it wins its comparison clearly.

The field names are the keys of `tune --json`.
"""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jobs.errors import NightmillError
from jobs.settings import Settings
from worker.diagnostics.tune_comparison import Setup, Speed, TrialFailed, compare
from worker.diagnostics.tune_trial import streams
from worker.engine.loading import is_faster_repacked, pack
from worker.engine.shape import read_shape
from worker.host import memory
from worker.host.core_locks import holding_all
from worker.host.placement import divide, place
from worker.host.topology import read_machine
from worker.models import sizing
from worker.models.catalogue import GB
from worker.models.hub import OnProgress
from worker.models.library import Say
from worker.models.memory_fit import divided_for, may_divide, wanted_limits
from worker.models.tuned import Tuning

_CLEAR_WIN = 1.03


@dataclass(frozen=True)
class Tried:
    setting: str
    value: Any
    against: Any
    kept: bool = False
    ratio: float | None = None  # of documents an hour, as are the next two of tokens a second
    prefill_ratio: float | None = None
    decode_ratio: float | None = None
    why_not_tried: str | None = None


@dataclass
class TuneResult:
    settings: Tuning
    gain: float = 1.0  # over the defaults
    documents_per_hour: float | None = None  # on the first core set
    trials: list[Tried] = field(default_factory=list)


class Search:
    def __init__(self, settings: Settings, path: Path, seconds: float, show: OnProgress, say: Say) -> None:
        self._settings = settings
        self._path = path
        self._seconds = seconds
        self._show = show
        self._machine = read_machine()
        self._core_sets = place(self._machine, settings.cores)
        self._is_packed = bool(pack(settings, path, say, show))
        repack = not self._is_packed and is_faster_repacked(path)
        self._shape = read_shape(path)
        self._started = time.monotonic()
        limits = wanted_limits(settings, self._shape, Tuning())
        cores = len(divided_for(settings, [], self._core_sets)[0].cpus)
        self._result = TuneResult(Tuning(cores, repack, limits.slots, limits.fill_tokens))

    def run(self) -> TuneResult:
        """Try the settings that tend to matter most first, in case time runs out."""
        first = self._result.settings
        assert first.cores_per_child and first.slots and first.fill_tokens
        halves = [first.cores_per_child >> shift for shift in range(1, first.cores_per_child.bit_length())]
        whole = len(self._core_sets[0].cpus)
        # Each row holds one setting's values, and ends at the first that loses.
        rows: list[list[tuple[str, Any]]] = [] if self._is_packed else [[("repack", not first.repack)]]
        rows.append([("cores_per_child", cores) for cores in halves if may_divide(self._settings)])
        if first.cores_per_child < whole:
            rows.append([("cores_per_child", whole)])
        rows.append([("fill_tokens", 3 * first.fill_tokens)])
        rows += [[("slots", slots)] for slots in (max(1, first.slots // 2), 2 * first.slots) if self._differs(slots)]
        with holding_all(self._machine, self._core_sets, self._settings.core_locks):
            for number, row in enumerate(rows):
                for step, (setting, value) in enumerate(row):
                    if not self._try(setting, value, len(rows) - number + (len(row) - step) // 2):
                        break
        if self._result.documents_per_hour is None:
            raise NightmillError(f"Nothing could be tried. {self._result.trials[-1].why_not_tried}")
        # What did not change stays with the defaults, which follow the cores that a worker has.
        changed = {name: value for name, value in vars(self._result.settings).items() if value != getattr(first, name)}
        return replace(self._result, settings=replace(Tuning(**changed), repack=self._result.settings.repack))

    def _differs(self, slots: int) -> bool:
        best = self._result.settings
        return streams(self._setup(replace(best, slots=slots)).limits) != streams(self._setup(best).limits)

    def _setup(self, tuning: Tuning) -> Setup:
        limits = wanted_limits(self._settings, self._shape, tuning)
        assert tuning.cores_per_child
        core_sets = divide(self._core_sets[:1], tuning.cores_per_child)
        return Setup(core_sets, bool(tuning.repack), limits, self._settings.kernels)

    def _try(self, setting: str, value: Any, trials_left: int) -> bool:
        result = self._result
        rival = replace(result.settings, **{setting: value})
        against = getattr(result.settings, setting)
        try:
            old, new = self._race([self._setup(result.settings), self._setup(rival)], trials_left)
        except TrialFailed as error:
            result.trials.append(Tried(setting, value, against, why_not_tried=str(error)))
            return False
        ratio = new.documents_per_hour / old.documents_per_hour
        prefill_ratio = new.prefill_tokens_per_second / old.prefill_tokens_per_second
        decode_ratio = new.decode_tokens_per_second / old.decode_tokens_per_second
        kept = ratio >= _CLEAR_WIN
        result.trials.append(Tried(setting, value, against, kept, ratio, prefill_ratio, decode_ratio))
        result.documents_per_hour = (new if kept else old).documents_per_hour
        if kept:
            result.settings = rival
            result.gain *= ratio
        return kept

    def _bytes(self, setups: list[Setup]) -> int:
        """Return the memory that both sides need together. They share weights that are not repacked."""
        each = (sizing.need(self._shape, side.limits).total_bytes(len(side.core_sets), side.repack) for side in setups)
        return sum(each) - (0 if any(side.repack for side in setups) else self._shape.weights_bytes)

    def _race(self, setups: list[Setup], trials_left: int) -> list[Speed]:
        left_seconds = self._started + self._seconds - time.monotonic()
        if left_seconds <= 0 and self._result.documents_per_hour:
            raise TrialFailed("The time was up; give it more --minutes.")
        free_bytes = memory.free_bytes(self._settings)
        if all(side.repack for side in setups) and not sizing.fits(self._bytes(setups), free_bytes):
            setups = [replace(side, repack=False) for side in setups]  # This is the nearest that can be measured.
        need = self._bytes(setups)
        if not sizing.fits(need, free_bytes):
            raise TrialFailed(f"Both sides together need {need / GB:.1f} GB but {free_bytes / GB:.1f} GB is free.")

        def on_turn() -> None:
            self._show("Tuning", min(time.monotonic() - self._started, 0.99 * self._seconds), self._seconds)

        until = time.monotonic() + left_seconds / trials_left
        return compare(self._settings, self._path, setups, self._machine.can_pin, until, on_turn)
