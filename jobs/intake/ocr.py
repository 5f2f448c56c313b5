"""Reads a scanned page with Tesseract, in a confined process."""

import os
import re
import shutil
import signal
from contextlib import suppress

import psutil

from jobs.errors import NightmillError
from jobs.intake.confinement import Confined, memory_file
from jobs.intake.normalize import normalize
from jobs.intake.ocr_languages import installed_languages
from jobs.intake.preface import split_preface

BLANK_ROW = "blank\tpage\n"  # comes before Tesseract's output if the page has next to no ink
PHOTO_ROW = "photo\tpage\n"  # and this if it is not mostly of one shade, as paper is
_TABLE_ROW = re.compile(
    r"(?:^level\tpage_num\t.*|^(?:blank|photo)\tpage|(?:-?\d+\t){10}(-?[\d.]+)\t(.*))\n", re.MULTILINE
)
_LEAST_CONFIDENCE = 75  # of 100, on average; clean print has about 90, and Greek that is read as English 60
# Tesseract sees a few doubtful words in leaves or bricks. A photo of a paper has more, or some that it is sure of.
_FEWEST_WORDS, _FEWEST_SURE_WORDS = 20, 3


class OcrFailed(NightmillError):
    """A page could not be read, though another attempt may succeed."""


class PageDamaged(OcrFailed):
    """A page can never be read."""


def check_ocr(language: str) -> None:
    if not hasattr(os, "memfd_create"):
        raise NightmillError.naming("{ocr} needs Linux. Run Nightmill in its container.")
    wanted = language.split("+")
    if not all(re.fullmatch(r"\w[\w/-]*", name) for name in wanted):
        raise NightmillError(f"{language!r} is not an OCR language. Use Tesseract's names, such as eng or kor+eng.")
    if not shutil.which("tesseract"):
        packages = ["tesseract-ocr", *(_package(name) for name in wanted if name != "eng")]
        raise NightmillError.naming(
            "{ocr} needs Tesseract. On Debian or Ubuntu: apt-get install {}", " ".join(packages)
        )
    installed = installed_languages()
    missing = [name for name in wanted if name not in installed]
    if missing:
        raise NightmillError(
            f"Tesseract has no language {' or '.join(missing)}; it has {', '.join(installed) or 'none'}. "
            "Its names have three letters, such as kor or deu. "
            f"On Debian or Ubuntu: apt-get install {' '.join(map(_package, missing))}"
        )


def has_ocr(language: str) -> bool:
    try:
        check_ocr(language)
    except (NightmillError, OSError):
        return False
    return True


def _package(language: str) -> str:
    return "tesseract-ocr-" + language.lower().replace("_", "-")


class Recognition:
    """The OCR of one page, which starts at once."""

    def __init__(self, page: bytes, language: str) -> None:
        self.preface, page = split_preface(page)
        self._language = language
        self._cpu_seconds = 0.0
        self._stdout = b""
        self._output = memory_file()
        with memory_file(page) as source:
            self._child = Confined("jobs.intake.ocr_process", [language], source.fileno(), self._output.fileno())
        self._process = self._child.process

    def done(self) -> bool:
        return self._has_ended(os.WNOHANG)

    def cpu_seconds(self) -> float:
        if self._process.returncode is None:
            with suppress(psutil.Error):
                times = psutil.Process(self._process.pid).cpu_times()
                self._cpu_seconds = max(self._cpu_seconds, times.user + times.system)
        return self._cpu_seconds

    def text(self) -> str:
        """Return what OCR read, after the page's preface if it has one."""
        self._has_ended(0)
        self.close()
        status = self._process.returncode
        if status == os.EX_DATAERR:
            raise PageDamaged("The page is damaged and cannot be drawn. Scan it again, or get another copy.")
        if status < 0:
            raise OcrFailed(f"OCR ended on the page with the signal {signal.strsignal(-status)!r}. Try it again.")
        if status:
            try:
                check_ocr(self._language)
            except NightmillError as error:
                raise OcrFailed(str(error)) from None
            raise PageDamaged("Tesseract could not read the page. Scan it again, at about 300 dpi.")
        words = "" if self._is_noise() else _TABLE_ROW.sub("", self._stdout.decode(errors="replace"))
        return "\n\n".join(filter(None, (self.preface, normalize(re.sub(" {2,}", " ", words)))))

    def is_blank(self) -> bool:
        return self._stdout.startswith(BLANK_ROW.encode())

    def is_unsure(self) -> bool:
        """Return whether Tesseract doubts the text that it gave, as it does for handwriting or another script."""
        confidences = [confidence for _, confidence in self._words()]
        return sum(confidences) < _LEAST_CONFIDENCE * len(confidences)

    def _words(self) -> list[tuple[str, float]]:
        rows = _TABLE_ROW.findall(self._stdout.decode(errors="replace"))
        return [(word, float(confidence)) for confidence, word in rows if word.strip()]

    def _is_noise(self) -> bool:
        """Return whether the page is a photograph in which Tesseract has only imagined words."""
        if not self._stdout.startswith(PHOTO_ROW.encode()):
            return False
        are_sure = [sure >= _LEAST_CONFIDENCE for word, sure in self._words() if sum(map(str.isalnum, word)) > 2]
        return len(are_sure) < _FEWEST_WORDS and sum(are_sure) < _FEWEST_SURE_WORDS and self.is_unsure()

    def close(self) -> None:
        if self._output.closed:
            return
        self.cpu_seconds()
        self._child.kill()
        with self._output:
            self._output.seek(0)
            self._stdout = self._output.read()

    def _has_ended(self, flags: int) -> bool:
        # WNOWAIT leaves the process unreaped, so that its final CPU time can still be read.
        flags |= os.WEXITED | os.WNOWAIT
        return self._process.returncode is not None or os.waitid(os.P_PID, self._process.pid, flags) is not None
