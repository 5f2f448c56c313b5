"""A conversion by LibreOffice leaves nothing behind, and makes no text of a damaged file."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.reading import failure

WORD_PERFECT = b"\xffWPC\x10\0\0\0\1\x0a\0\1\0\0\0\0Pump mended\n"
READER = """
from jobs.intake.formats.office import old_formats
old_formats.converted(b"private", old_formats.old_format(b"\\xffWPC"))
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_killed_reader_leaves_no_file_and_no_converter(tmp_path):
    program, report = tmp_path / "soffice", tmp_path / "report"
    program.write_text(f'#!/bin/sh\nsleep 600 &\necho $! "$PWD" >"{report}~"\nmv "{report}~" "{report}"\nwait\n')
    program.chmod(0o700)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with subprocess.Popen([sys.executable, "-c", READER], env=variables) as reader:
        try:
            wait_until(report.exists)
            child, folder = report.read_text().split()
            assert Path(folder, "old.wpd").exists()
        finally:
            reader.kill()
    wait_until(lambda: has_ended(int(child)) and not Path(folder).exists())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_sound_file_is_converted_and_a_damaged_one_refused(read):
    assert read("a.wpd", WORD_PERFECT)[0].text == "Pump mended"
    assert "could not convert" in failure(read("w.doc", b"\xffWPC" + b"\x99\x01" * 50))
