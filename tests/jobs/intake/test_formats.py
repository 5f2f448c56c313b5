"""Files of each kind, as people save them, and as they get broken."""

import hashlib
import io
import json
import os
import random
import struct
import subprocess
import sys
import unicodedata
import zipfile
from unittest import mock

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jobs.intake import content
from jobs.intake.content import Extracted
from jobs.intake.extract import extract, is_document
from jobs.intake.normalize import normalize
from tests.support import sample_files as make
from tests.support.ole_files import ole
from tests.support.reading import KOREAN, WESTERN, failure, outcomes

SHORT = [
    ("Ferry operators agree £310m merger with Foë Tâfâ-Siçtümä", "utf-8"),
    ("Sales rose to £24.6m, helped by a £3m loan.", "cp1252"),
    ("Zażółć gęślą jaźń. Spotkanie odbędzie się w środę.", "cp1250"),
    ("会議は水曜日に開かれ、予算が承認されました。", "cp932"),
]
MAKERS = {
    "docx": make.docx,
    "pptx": make.pptx,
    "odt": make.odt,
    "rtf": make.rtf,
    "epub": make.epub,
    "hwp": make.hwp,
    "hwpx": lambda text: make.hwpx(make.hwpx_paragraphs(text)),
}
BINARY = {kind: maker(KOREAN) for kind, maker in MAKERS.items() if kind != "rtf"} | {
    "pdf": make.pdf(["One page"]),
    "xlsx": make.xlsx([["a", 1]]),
    "msg": make.msg("예산", KOREAN),
    "zip": make.archive({"a.txt": KOREAN}),
    "png": make.picture("Hello"),
}


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        *((KOREAN, KOREAN.encode(name)) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp949")),
        (KOREAN, unicodedata.normalize("NFD", KOREAN).encode()),
        *((WESTERN, WESTERN.encode(name)) for name in ("utf-8", "utf-16", "cp1252")),
        *((WESTERN, WESTERN.replace("\n", end).encode()) for end in ("\r\n", "\r", "  \n")),
        (WESTERN, f"\n\n{WESTERN}\r\n\x1a".encode()),
        (WESTERN, WESTERN.replace("owner", "ow\0ner").encode()),
        (WESTERN, WESTERN.replace("the ", "the\xa0").replace("low", "\x1b[31mlow\x1b[0m").encode()),
        *((text, text.encode(name)) for text, name in SHORT),
        (
            "name,city,amount\nZoë,Köln,12.50\nRené,Zürich,1200",
            "name,city,amount\nZoë\0,Köln,12.50\nRené,Zürich,1200\n".encode(),
        ),
        ("The rent is due.", "The rent is due.".encode("utf-16-le")),
        ("é", "é".encode()),
        ("Total: £5", "Total: £5".encode()),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(len(value)),
)
def test_a_text_is_the_same_however_it_was_saved(read, text, saved):
    assert [item.text for item in read("NOTE (1).TXT", saved)] == [text]


@pytest.mark.parametrize("text", [KOREAN, WESTERN])
@pytest.mark.parametrize("stray", [b"\xa0", b"\x92", b"\xed\x95"])
def test_a_stray_byte_costs_a_utf8_file_one_character_and_is_noted(read, text, stray):
    (item,) = read("a.txt", text.encode() + b" " + stray + b" " + text.encode())
    assert item.text == f"{text} \ufffd {text}"
    assert "could not be decoded" in item.note


@pytest.mark.parametrize(
    ("name", "saved", "said"),
    [
        (
            "a.srt",
            "1\r\n00:00:01,000 --> 00:00:03,500\r\n<i>The rent is</i>\r\n640\r\n\r\n"
            "2\r\n00:00:04,000 --> 00:00:05,000\r\npounds a month.\r\n\r\n3\r\n00:00:06,000 --> 00:00:07,000\r\n12\r\n",
            "The rent is 640 pounds a month.\n12",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE made by a program\n\nc-1\n00:01.000 --> 00:03.000 line:0\n<v Chair>R&amp;D is late.</v>\n\n"
            "00:03.000 --> 00:04.000\n<v Clerk>By a week.</v>\n",
            "Chair: R&D is late.\nClerk: By a week.",
        ),
    ],
    ids=["srt", "vtt"],
)
def test_subtitles_give_what_is_said_and_by_whom(read, name, saved, said):
    assert read(name, saved) == [Extracted(text=said)]


