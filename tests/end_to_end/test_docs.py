import dataclasses
import re
import runpy
import shutil
import subprocess

import pytest
import typer
from sqlalchemy import text
from typer.testing import CliRunner

from jobs.cli.app import app
from jobs.stats.figures import Stats
from jobs.stats.status import Status
from jobs.stats.workers import Worker
from jobs.store import leases
from jobs.store.tables import metadata
from tests.support import ROOT
from tests.support.records import ANSWER, new_job, new_shift, take
from tests.support.site import NIGHTMILL

DOCS = ROOT / "docs"


def test_the_command_reference_is_what_make_docs_writes():
    assert runpy.run_path(DOCS / "make_reference.py")["render"]() == (DOCS / "commands.md").read_text()


@pytest.mark.parametrize("printed", [Status, Stats, Worker])
def test_the_command_reference_has_every_json_key(printed):
    documented = re.findall(r"`(\w+)`", (DOCS / "commands.md").read_text().partition("\n## JSON keys\n")[2])
    assert [key.name for key in dataclasses.fields(printed) if key.name not in documented] == []


def test_the_paths_that_the_architecture_names_exist():
    paths = re.findall(r"`(\w+/[\w/.]+)`", (DOCS / "architecture.md").read_text())
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed; apt-get install systemd")
def test_systemd_accepts_the_units(tmp_path):
    for unit in (DOCS / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/nightmill/bin/nightmill", NIGHTMILL))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0
    assert "nightmill" not in done.stderr


def test_the_documented_columns_exist_and_the_queries_run(database):
    page = (DOCS / "operation.md").read_text().split("\n## Database\n")[1].split("\n## ")[0]
    documented = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", page, re.MULTILINE)
    assert len(documented) == 16
    for table, columns in documented:
        assert set(re.findall(r"`(\w+)`", columns)) <= set(metadata.tables[table].c.keys())
    shift = new_shift(database, new_job(database, 1))
    leases.finish(database, shift, take(database, shift), ANSWER)
    with database.read() as connection:
        found = [connection.execute(text(query)).all() for query in re.findall(r"```sql\n(.*?)```", page, re.DOTALL)]
    assert found == [[(None, 1, 0)]]


def test_every_command_has_plain_help_and_completes(site):
    for name in typer.main.get_command(app).commands:
        text = CliRunner().invoke(app, [name, "--help"]).output
        assert text.startswith(f"Usage: nightmill {name} ")
        assert not re.search(r"\[\[|[{}]|<(str|list|Path)", text), text
    site.variables = {
        "_NIGHTMILL_COMPLETE": "complete_bash",
        "COMP_WORDS": "nightmill report 1 --pa",
        "COMP_CWORD": "3",
    }
    assert site().stdout.split() == ["--path"]
