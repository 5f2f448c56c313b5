import runpy
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def test_the_command_reference_is_what_make_docs_writes():
    assert runpy.run_path(DOCS / "make_reference.py")["render"]() == (DOCS / "commands.md").read_text()
