"""Scans, read by the real Tesseract."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from PIL import Image, ImageOps

from jobs.errors import NightmillError
from jobs.intake.extract import extract
from jobs.intake.ocr import OcrFailed, Recognition, check_ocr
from tests.support import sample_files as make
from tests.support.waiting import is_alive, until

pytestmark = pytest.mark.skipif(
    not shutil.which("tesseract"),
    reason="Tesseract is not installed; on Debian or Ubuntu: apt-get install tesseract-ocr",
)
TEXT = "Please send the replacement pump seals"
LONG_PAGE = "\n".join([TEXT] * 150)


def sideways_photo():
    exif = Image.Exif()
    exif[0x0112] = 6
    return make.saved(make.drawing(TEXT).rotate(90, expand=True), "JPEG", exif=exif)


def on_clear_ground():
    image = Image.new("RGBA", make.drawing(TEXT).size, "black")
    image.putalpha(ImageOps.invert(make.drawing(TEXT)))
    return make.saved(image)


def sixteen_bits():
    return make.saved(make.drawing(TEXT).convert("I").point(lambda value: 200 * value + 9000).convert("I;16"))


def fax():
    pages = [make.drawing(text).convert("1", dither=Image.Dither.NONE) for text in (TEXT, "", "Second page")]
    return make.saved(pages[0], "TIFF", save_all=True, append_images=pages[1:], compression="group4")


def recognizer(parent=None):
    for child in psutil.Process(parent).children():
        if child.name() == "tesseract" and is_alive(child):
            return child
    return None


@pytest.mark.parametrize(
    ("name", "maker", "texts"),
    [
        ("a.pdf", lambda: make.pdf(["One", TEXT], {1}), ["One", TEXT]),
        ("a.jpg", sideways_photo, [TEXT]),
        ("clear.png", on_clear_ground, [TEXT]),
        ("deep.png", sixteen_bits, [TEXT]),
        ("a.tiff", fax, [TEXT, "", "Second page"]),
    ],
)
def test_the_pages_that_extract_sets_aside_are_read(tmp_path, name, maker, texts):
    (tmp_path / name).write_bytes(maker())
    (item,) = extract(tmp_path / name, ocr=True)
    assert [page if isinstance(page, str) else Recognition(page, "eng").text() for page in item.pages] == texts


def test_a_page_that_was_scanned_upside_down_is_turned():
    page = make.saved(make.drawing("\n".join([TEXT] * 8)).rotate(180), dpi=(300, 300))
    assert TEXT in Recognition(page, "eng").text()


def test_progress_shows_as_cpu_time_and_the_starting_thread_may_end():
    with ThreadPoolExecutor() as thread:
        recognition = thread.submit(Recognition, make.picture(TEXT), "eng").result()
    seconds = []
    until(lambda: seconds.append(recognition.cpu_seconds()) or recognition.done(), "the page to be read")
    assert recognition.text() == recognition.text() == TEXT
    seconds.append(recognition.cpu_seconds())
    assert seconds == sorted(seconds)
    assert seconds[-1] > seconds[0]


def test_it_is_one_thread_beside_the_caller_and_close_ends_it():
    recognition = Recognition(make.picture(LONG_PAGE), "eng")
    process = until(recognizer, "Tesseract to start")
    assert not recognition.done()
    assert (process.num_threads(), process.children()) == (1, [])
    assert (os.getpgid(process.pid), process.cpu_affinity()) == (os.getpgid(0), psutil.Process().cpu_affinity())
    recognition.close()
    recognition.close()
    assert recognition.done()
    assert not process.is_running()


def test_a_crash_a_bad_page_and_a_missing_language_each_give_their_reason():
    crashing = Recognition(make.picture(LONG_PAGE), "eng")
    until(recognizer, "Tesseract to start").kill()
    with pytest.raises(OcrFailed, match="Killed"):
        crashing.text()
    for page in (b"%PDF-1.4 and no more", make.picture(TEXT)[:200]):
        with pytest.raises(OcrFailed, match="damaged"):
            Recognition(page, "eng").text()
    with pytest.raises(OcrFailed, match="tesseract-ocr-zzz"):
        Recognition(make.picture(TEXT), "zzz").text()


def test_it_dies_with_the_caller(tmp_path):
    (tmp_path / "a.png").write_bytes(make.picture(LONG_PAGE))
    script = "import sys; from jobs.intake.ocr import Recognition; Recognition(sys.stdin.buffer.read(), 'eng').text()"
    with (tmp_path / "a.png").open("rb") as page:
        caller = subprocess.Popen([sys.executable, "-c", script], stdin=page)
    process = until(lambda: recognizer(caller.pid), "Tesseract to start")
    # Stopped, it cannot end by finishing the page.
    process.suspend()
    caller.kill()
    caller.wait()
    until(lambda: not is_alive(process), "Tesseract to end")
    assert caller.returncode == -signal.SIGKILL


def test_what_is_missing_is_named_as_a_package(monkeypatch, tmp_path):
    check_ocr("eng")
    with pytest.raises(NightmillError, match=r"apt-get install tesseract-ocr-zzz-old$"):
        check_ocr("zzz_old+eng")
    with pytest.raises(NightmillError, match=r"such as eng or kor\+eng"):
        check_ocr("kor,eng")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NightmillError, match=r"apt-get install tesseract-ocr tesseract-ocr-kor$"):
        check_ocr("kor+eng")
