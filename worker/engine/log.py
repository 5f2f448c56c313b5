"""llama.cpp's log, kept quiet except for the errors that explain a failure."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import llama_cpp

_ERROR = 4  # GGML_LOG_LEVEL_ERROR
_errors: list[str] = []
_transcripts: list[list[str]] = []


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _collect(level: int, text: bytes, _user_data: int) -> None:
    for lines in _transcripts:
        lines.append(text.decode(errors="replace"))
    if level == _ERROR:
        _errors.append(" ".join(text.decode(errors="replace").split()))


def start() -> None:
    """Start collecting errors. Call this before any call into llama.cpp whose failure `reason` should explain."""
    _errors.clear()
    llama_cpp.llama_log_set(_collect, ctypes.c_void_p())
    llama_cpp.llama_backend_init()


def reason() -> str:
    """Return the first error since `start`. It is the cause; those after it are its callers giving up."""
    return _errors[0].split(": ", 1)[-1] if _errors else "llama.cpp gave no reason"


@contextmanager
def transcript() -> Iterator[list[str]]:
    """Collect every line that llama.cpp logs within the block."""
    _transcripts.append([])
    try:
        yield _transcripts[-1]
    finally:
        _transcripts.pop()
