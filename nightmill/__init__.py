"""Summarize and classify private documents on CPUs.

    job = nightmill.run("inbox", labels=["lease", "loan"], summarize=True)
    rows = job.results()

Only the names in `__all__` are public. docs/guide/python.md is the manual.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobs.actions.submit import DryRun
    from jobs.errors import NightmillError, UsageError
    from jobs.results.totals import Total, Totals
    from jobs.stats.figures import Stats
    from jobs.stats.status import Status
    from jobs.task.options import Options
    from jobs.task.question import Change
    from nightmill._job import Job, Stalled, WaitTimeout, get_job
    from nightmill._submit import dry_run, run, submit

__all__ = [
    "Change",
    "DryRun",
    "Job",
    "NightmillError",
    "Options",
    "Stalled",
    "Stats",
    "Status",
    "Total",
    "Totals",
    "UsageError",
    "WaitTimeout",
    "dry_run",
    "get_job",
    "run",
    "submit",
]
_MODULES = {
    "jobs.errors": ("NightmillError", "UsageError"),
    "jobs.results.totals": ("Total", "Totals"),
    "jobs.stats.figures": ("Stats",),
    "jobs.stats.status": ("Status",),
    "jobs.task.question": ("Change",),
    "jobs.actions.submit": ("DryRun",),
    "nightmill._job": ("Job", "Stalled", "WaitTimeout", "get_job"),
    "jobs.task.options": ("Options",),
    "nightmill._submit": ("dry_run", "run", "submit"),
}


def _load(name: str) -> object:
    """Import a public name on first use, so that `import nightmill` waits for no library."""
    for module, names in _MODULES.items():
        if name in names:
            _refuse_namesakes()
            globals()[name] = getattr(importlib.import_module(module), name)
            return globals()[name]
    raise AttributeError(f"module 'nightmill' has no attribute {name!r}")


def _refuse_namesakes() -> None:
    """Refuse a script's own `jobs` or `worker`, which would come before Nightmill's on the import path."""
    for name in ("jobs", "worker"):
        spec = importlib.util.find_spec(name)
        origin = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
        if origin and Path(origin).resolve() != Path(__file__).resolve().parents[1] / name / "__init__.py":
            raise ImportError(f"{origin} hides Nightmill's own package `{name}`. Rename it.")


if not TYPE_CHECKING:  # A type checker would otherwise let any misspelt name pass.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
