"""What a script can depend on, seen from outside, as lines of text. A release's lines must hold in every later one."""

import csv
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import openpyxl
from prometheus_client.parser import text_string_to_metric_families

from tests.support.browsing import serve
from tests.support.waiting import until

_COMMANDS_BY_CODE = [
    "status 1",
    "status 99",
    "wait 1",
    "wait 2 --timeout 0",
    "pause 2",
    "resume 2",
    "cancel 2",
    "wait 2",
    "resume 2",
    "retry 1",
    "submit missing",
    "submit folder --labels one",
    "submit folder --no-such-option",
    "submit folder --model no-such-model",
    "workers --check",
    "extract folder/a/one.txt",
    "extract folder/b/broken.pdf",
    "models path",
    "notify",
    "migrate",
    "report 1",
    "forget folder/a",
    "delete 1",
]


def options(site, command=()):
    """Every command, with its arguments and its options, and whether each takes a value."""
    usage, _, subcommands = site(*command, "--help").stdout.partition("\nCommands:\n")
    name = " ".join(("nightmill", *command))
    yield f"command {name}"
    for place, argument in enumerate(re.findall(r"(?<= )(?!\[OPTIONS)\[?[A-Z]\S*", usage.splitlines()[0]), 1):
        yield f"argument {name}: {place} {argument}"
    for flags, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S+)?", usage, re.MULTILINE):
        yield from (f"option {name}: {flag}{' VALUE' * bool(value)}" for flag in flags.split(", "))
    for subcommand in re.findall(r"^  (\S+)", subcommands, re.MULTILINE):
        yield from options(site, (*command, subcommand))


def settings(site):
    """From the reference, which a test keeps in step with the code."""
    page = site.checkout / "docs/commands.md"
    names = re.findall(r"^\| `(\w+)` \|", page.read_text().partition("\n## Settings\n")[2], re.MULTILINE)
    return (f"setting {name}" for name in names)


def jobs(site):
    """The keys, columns, routes, metrics and exit codes of the commands that work on jobs."""
    files = {"a/one.txt": "One", "a/two.txt": "Two", "b/three.txt": "Three", "b/broken.pdf": "%PDF"}
    folder = site.folder(files)
    for command in ("run --summarize --labels a,b", "submit --dry-run", "submit --labels c,d --fast", "try", "eval"):
        done = site(*command.split(), folder, "--json", code=None)
        yield from (f"exit {command}: {done.returncode}", *_keys(command, json.loads(done.stdout)))
    site.start("worker", "--model", "granite-1b")
    until(lambda: site.json("workers"), "the worker to start")
    for command in ("status", "status 1", "wait 1", "stats", "stats 1", "stats 2", "stats --by-model", "workers"):
        yield from _keys(command, json.loads(site(*command.split(), "--json", code=None).stdout))
    yield from _keys("organize", site.json("organize", 1, "sorted"))
    yield from _keys("results", list(site.rows(1).values()))
    yield from _columns(site)
    yield from _routes(site)
    for process in site.processes:
        process.send_signal(signal.SIGTERM)
    yield f"exit worker at SIGTERM: {site.processes[0].wait()}"
    for number, command in enumerate(_COMMANDS_BY_CODE, 1):
        yield f"exit {number:02} {command}: {site(*command.split(), code=None).returncode}"


def machine(site):
    """The keys of the commands that look at the machine."""
    for command in (
        "doctor",
        "plan --gpu h200",
        "models list",
        "bench --repetitions 2 --streams 1 --sustain 0.02 --output-tokens 8",
        "bench --history",
        "tune --minutes 0.1",
        "tune --reset",
    ):
        yield from _keys(command, site.json(*command.split()))


def python(site):
    """The names that `import nightmill` gives, with their arguments and attributes, and the keys of a row."""
    command = [sys.executable, "-P", Path(__file__).with_name("python_names.py")]
    return subprocess.check_output(command, env=site.environment(), cwd=site.root, text=True).splitlines()


PARTS = {part.__name__: part for part in (options, settings, jobs, machine, python)}
# Their own keys are labels, or depend on the machine's sensors.
_OPEN_ENDED = {"scores", "confusion", "meters_passed_over", "drift"}


def _keys(command, value, above=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(command, item, f"{above}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"key {command}: {above}.{key}"
            yield from _keys(command, None if key in _OPEN_ENDED else inner, f"{above}.{key}")


def _columns(site):
    """With their places, so a new one can only go last."""
    site("results", 1, "--output", "out.xlsx")
    headings = {
        "csv": next(csv.reader(site("results", 1, "--format", "csv").stdout.splitlines())),
        "xlsx": next(openpyxl.load_workbook(site.root / "out.xlsx").worksheets[0].values),
    }
    return (f"column {form} {n:02}: {name}" for form, names in headings.items() for n, name in enumerate(names, 1))


def _routes(site):
    with httpx2.Client(base_url=serve(site), trust_env=False, timeout=60) as web:
        for route, methods in web.get("openapi.json").json()["paths"].items():
            yield from (f"parameter {route}: {one['name']}" for one in methods["get"].get("parameters", ()))
            if route.startswith("/api/"):
                answer = web.get(route.replace("{job}", "1"))
                yield from _keys(route, answer.json())
                yield from (f"header {route}: {name}" for name in answer.headers if name.startswith("x-"))
        for route in ("/", "/docs", "/jobs/1", "/jobs/last", "/jobs/1/overview", "/api/jobs/99", "/api/jobs?limit=0"):
            yield f"route {route}: {web.get(route).status_code}"
        for family in text_string_to_metric_families(web.get("metrics").text):
            yield f"metric {family.name}: {family.type}"
            yield from (f"metric {sample.name}: by {label}" for sample in family.samples for label in sample.labels)