def test_utf16_without_its_mark_is_refused_where_it_cannot_be_told(read):
    assert "Save it as UTF-8" in failure(read("a.txt", KOREAN.encode("utf-16-le")))


def test_an_archive_s_row_says_that_it_has_files_of_other_kinds(read):
    archive, *_ = read("a.zip", make.archive({"a.txt": "A", "plan.dwg": "B"}))
    assert archive.note == "Left out: files in it of kinds that are not read."


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("Clauses 4\u20117", "Clauses 4-7"),
        ("an inspec-\r\ntion is due", "an inspection is due"),
        ("soft\xadly, soft\xad\nly", "softly, softly"),
        ("a well-\nknown and well-known fact", "a well-known and well-known fact"),
        ("state-of-\nthe-art", "state-of-the-art"),
        ("example.org/annual-\nreport", "example.org/annual-report"),
        ("a\x9b\x80b\ud800\0c", "abc"),
        *(
            (text, text)
            for text in (
                "items:\n- one\n- two",
                "pages 10-\n12",
                "Title\n-----\nbody",
                "COVID-\n19 and Anglo-\nSaxon",
                "pre-\nand post-war",
                "grade A-\nnext row",
                "서울-\n부산",
            )
        ),
    ],
)
def test_normalizing_joins_broken_words_and_nothing_else(text, normal):
    assert normalize(text) == normal


AWKWARD = st.sampled_from(["ab", "and ", "-", "-\n", "\n", "\r", " ", "\xad", "\u0301", "\u1100", "\u1161", "\x1b[0m"])


@given(st.lists(AWKWARD | st.characters(exclude_categories=()) | st.characters(max_codepoint=0xA0)).map("".join))
def test_normalized_text_is_clean_and_stays_as_it_is(text):
    normal = normalize(text)
    assert unicodedata.is_normalized("NFC", normal)
    assert not {unicodedata.category(character) for character in set(normal) - {"\n", "\t"}} & {"Cc", "Cs"}
    assert normalize(normal) == normal


@given(st.lists(AWKWARD | st.sampled_from([".", "\r\n", "\n\n\n", "\u200b", "cd-ef", "cd-\nef"])).map("".join))
def test_a_long_text_is_normalized_as_a_short_one_is(text):
    whole = normalize(text)
    with mock.patch("jobs.intake.normalize._BLOCK_CHARACTERS", 1):
        assert normalize(text) == whole


@given(st.text("ab가1 -\n\t.\xad\0"))
def test_normalizing_loses_no_letter_or_digit(text):
    assert list(filter(str.isalnum, normalize(text))) == list(filter(str.isalnum, text))


@pytest.mark.parametrize("kind", MAKERS)
def test_a_document_gives_its_paragraphs(read, kind):
    text = KOREAN + "\n\n1. R&D_2 <*costs*> [draft]"
    (item,) = read(f"a.{kind}", MAKERS[kind](text))
    assert item.text == (text.replace("\n\n", "\n") if "hwp" in kind else text)


def test_an_office_file_is_known_by_its_content(read):
    assert read("a.doc", make.rtf(KOREAN)) == read("b.doc", make.docx(KOREAN)) == [Extracted(text=KOREAN)]


def test_a_sheet_keeps_its_rows_and_columns(read):
    (sheet,) = read("a.xlsx", make.xlsx([["품목", "Note", "Price"], [], ["Pump", None, 12.5]]))
    assert sheet.text.endswith("품목 | Note | Price\nPump |  | 12.5")


def test_hwpx_gives_its_sections_in_order_and_all_of_a_cell(read):
    cell = "<hp:tc><hp:subList><hp:p><hp:run><hp:t>{}</hp:t></hp:run></hp:p></hp:subList></hp:tc>"
    row = cell.format("첫째<hp:lineBreak/>둘째") + cell.format("셋째")
    table = f'<hp:p><hp:run><hp:tbl rowCnt="1" colCnt="2"><hp:tr>{row}</hp:tr></hp:tbl></hp:run></hp:p>'
    (item,) = read("a.hwpx", make.hwpx(*(make.hwpx_paragraphs(f"장{number}") for number in range(12)), table))
    assert item.text.replace("|", " ").split() == [*(f"장{number}" for number in range(12)), "첫째", "둘째", "셋째"]


