"""Files and options as people save and type them."""

import unicodedata

import pytest

from jobs.intake.walk import walk
from jobs.task import Task, parse_task
from tests.test_formats import KOREAN


def test_several_paths_keep_their_files_apart_and_none_is_read_twice(site):
    one, other = site.folder({"a.txt": "1"}, "in/one"), site.folder({"a.txt": "2"}, "in/other")
    assert [found.path for found in walk([one, other, one / "a.txt"])] == ["one/a.txt", "other/a.txt"]
    assert [found.path for found in walk([one / "a.txt"])] == ["a.txt"]


def test_extract_prints_the_text_or_the_reason(site):
    folder = site.folder({"a.txt": KOREAN.encode("cp949"), "empty.txt": ""})
    assert site("extract", folder / "a.txt").stdout == KOREAN + "\n"
    assert "no text" in site.refusal("extract", folder / "empty.txt", code=1)
    assert "No such file" in site.refusal("extract", folder / "missing.txt", code=1)


@pytest.mark.parametrize(
    ("options", "task"),
    [
        ((False, None, None), Task(2)),
        ((False, None, ["a,b"]), Task(0, ("a", "b"))),
        ((False, 3, [" tax  return , Law,", "c"]), Task(3, ("tax return", "Law", "c"))),
        ((True, None, [unicodedata.normalize("NFD", "정치，경제")]), Task(2, ("정치", "경제"))),
    ],
)
def test_task_options_as_typed(options, task):
    assert parse_task(*options) == task
