"""Every name that the last release's manual shows still exists, so that its users' scripts keep working."""

import csv
import dataclasses
import inspect
import json
import operator
import re
import tomllib
from pathlib import Path

import httpx2
import pytest
import typer

import nightmill
from jobs.cli.app import app
from jobs.settings import Settings
from jobs.store import registry
from tests.support.browsing import serve

NAMES = tomllib.loads(Path(__file__).with_name("documented_names.toml").read_text())


def lacking(documented, present):
    return [name for name in documented.split() if name not in present]


def keys_within(value):
    if isinstance(value, dict):
        return {*value, *keys_within(list(value.values()))}
    return {key for item in value for key in keys_within(item)} if isinstance(value, list) else set()


def test_commands_flags_and_settings():
    for name, flags in NAMES["commands"].items():
        command = typer.main.get_command(app)
        for word in name.split():
            command = command.commands[word]
        flags = re.sub(r"\w+_options", lambda group: NAMES[group[0]], flags)
        assert lacking(flags, {flag for option in command.params for flag in option.opts}) == [], name
    assert lacking(NAMES["settings"], {field.name for field in dataclasses.fields(Settings)}) == []


def test_python_names():
    assert lacking(NAMES["python"]["nightmill"], [name for name in nightmill.__all__ if getattr(nightmill, name)]) == []
    assert lacking(NAMES["python"]["Job"], dir(nightmill.Job)) == []
    for name, arguments in NAMES["python_arguments"].items():
        member = operator.attrgetter(name)(nightmill)
        present = member.__annotations__ if name == "Options" else inspect.signature(member).parameters
        assert lacking(arguments, present) == [], name


def test_exit_codes(site):
    """The codes after a signal are tested with `run`."""
    site("status", 1, code=1)
    site("status", "--no-such-option", code=2)
    site("submit", site.folder(1), code=0)
    site("wait", 1, "--timeout", 0, code=4)
    site("cancel", 1, code=0)
    site("wait", 1, code=3)


def test_a_jobs_keys_columns_routes_and_metrics(site):
    site.do(site.folder(2), "--labels", "a,b", "--fast")
    registry.register(site.database, "host", 1)
    stats = site.json("stats", 1)
    outputs = {"results": site.rows()["0000.txt"], "status": site.json("status", 1), "workers": site.json("workers")[0]}
    for name, output in (outputs | {"stats": stats, "stats of --fast": stats["fast"]}).items():
        assert lacking(NAMES["keys"][name], output) == [], name
    site.submit(site.folder(1), "--labels", "a,b", "--summarize")
    assert lacking(NAMES["columns"], next(csv.reader(site("results", 2, "--format", "csv").stdout.splitlines()))) == []
    with httpx2.Client(base_url=serve(site, "--edit", "--api"), trust_env=False, timeout=60) as web:
        paths = web.get("openapi.json").json()["paths"]
        routes = {f"{method.upper()}:{re.sub('{.*?}', '{}', path)}" for path in paths for method in paths[path]}
        assert lacking(NAMES["routes"], routes) == []
        assert [page for page in NAMES["pages"].split() if web.get(page).status_code != 200] == []
        assert lacking(NAMES["metrics"], re.findall(r"^# TYPE (\w+)", web.get("metrics").text, re.MULTILINE)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("try", "try folder --labels a,b"),
        ("eval", "eval folder"),
        ("eval --references", "eval folder --field total:money --references right.json"),
        ("doctor", "doctor"),
        ("plan", "plan --gpu h200"),
        ("tune", "tune --minutes 0.1"),
        ("bench", "bench --threads none --streams 1 --output-tokens 8"),
    ],
)
def test_the_other_commands_keys(site, name, arguments):
    site.folder({"a/one.txt": "It costs £5.", "b/two.txt": "It is free."})
    (site.root / "right.json").write_text(json.dumps({"a/one.txt": {"total": "GBP 5"}}))
    assert lacking(NAMES["keys"][name], keys_within(site.json(*arguments.split()))) == []
