"""Draws a random sample of the documents in some files, in bounded memory, and keeps the opening of each."""

import hashlib
import heapq
import os
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass

from jobs.intake.ocr import OcrFailed, Recognition
from jobs.store.submission import LeftOut, NewDocument

OPENING_CHARACTERS = 2000  # more than the embedding model reads
_MOST_SCANNED_PAGES = 3
_FEWEST_SCANNED_CHARACTERS = 200  # A first page with fewer is a cover, so the next is read too.
# Where most files have no text, so many times the sample's size are tried.
_FILES_TRIED_PER_TEXT = 5


@dataclass(frozen=True)
class Opening:
    path: str
    text: str


@dataclass(frozen=True)
class Sample:
    openings: list[Opening]  # in the order of their paths
    read_files: int
    documents: int  # in those files, with the duplicates
    duplicates: int  # further documents that have one of the drawn texts
    blank_scans: list[str]  # the paths of the drawn scans in which OCR found no text

    @property
    def is_partial(self) -> bool:
        """Return whether the files that were read have texts that were not drawn."""
        return len(self.openings) + self.duplicates + len(self.blank_scans) < self.documents


def draw(by_file: Iterable[Iterable[NewDocument | LeftOut]], size: int, seed: int, ocr_language: str = "") -> Sample:
    """Draw `size` different texts from files that come in random order.

    At least `size` files are read, even if the first is a mailbox that would fill the sample by itself.
    """
    read_files = 0
    with closing(_Reservoir(size, seed, ocr_language)) as reservoir:
        for read_files, items in enumerate(by_file, 1):
            for item in items:
                if isinstance(item, NewDocument) and item.text_digest:
                    reservoir.offer(item)
            if read_files >= size * (1 if reservoir.is_full else _FILES_TRIED_PER_TEXT):
                break
        return reservoir.sample(read_files)


class _Reservoir:
    """Keeps the texts whose hashes are the highest. All texts have the same chance, and copies have the same hash."""

    def __init__(self, size: int, seed: int, ocr_language: str) -> None:
        self._size, self._seed, self._ocr_language = size, seed, ocr_language
        self._documents = 0
        self._heap: list[bytes] = []
        self._paths: dict[bytes, str] = {}
        self._texts: dict[bytes, str] = {}
        self._copies: Counter[bytes] = Counter()
        self._scans: deque[tuple[bytes, _Scan]] = deque()
        self._most_scans = len(os.sched_getaffinity(0)) if ocr_language else 0  # OCR runs only on Linux.

    @property
    def is_full(self) -> bool:
        return len(self._heap) == self._size

    def offer(self, document: NewDocument) -> None:
        self._documents += 1
        key = hashlib.sha256(f"{self._seed} {document.text_digest}".encode()).digest()
        if key in self._paths:
            self._copies[key] += 1
            self._paths[key] = min(self._paths[key], document.path)
            return
        if self.is_full:
            if key < self._heap[0]:
                return
            dropped = heapq.heappop(self._heap)
            for kept in (self._paths, self._texts, self._copies):
                kept.pop(dropped, None)
        heapq.heappush(self._heap, key)
        self._paths[key] = document.path
        self._texts[key] = (document.text or "").strip()[:OPENING_CHARACTERS]
        if document.pages:
            self._finish_scans(leaving=self._most_scans - 1)
            self._scans.append((key, _Scan(document.pages[:_MOST_SCANNED_PAGES], self._ocr_language)))

    def _finish_scans(self, leaving: int) -> None:
        while self._scans and len(self._scans) > leaving:
            key, scan = self._scans.popleft()
            with closing(scan):
                if key in self._texts:
                    self._texts[key] = scan.opening()

    def sample(self, read_files: int) -> Sample:
        self._finish_scans(leaving=0)
        keys = sorted(self._paths, key=self._paths.__getitem__)
        openings = [Opening(self._paths[key], self._texts[key]) for key in keys]
        blank_scans = [opening.path for opening in openings if not opening.text]
        readable = [opening for opening in openings if opening.text]
        return Sample(readable, read_files, self._documents, self._copies.total(), blank_scans)

    def close(self) -> None:
        for _, scan in self._scans:
            scan.close()


class _Scan:
    """The first pages of a scan, each a text or a picture. OCR of the very first starts at once."""

    def __init__(self, pages: tuple[str | bytes, ...], language: str) -> None:
        self._pages, self._language = pages, language
        self._first = Recognition(pages[0], language) if isinstance(pages[0], bytes) else None

    def opening(self) -> str:
        text = ""
        for number, page in enumerate(self._pages):
            with suppress(OcrFailed):  # Another page may still tell what the scan is.
                text = f"{text}\n{self._read(number, page)}".strip()
            if len(text) >= _FEWEST_SCANNED_CHARACTERS:
                break
        return text[:OPENING_CHARACTERS]

    def _read(self, number: int, page: str | bytes) -> str:
        if isinstance(page, str):
            return page
        with closing(self._first if self._first and not number else Recognition(page, self._language)) as recognition:
            return recognition.text()

    def close(self) -> None:
        if self._first:
            self._first.close()
