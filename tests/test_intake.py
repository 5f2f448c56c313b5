"""Files and options as people save and type them."""

import os
import unicodedata

import pytest

from jobs.intake.extract import MAX_FILE_BYTES, extract
from jobs.intake.plan import read_document
from jobs.intake.walk import walk
from jobs.task import Task, parse_task

KOREAN = (
    "회의록\n\n다음 달부터 창고 임대료가 오르기 때문에 새 건물을 알아보기로 했습니다. 담당자는 금요일까지 보고합니다."
)
WESTERN = "Invoice for the café’s façade\n\nThe naïve estimate was €1,200 – “too low”, said the owner in Köln."
SHORT = [
    ("Ferry operators agree £310m merger with Foë Tâfâ-Siçtümä", "utf-8"),
    ("Sales rose to £24.6m, helped by a £3m loan.", "cp1252"),
    ("Zażółć gęślą jaźń. Spotkanie odbędzie się w środę.", "cp1250"),
    ("会議は水曜日に開かれ、予算が承認されました。", "cp932"),
]


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        *((KOREAN, KOREAN.encode(name)) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp949")),
        (KOREAN, unicodedata.normalize("NFD", KOREAN).encode()),
        *((WESTERN, WESTERN.encode(name)) for name in ("utf-8", "utf-16", "cp1252")),
        *((WESTERN, WESTERN.replace("\n", end).encode()) for end in ("\r\n", "\r", "  \n")),
        (WESTERN, f"\n\n{WESTERN}\r\n\x1a".encode()),
        (WESTERN, WESTERN.replace("owner", "ow\0ner").encode()),
        (WESTERN, WESTERN.replace("the ", "the\xa0").replace("low", "\x1b[31mlow\x1b[0m").encode()),
        *((text, text.encode(name)) for text, name in SHORT),
        ("é", "é".encode()),
        ("Total: £5", "Total: £5".encode()),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(len(value)),
)
def test_a_text_is_the_same_however_it_was_saved(tmp_path, text, saved):
    (tmp_path / "NOTE (1).TXT").write_bytes(saved)
    assert extract(tmp_path / "NOTE (1).TXT") == text


def test_every_file_gets_a_row_with_a_reason(site):
    files = {"a.txt": "Hello", "deep/b.md": "# Hi", "c.pdf": "%PDF", "blank.txt": " \n", ".git/d.txt": "Hidden"}
    folder = site.folder(files | {"noise.txt": bytes(range(256)) * 9, os.fsdecode(b"caf\xe9.txt"): "Old name"})
    os.mkfifo(folder / "pipe.txt")
    (folder / "loop").symlink_to(folder)
    (folder / "gone.txt").symlink_to("nowhere")
    with (folder / "huge.txt").open("wb") as huge:
        huge.truncate(2 * MAX_FILE_BYTES)
    found = {new.path: (new.state, new.text or new.error) for new in map(read_document, walk([folder]))}
    assert found == {
        "a.txt": ("queued", "Hello"),
        "deep/b.md": ("queued", "# Hi"),
        "caf\\xe9.txt": ("queued", "Old name"),
        "c.pdf": ("skipped", "Only .txt and .md files are read."),
        "blank.txt": ("skipped", "It has no text."),
        ".git/d.txt": ("skipped", "It is hidden, or in a hidden folder."),
        "pipe.txt": ("skipped", "It is not a regular file."),
        "loop": ("skipped", "It is a folder, or a link to one; links to folders are not followed."),
        "gone.txt": ("failed", "Cannot read it: No such file or directory."),
        "noise.txt": ("failed", "It is not text in any known encoding. Save it as UTF-8."),
        "huge.txt": ("failed", "It is 100 MB; the limit is 50 MB."),
    }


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
