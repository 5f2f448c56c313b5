"""Disks that are full, read-only or far away, and the files on them."""

import os
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from jobs.files import replacing
from jobs.settings import Settings
from jobs.store.database import network_disk_warning
from tests.support.disks import SmallDisk
from tests.support.stalling import assert_all_succeed, crashes, release, stalled_child, stalled_job
from tests.support.waiting import until


@pytest.fixture
def mount():
    disks = []

    def mount(folder):
        try:
            disks.append(SmallDisk(folder, 16))
        except PermissionError as error:
            pytest.skip(str(error))
        return disks[-1]

    yield mount
    for disk in disks:
        disk.close()


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    file = tmp_path / "night.csv"
    file.write_text("last night")
    with pytest.raises(KeyboardInterrupt), replacing(file) as out:
        out.write("half of tonight")
        out.flush()
        raise KeyboardInterrupt
    assert [one.read_text() for one in tmp_path.iterdir()] == ["last night"]


def test_a_replaced_file_keeps_its_permissions_and_the_links_to_it(tmp_path):
    file, link = tmp_path / "night.csv", tmp_path / "latest.csv"
    file.touch(mode=0o600)
    link.symlink_to(file)
    with replacing(link) as out:
        out.write("tonight")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode), link.is_symlink()) == ("tonight", 0o600, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as out:
            out.write("tonight")
        assert reader.read() == "tonight"


@pytest.mark.may_skip
def test_a_full_disk_leaves_last_nights_files_whole(site, mount):
    site.do(site.folder(3), "--labels", "a,b")
    disk = mount(site.root / "out")
    names = {"night.csv": "results", "night.jsonl": "results", "night.xlsx": "results", "night.html": "report"}
    site.folder(dict.fromkeys(names, "last night"), "out")
    disk.fill()
    for name, command in names.items():
        assert f"The disk that holds out/{name} is full" in site.refusal(command, 1, "--output", f"out/{name}", code=1)
    disk.empty()
    assert {file.name: file.read_text() for file in disk.folder.iterdir()} == dict.fromkeys(names, "last night")


@pytest.mark.may_skip
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_every_command_names_a_home_that_cannot_be_written(site, mount, fault):
    disk, folder = mount(site.home), site.folder(2)
    site.submit(folder)
    disk.fill() if fault == "full" else disk.make_read_only()
    commands = [("submit", folder), ("run", folder), ("worker", "--until-idle"), ("pause", 1), ("delete", 1)]
    for command in [*commands, ("status", 1), ("results", 1), ("doctor",)]:
        done = site(*command, code=None)
        said = " ".join((done.stderr + done.stdout).split())
        assert f"The disk that holds {site.home}" in said and f"is {fault}" in said, (command, said)


@pytest.mark.slow
@pytest.mark.may_skip
def test_a_job_says_that_it_waits_for_room_and_then_goes_on(site, mount):
    disk = mount(site.home)
    stalled_job(site)
    site.start("worker")
    stalled_child(site)
    disk.fill()
    until(lambda: site.reason() == f"The disk that holds {site.home} is full.", "status to name the disk")
    release(site)
    until(lambda: site.count("workers WHERE heartbeat_at < datetime('now', '-6 seconds')"), "a lease to pass")
    disk.empty()
    assert_all_succeed(site)
    assert crashes(site) == 0


def test_a_damaged_database_is_named_and_not_waited_for(site):
    site.submit(site.folder(1))
    file = site.home / "nightmill.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("DROP TABLE refusals")
    assert f"{file} is damaged (no such table: refusals)" in site("worker", code=1).stderr
    file.write_bytes(b"no database" * 1000)
    for command in (("worker",), ("wait", 1), ("status", "--watch")):
        assert f"{file} is damaged" in site.refusal(*command, code=1)


@pytest.mark.parametrize(("kind", "warns"), [("nfs4", True), ("cifs", True), ("fuse.sshfs", True), ("xfs", False)])
def test_sqlite_on_a_network_disk_gets_a_warning(tmp_path, monkeypatch, kind, warns):
    table = [("/", "ext4"), (tmp_path, "autofs"), (tmp_path, kind), (tmp_path / "home2", "nfs")]
    mounts = [SimpleNamespace(mountpoint=str(place), fstype=name) for place, name in table]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert ("network disk" in (network_disk_warning(Settings(home=tmp_path / "home")) or "")) == warns
    assert network_disk_warning(Settings(home=tmp_path / "home", database_url="postgresql://db/name")) is None
