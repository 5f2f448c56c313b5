"""Whatever happens to a folder and its jobs, a sync loses no content and touches no file that was placed by hand."""

import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import update

from jobs.actions import SILENT
from jobs.actions.submit import find_files, queue_job
from jobs.intake.changes import Selection
from jobs.intake.walk import MANIFEST_NAME
from jobs.organize.originals import Inventory
from jobs.organize.sync import OrganizeOptions, organize
from jobs.organize.tree import SET_ASIDE, stamp
from jobs.settings import Settings
from jobs.store import control, removal
from jobs.store.schema import open_database
from jobs.store.submission import NewJob
from jobs.store.tables import documents
from tests.support.records import DIGEST, new_task

_PATHS = ("a.txt", "b.txt", "share/c.txt", "share/deep/d.txt")
paths, labels = st.sampled_from(_PATHS), st.sampled_from("xy")


def contents(folder):
    files = (
        path for path in folder.rglob("*") if path.is_file() and not path.is_symlink() and path.name != MANIFEST_NAME
    )
    return {file.read_text() for file in files}


class Nights(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.folder, self.out, self.unmounted = self.root / "in", self.root / "out", self.root / "unmounted"
        self.database = open_database(Settings(home=self.root / "home"))
        self.versions, self.jobs, self.by_hand = itertools.count(), [], {}

    def teardown(self):
        self.database.close()
        shutil.rmtree(self.root)

    def original(self, path):
        is_away = path.startswith("share/") and self.unmounted.exists()
        return self.unmounted / path.removeprefix("share/") if is_away else self.folder / path

    @initialize(links=st.sampled_from([False, False, True]), filed=paths, label=labels)
    def start(self, links, filed, label):
        self.options = OrganizeOptions(copy=not links, sync=True)
        for path in (*_PATHS, "always.txt"):
            self.write(path)
        self.place_by_hand(filed, label)
        self.night("x", new_only=False, cancelled=False)

    def write(self, path):
        self.original(path).parent.mkdir(parents=True, exist_ok=True)
        self.original(path).write_text(f"Version {next(self.versions)} of {path}.")

    @rule(written=paths, deleted=paths, label=labels, new_only=st.booleans())
    def night_after_changes(self, written, deleted, label, new_only):
        self.write(written)
        self.original(deleted).unlink(missing_ok=True)
        self.night(label, new_only, cancelled=False)

    @rule()
    def mount_or_unmount(self):
        if self.unmounted.exists():
            self.unmounted.replace(self.folder / "share")
        else:
            (self.folder / "share").rename(self.unmounted)
            (self.folder / "share").mkdir()

    @rule(path=paths, label=labels)
    def place_by_hand(self, path, label):
        """File an exact copy, with the original's time, wherever the place is free."""
        place = self.out / label / path
        if self.original(path).exists() and not place.exists() and not place.is_symlink():
            place.parent.mkdir(parents=True, exist_ok=True)
            self.by_hand[place] = stamp(shutil.copy2(self.original(path), place).lstat())

    @rule(label=labels, new_only=st.booleans(), cancelled=st.sampled_from([True, False]))
    def night(self, label, new_only, cancelled):
        job = NewJob(new_task(labels=("x", "y")), source=str(self.folder), model="model", model_digest=DIGEST)
        selection = Selection(new_only)
        self.jobs.append(
            queue_job(self.database, job, find_files([self.folder], selection), selection, SILENT, True).id
        )
        if cancelled:
            control.cancel(self.database, self.jobs[-1])
            return
        with self.database.write() as connection:
            answer = {"state": "succeeded", "label": label, "confidence": 0.9}
            connection.execute(update(documents).where(documents.c.job_id == self.jobs[-1]).values(answer))

    @precondition(lambda self: len(self.jobs) > 1)
    @rule(position=st.integers(0, 3))
    def delete_job(self, position):
        removal.delete_job(self.database, self.jobs.pop(position % len(self.jobs)))

    @invariant()
    def a_sync_does_no_harm(self):
        before = contents(self.out)
        with self.database.read() as connection:
            inventory = Inventory(connection, self.jobs[-1], sync=True)
        placed = {path for path in _PATHS for label in "xy" if (self.out / label / path).exists()}
        list(organize(inventory, self.out, self.options))
        assert before <= contents(self.out) | contents(self.folder), "content was lost"
        assert {place: stamp(place.lstat()) for place in self.by_hand} == self.by_hand
        for path in placed:
            if self.original(path).exists():
                assert any((self.out / label / path).exists() for label in "xy"), f"{path} lost its place"
        assert not any(path.is_symlink() for path in (self.out / SET_ASIDE).rglob("*"))


TestNights = Nights.TestCase
TestNights.settings = settings(
    max_examples=10, stateful_step_count=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
