"""The manual, followed as a reader would.

In the guides, a `console` block is a transcript whose commands are run, in the page's order, beside a copy of `demo`.
What they print must hold the stable part of the output that the page shows.
An `sh` block is for what cannot be run here, and only its options are checked.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import typer

from jobs.cli.app import app
from tests.support.site import NIGHTMILL, Site
from tests.support.transcripts import missing_lines

CHECKOUT = Site.checkout
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, *kinds):
    return [text.replace("\\\n", " ") for kind, text in _BLOCK.findall(page.read_text()) if kind in kinds]


def transcript(page):
    """Each command, with the lines of output that the page shows for it."""
    typed = [one for block in blocks(page, "console") for one in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    return [(command, shown) for command, *shown in map(str.splitlines, typed)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name(page):
    return str(page.relative_to(CHECKOUT))


def beside_the_demo(site):
    shutil.copytree(CHECKOUT / "demo", site.root / "demo", ignore=shutil.ignore_patterns("report.html"))
    site.variables["PATH"] = f"{Path(NIGHTMILL).parent}{os.pathsep}{os.environ['PATH']}"
    site.variables["PYTHONUNBUFFERED"] = "1"  # The two streams then mix as they do in a terminal.

    def typed(command):
        where = {"env": site.environment(), "cwd": site.root, "timeout": 600}
        done = subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **where
        )
        expected = re.search(r"# exits with (\d+)", command)
        assert done.returncode == (int(expected[1]) if expected else 0), f"{command}\n{done.stdout}"
        assert "Traceback" not in done.stdout
        return done.stdout

    return typed


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\(([^):\s]+)\)", _BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_every_page_is_listed_in_the_readme():
    readme = PAGES[0].read_text()
    assert [name(page) for page in PAGES[1:] if f"({name(page)})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_command_shown_exists_with_its_options(page):
    lines = "\n".join([*blocks(page, "sh"), *(command for command, _ in transcript(page))])
    for line in re.findall(r"(?:^|&& |\| |=\S* )nightmill (.*)", lines, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(re.split(r" [|&;>]", line)[0], comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(one for option in command.params for one in (*option.opts, *option.secondary_opts))}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize(
    ("shown", "printed", "is_current"),
    [
        (["a.pdf  invoice (94%)", "    due: 2027-02-03"], ["a.pdf  lease (51%)", "    due: not found"], True),
        (["Time  6 s, at 4,363 documents an hour", "…"], ["Time    1 min, at 70 documents an hour"], True),
        (["a.pdf  invoice (94%)  reused"], ["a.pdf  invoice (94%)"], False),
        (["a.pdf  invoice (94%)"], ["b.pdf  invoice (94%)"], False),
        (["Job 1: 7 queued."], ["Job 1: 6 queued."], False),
        (["Time  6 s"], ["Took  6 s"], False),
        (["Job  State  Progress"], ["Job  Progress  State"], False),
        (["First.", "Second."], ["Second.", "First."], False),
    ],
)
def test_only_answers_and_figures_may_differ_from_a_transcript(shown, printed, is_current):
    assert (missing_lines("nightmill run inbox", shown, printed) == []) == is_current


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if page.parent.name == "guide" and transcript(page)], ids=name)
def test_a_guide_can_be_followed_from_top_to_bottom(page, site, smol):
    """With the small model, whose answers are not those shown."""
    site.settings["model"] = smol
    typed = beside_the_demo(site)
    outdated = []
    for command, shown in transcript(page):
        printed = typed(command)
        if missing := missing_lines(command, shown, printed.splitlines()):
            outdated.append(f"$ {command}\n{printed}The page shows these lines too: {missing}")
    assert not outdated, "\n\n".join(outdated)


@pytest.mark.slow
def test_the_demo_gives_the_labels_and_fields_that_the_readme_shows(site, embedding):
    del site.settings["model"]
    command = re.search(r"nightmill run demo.*", (CHECKOUT / "Makefile").read_text())[0]
    printed = beside_the_demo(site)(command)

    def answers(lines):
        """Confidences and the choice of sentences may differ from one CPU to another."""
        return {re.sub(r" \(\d+%\)", "", line) for line in lines if re.match(r"\S+\.\w+  |    (amount|due): ", line)}

    shown = answers(transcript(PAGES[0])[0][1])
    assert len(shown) >= 6 and shown <= answers(printed.splitlines())