def test_json_escapes_are_spelled_out_and_nothing_else_changes(read):
    (item,) = read("a.json", json.dumps({"제목": "예산 😀", "path": "C:\\users", "bad": "\ud800\0"}) + " // 1.10")
    assert item.text == '{"제목": "예산 😀", "path": "C:\\users", "bad": ""} // 1.10'


def test_a_pdf_gives_its_pages_and_a_blank_one_is_no_scan(read):
    pages = ["The boiler inspec-\ntion covers COVID-\n19 rules.", "", "Café"]
    text = "The boiler inspection covers COVID-\n19 rules.\n\nCafé"
    whole = Extracted(text=text, page_starts=[0, text.index("Café"), text.index("Café")])
    assert read("a.pdf", make.pdf(pages)) == read("a.pdf", make.pdf(pages), ocr=True) == [whole]
    assert outcomes(read("b.pdf", make.pdf([""]))) == {"": "skipped: It has no text."}


def test_a_wrapped_sentence_in_a_pdf_is_one_line_and_a_list_is_not(read):
    lines = "The supplier shall deliver the following\nby the end of March, at its own expense:\na) seals\nb) pumps"
    assert read("a.pdf", make.pdf([lines])) == [Extracted(text=lines.replace("\n", " ", 1), page_starts=[0])]


def test_what_was_typed_into_a_pdf_form_is_read(read):
    font = b"/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    typed = b"BT /F 11 Tf 2 4 Td (Two pumps) Tj ET"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [4 0 R] >> >>",
        b"<< /Type /Pages /Count 1 /Kids [3 0 R] >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Annots [4 0 R] >>",
        b"<< /Subtype /Widget /FT /Tx /T (order) /V (Two pumps) /F 4 /Rect [40 700 240 720] /AP << /N 5 0 R >> >>",
        b"<< /Subtype /Form /BBox [0 0 200 20] %s /Length %d >>\nstream\n%s\nendstream" % (font, len(typed), typed),
    ]
    assert read("a.pdf", make.pdf_of(objects)) == [Extracted(text="Two pumps", page_starts=[0])]


def test_a_file_attached_to_a_pdf_has_a_row(read):
    document, saved = pypdfium2.PdfDocument(make.pdf(["Cover"])), io.BytesIO()
    document.new_attachment("회의록.txt").set_data(KOREAN.encode())
    document.save(saved)
    assert outcomes(read("a.pdf", saved.getvalue())) == {"": "Cover", "회의록.txt": KOREAN}


def test_a_pdf_says_how_many_pages_were_lost(read):
    (item,) = read("a.pdf", make.pdf(["One", "Two"]).replace(b"5 0 R 7 0 R", b"5 0 R 9 0 R"))
    assert item.text == "One"
    assert "1 of 2 pages" in item.note


@pytest.mark.parametrize("stamp", ["", "- 3 -", "RECEIVED 2024-05-01 Page 3"])
def test_without_ocr_a_scan_names_the_option(read, stamp):
    assert "--ocr" in failure(read("a.pdf", make.pdf(["Seals"], {0}, stamp)))
    (partly,) = read("b.pdf", make.pdf(["One", "Two", "", "Four"], {1, 3}, stamp))
    assert partly.text.startswith("One")
    assert partly.note == "2 of 4 pages are scans and were not read. Use --ocr."


def test_with_ocr_only_the_scanned_pages_are_set_aside(read):
    data = make.pdf(["One", "Two", "Three"], {1})
    _, item = read("a.zip", make.archive({"a.pdf": data}), ocr=True)
    assert (item.state, item.text, item.note, item.pages[::2]) == ("queued", "", None, ("One", "Three"))
    assert len(pypdfium2.PdfDocument(item.pages[1])) == 1
    assert item.scan_digest == hashlib.sha256(data).hexdigest()


