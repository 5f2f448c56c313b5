"""Loads Nightmill's kernels into this process, and hooks them into llama.cpp."""

import ctypes
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import llama_cpp

from worker.kernels.choice import Choice, choose

#: The hook is no public interface of llama.cpp. A new version needs worker/kernels/ggml_interface.h checked against it.
MADE_FOR = "0.3.38"
_OnUse = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int, ctypes.POINTER(ctypes.c_int64), ctypes.c_int)


class Use(IntEnum):
    """What a graph does with some weights. The numbers are those of backend.cpp."""

    OTHER = 0
    LOOK_UP = 1
    DENSE = 2
    EXPERTS = 3


@dataclass(frozen=True)
class Weights:
    """A quantized tensor: one matrix, or one for each expert."""

    name: str
    ggml_type: int
    columns: int
    rows: int
    matrices: int


class Mismatch(Exception):
    """This llama.cpp is not the one that the kernels were made for."""


@cache
def ggml_library() -> ctypes.CDLL:
    """Return the ggml that llama.cpp has loaded. Its symbols become global, which is how the kernels find them."""
    return ctypes.CDLL("libggml.so.1", ctypes.RTLD_GLOBAL)


class Kernels:
    def __init__(self, library: Path) -> None:
        if llama_cpp.__version__ != MADE_FOR:
            raise Mismatch(f"it is version {llama_cpp.__version__}")
        try:
            ggml_library()
            self._library = ctypes.CDLL(str(library))
        except OSError as error:
            raise Mismatch(str(error)) from error
        self._library.nightmill_mismatch.restype = ctypes.c_char_p
        self._library.nightmill_pack.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
        reason = self._library.nightmill_mismatch()
        if reason:
            raise Mismatch(reason.decode())

    @contextmanager
    def hook(
        self, packed: Collection[str], threads: int = 1, on_use: Callable[[Weights, Use], None] | None = None
    ) -> Iterator[None]:
        """Hook into llama.cpp: contexts made meanwhile run on the kernels for life, and packed weights load unchanged.

        With `on_use` the context is only for a look at its graphs, and must not outlive the hook.
        """

        def report(name: bytes, ggml_type: int, shape: "ctypes._Pointer[ctypes.c_int64]", use: int) -> None:
            assert on_use
            on_use(Weights(name.decode(errors="replace"), ggml_type, shape[0], shape[1], shape[2]), Use(use))

        names = (ctypes.c_char_p * len(packed))(*map(str.encode, packed))
        callback = on_use and _OnUse(report)
        self._library.nightmill_open_hook(names, len(names), threads, callback)
        try:
            yield
        finally:
            self._library.nightmill_close_hook()

    def pack(self, weights: Weights, data: bytearray, rows: int) -> None:
        """Pack rows in place. They must begin at a multiple of 16 rows of one matrix, and end at one or at its end."""
        address = (ctypes.c_char * len(data)).from_buffer(data)
        self._library.nightmill_pack(weights.ggml_type, address, weights.columns, rows)


@cache
def load_kernels(setting: str) -> tuple[Kernels | None, Choice]:
    """Return the kernels that the `kernels` setting asks for, if they can run here, and the reason for the choice."""
    choice = choose(setting)
    try:
        return Kernels(choice.library) if choice.in_use else None, choice
    except Mismatch as error:
        reason = f"Nightmill's kernels were made for a plain build of llama-cpp-python {MADE_FOR}, but {error}."
        return None, Choice(None, reason, is_fault=True)
