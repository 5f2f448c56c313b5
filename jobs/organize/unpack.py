"""Reads the files inside an archive or a mail, in a confined process as a submit does."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Collection, Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Self

from jobs.errors import NightmillError
from jobs.intake.confinement import Confined, confine
from jobs.intake.content import MAX_SECONDS, Content, Member
from jobs.intake.extract import Extraction


class CannotUnpack(NightmillError):
    pass


@dataclass(frozen=True)
class Unpacked:
    member: str
    data: bytes | None  # a mail attached to a mail has no bytes of its own
    text_digest: str


class Unpacker:
    """A child process that starts when it is first needed, and is kept for the next file."""

    def __init__(self, limit_seconds: float = MAX_SECONDS) -> None:
        self._limit_seconds = limit_seconds
        self._child: tuple[Connection, Confined] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_child()

    def members(self, file: Path, wanted: Collection[str], avoided: Collection[str]) -> Generator[Unpacked]:
        """Yield the `wanted` members in the file's order. The `avoided` members are not opened."""
        channel, is_done = self._channel(), False
        try:
            channel.send((file, set(wanted), set(avoided)))
            while not is_done:
                if not channel.poll(self._limit_seconds):
                    raise CannotUnpack(f"Unpacking it took more than {self._limit_seconds:g} seconds.")
                message = channel.recv()
                is_done = message is None
                if isinstance(message, str):
                    raise CannotUnpack(message)
                if message:
                    yield Unpacked(*message)
        except (EOFError, OSError) as error:
            raise CannotUnpack("The reader of the file that holds it crashed. Unpack that by hand.") from error
        finally:
            if not is_done:
                self._stop_child()

    def _channel(self) -> Connection:
        if not self._child:
            ours, theirs = Pipe()
            with theirs:
                self._child = ours, Confined(__name__, [], theirs.fileno(), subprocess.DEVNULL)
        return self._child[0]

    def _stop_child(self) -> None:
        if self._child:
            channel, child = self._child
            self._child = None
            child.kill()
            channel.close()


class _KeepingBytes(Extraction):
    """An extraction that keeps each member's bytes. It reads as a submit does, so members get the same names."""

    loaded: bytes | Content | None = None

    def _content(self, source: Member, module: str) -> tuple[Content, str]:
        loaded = self.loaded = source.load()
        return super()._content(replace(source, load=lambda: loaded), module)


def _send_members(parent: Connection, file: Path, wanted: set[str], avoided: set[str]) -> None:
    """Send a tuple for each member, empty if it is not wanted, and then None. Send a string if the file is damaged."""
    extraction = _KeepingBytes(ocr=False, given_up=dict.fromkeys(avoided, "It is left out."))
    for item in extraction.of(file):
        loaded, extraction.loaded = extraction.loaded, None
        if not item.member and item.error and item.file_rows == 1:
            parent.send(f"The file that holds it cannot be opened. {item.error}")
            return
        if item.member in wanted and loaded is not None:
            data = loaded if isinstance(loaded, bytes) else None
            parent.send((item.member, data, hashlib.sha256(item.text.encode()).hexdigest()))
            wanted.remove(item.member)
        else:
            parent.send(())
        if not wanted:
            break
    parent.send(None)


if __name__ == "__main__":
    confine()
    with Connection(os.dup(sys.stdin.fileno())) as _parent, suppress(EOFError):
        while True:
            _send_members(_parent, *_parent.recv())