def test_a_scanned_page_does_not_take_the_other_pages_pictures_along(read):
    pages, noise = range(8), random.Random(0).randbytes(600 * 600)
    image = b"<< /Subtype /Image /Width 600 /Height 600 /ColorSpace /DeviceGray /BitsPerComponent 8 /Length 360000 >>"
    shared = b"/Resources << /XObject << %s >> >>" % b" ".join(b"/I%d %d 0 R" % (n, 5 + 3 * n) for n in pages)
    kids = b" ".join(b"%d 0 R" % (3 + 3 * n) for n in pages)
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>", b"<< /Type /Pages /Count 8 /Kids [%s] %s >>" % (kids, shared)]
    for n in pages:
        objects += [
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 144 144] /Contents %d 0 R >>" % (4 + 3 * n),
            b"<< /Length 25 >>\nstream\n144 0 0 144 0 0 cm /I%d Do\nendstream" % n,
            image + b"\nstream\n" + noise + b"\nendstream",
        ]
    data = make.pdf_of(objects)
    (item,) = read("a.pdf", data, ocr=True)
    assert len(item.pages) == 8
    assert sum(map(len, item.pages)) < 2 * len(data)


def test_a_picture_is_a_scan_with_a_page_for_each_in_a_tiff(read):
    assert "--ocr" in failure(read("a.png", BINARY["png"]))
    assert read("a.png", BINARY["png"], ocr=True)[0].pages == (BINARY["png"],)
    first, second = Image.new("1", (30, 20)), Image.new("L", (40, 50))
    (fax,) = read("a.tif", make.saved(first, "TIFF", save_all=True, append_images=[second]), ocr=True)
    assert [Image.open(io.BytesIO(page)).size for page in fax.pages] == [(30, 20), (40, 50)]


def test_every_file_in_an_archive_has_a_row_and_a_name_of_its_own(read):
    names = ["a.txt", "../a.txt", "/a.txt", "d\\b\x1b.txt", "d/", ".git/c.txt", "__MACOSX/d/b.txt", "d/~$b.docx"]
    assert outcomes(read("a.zip", make.archive({name: str(number) for number, name in enumerate(names)}))) == {
        "": "skipped: The 7 files in it have rows of their own.",
        "a.txt": "0",
        "a (2).txt": "1",
        "a (3).txt": "2",
        "d/b.txt": "3",
        ".git/c.txt": "skipped: It is hidden, or in a hidden folder.",
        "__MACOSX/d/b.txt": "skipped: It is macOS's record of another file.",
        "d/~$b.docx": "skipped: It is an Office lock file.",
    }


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp949") for name in ("계약.txt", "보고/똠방각하.txt", "임대 계약서.txt")),
        *((name, "cp932") for name in ("見積書.txt", "会議資料/予定表.txt", "お知らせ.txt")),
        *((name, "gbk") for name in ("租赁合同.txt", "财务/年度报告.txt")),
        ("會議記錄與租賃合約.txt", "big5"),
        ("Договор аренды.txt", "cp866"),
        ("표.txt", "utf-8"),
        ("Köln.txt", "cp437"),
    ],
)
def test_names_in_an_archive_are_read_in_the_code_page_they_were_written_in(read, name, encoding):
    stand_in = "x" * len(name.encode(encoding))
    data = make.archive({stand_in: "A"}).replace(stand_in.encode(), name.encode(encoding))
    system = 3 if encoding == "utf-8" else 0  # Unix, or Windows
    assert read("a.zip", with_first_entry(data, 5, "B", system))[1] == Extracted(name, text="A")


def with_first_entry(data, offset, form, value):
    """The archive with one field changed in the directory's first entry."""
    changed = bytearray(data)
    struct.pack_into(form, changed, zipfile.ZipFile(io.BytesIO(data)).start_dir + offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ((8, "<H", 1), "password"),
        ((10, "<H", 9), "method"),
        ((16, "<I", 0), "damaged"),
        ((24, "<I", 2), "damaged"),
        ((24, "<I", 3 * 10**9), "the limit is 500 MB"),
    ],
)
def test_a_bad_member_does_not_spoil_the_others(read, change, reason):
    _, bad, good = read("a.zip", with_first_entry(make.archive({"a.txt": "First", "b.txt": "Second"}), *change))
    assert reason in failure([bad])
    assert good.text == "Second"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.pdf", make.pdf(["Secret"], locked=True)),
        ("a.docx", ole({"EncryptionInfo": bytes(200), "EncryptedPackage": bytes(200)})),
        ("a.hwp", make.hwp("Secret", locked=True)),
        ("a.hwpx", make.archive({"Contents/section0.xml": b"\x93", "META-INF/manifest.xml": "<odf:encryption-data/>"})),
    ],
    ids=["pdf", "docx", "hwp", "hwpx"],
)
def test_a_file_with_a_password_says_so(read, name, data):
    assert "password" in failure(read(name, data))


