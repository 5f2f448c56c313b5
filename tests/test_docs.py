import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.site import NIGHTMILL

DOCS = Path(__file__).parent.parent / "docs"


def test_the_command_reference_is_what_make_docs_writes():
    assert runpy.run_path(DOCS / "make_reference.py")["render"]() == (DOCS / "commands.md").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed; apt-get install systemd")
def test_systemd_accepts_the_units(tmp_path):
    for unit in (DOCS / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/nightmill/bin/nightmill", NIGHTMILL))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0
    assert "nightmill" not in done.stderr