@pytest.mark.parametrize("kind", BINARY)
def test_a_broken_file_says_that_it_is_damaged_and_an_empty_one_is_skipped(read, kind):
    assert "damaged" in failure(read(f"a.{kind}", BINARY[kind][: len(BINARY[kind]) // 2], ocr=True))
    assert "damaged" in failure(read(f"b.{kind}", random.Random(0).randbytes(3000)))
    assert outcomes(read(f"c.{kind}", b"")) == {"": "skipped: It has no text."}


def test_a_damaged_section_of_an_hwpx_is_not_passed_over(read):
    assert "damaged" in failure(read("a.hwpx", make.hwpx(make.hwpx_paragraphs("One"), "<hp:p><hp:run>")))


@pytest.mark.parametrize("kind", ["docx", "hwpx"])
def test_a_document_that_unpacks_to_too_much_is_refused(read, kind):
    data = with_first_entry(BINARY[kind], 24, "<I", 2 * content.MAX_UNPACKED_BYTES)
    assert "the limit is 1,000 MB" in failure(read(f"a.{kind}", data))


def test_the_limit_on_unpacking_counts_all_levels_together(read):
    large = with_first_entry(make.archive({"a.txt": "A"}), 24, "<I", 400_000_000)
    found = outcomes(read("a.zip", make.archive({f"{number}.zip": large for number in range(3)})))
    assert "1.zip/a.txt" in found
    assert "the limit is 1,000 MB" in found["2.zip"]


def test_too_many_members_levels_characters_or_pixels_are_refused(read, monkeypatch):
    monkeypatch.setattr(content, "MAX_MEMBERS", 20)
    many = make.archive({str(number): "" for number in range(content.MAX_MEMBERS + 1)})
    assert "more than 20 files" in failure(read("many.zip", many))
    deep = make.archive({"a.txt": "A"})
    for _ in range(content.MAX_NESTING):
        deep = make.archive({"in.zip": deep})
    assert "8 levels" in read("deep.zip", deep)[-1].error
    assert "the limit is 50,000,000" in failure(read("long.txt", b"word " * 10_000_001))
    assert "megapixels" in failure(read("wide.png", make.saved(Image.new("1", (13_000, 13_000))), ocr=True))


def test_what_is_no_readable_file_gives_a_reason(tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    for name, target in {"folder": ".", "gone.txt": "nowhere", "loop.txt": "loop.txt", "zero.txt": "/dev/zero"}.items():
        (tmp_path / name).symlink_to(target)
    (tmp_path / "noise.txt").write_bytes(bytes(range(256)) * 9)
    with (tmp_path / "huge.pdf").open("wb") as huge:
        huge.truncate(2 * content.MAX_FILE_BYTES)
    files = [*tmp_path.iterdir(), tmp_path / "vanished.pdf"]
    assert {file.name: outcomes(extract(file))[""] for file in files} == {
        "pipe.txt": "skipped: It is not a regular file.",
        "zero.txt": "skipped: It is not a regular file.",
        "folder": "skipped: It is a folder, or a link to one; links to folders are not followed.",
        "gone.txt": "failed: Cannot read it: No such file or directory.",
        "vanished.pdf": "failed: Cannot read it: No such file or directory.",
        "loop.txt": "failed: It is a link that leads back to itself. Mend or remove the link.",
        "noise.txt": "failed: It is not text in any known encoding. Save it as UTF-8.",
        "huge.pdf": "failed: It is 1,000 MB; the limit is 500 MB. Split it into smaller files.",
    }


def test_a_document_is_known_by_its_name_without_loading_any_reader():
    assert all(map(is_document, ["A.PDF", "a.b.hwp", "d/a.zip", "a.jpeg"]))
    assert not any(map(is_document, ["pdf", "a.exe", "a.txt/b", ""]))
    script = "import sys, jobs.intake.pool; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"chardet", "pypdfium2", "PIL", "anydoc", "selectolax"} & set(loaded)
