"""An open GGUF file."""

import ctypes
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import llama_cpp

from jobs.errors import NightmillError
from worker.engine import log
from worker.engine.kernels import Kernels
from worker.engine.vocabulary import Vocabulary

_ABORTED = 2  # the status of a batch that its abort callback has stopped


class ModelError(NightmillError):
    """The model cannot be used. No document is to blame."""


class Interrupted(Exception):
    """Loading or decoding was stopped because `keep_going` returned False."""


def check_status(function: str, status: int) -> None:
    """Raise unless llama.cpp's function has computed its batch."""
    if status == _ABORTED:
        raise Interrupted
    if status:
        raise RuntimeError(f"{function} returned {status}: {log.reason()}")


@dataclass(frozen=True)
class Packed:
    """Files that stand in for a model's, and the tensors in them that only our kernels can read."""

    files: tuple[Path, ...]
    tensors: frozenset[str]


class Model:
    def __init__(
        self,
        path: Path,
        options: llama_cpp.llama_model_params,
        kernels: Kernels | None = None,
        packed: Packed | None = None,
        copies: Sequence[Path] | None = None,
    ) -> None:
        """Open the model, from its packed files if it has any. `copies` of the files are read in their place."""
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{path} is not a GGUF file. See `nightmill models list` for models to use.")
        log.start()
        options.n_gpu_layers = 0
        self.kernels = kernels
        self.packed = packed
        with self._on_kernels():
            if stand_ins := copies or (packed.files if packed else ()):
                files = (ctypes.c_char_p * len(stand_ins))(*map(os.fsencode, stand_ins))
                handle = llama_cpp.llama_model_load_from_splits(files, len(files), options)
            else:
                handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), options)
        if not handle:
            raise ModelError(f"Cannot load {path}: {log.reason()}")
        self.path = path
        self.handle = handle
        self.chat_template = (llama_cpp.llama_model_chat_template(handle, None) or b"").decode()

    @classmethod
    def without_weights(cls, path: Path) -> Self:
        """Open only the header and vocabulary, which quickly shows whether the file is whole and known to llama.cpp."""
        options = llama_cpp.llama_model_default_params()
        options.vocab_only = True
        return cls(path, options)

    @classmethod
    def check_file(cls, path: Path) -> None:
        """Raise ModelError unless the file is whole and known to llama.cpp. A vocabulary is slow, and is not read."""
        overrides = (llama_cpp.llama_model_kv_override * 2)()  # An empty one ends the list.
        overrides[0].key, overrides[0].tag = b"tokenizer.ggml.model", llama_cpp.LLAMA_KV_OVERRIDE_TYPE_STR
        overrides[0].value.val_str = b"no_vocab"  # type: ignore[union-attr]
        options = llama_cpp.llama_model_default_params()
        options.vocab_only = True
        options.kv_overrides = overrides
        cls(path, options).close()

    @classmethod
    def without_memory(cls, path: Path) -> Self:
        """Open for a dry run: tensors have their shapes and contexts their graphs, but nothing is allocated."""
        options = llama_cpp.llama_model_default_params()
        options.no_alloc = True
        options.use_extra_bufts = False
        options.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        return cls(path, options)

    @classmethod
    def load(
        cls,
        path: Path,
        kernels: Kernels | None = None,
        packed: Packed | None = None,
        repack: bool = False,
        is_private: bool = False,
        keep_going: Callable[[], bool] = lambda: True,
        copies: Sequence[Path] | None = None,
    ) -> Self:
        """Load the weights. With `repack`, llama.cpp copies those that are not packed into layouts of its own."""
        options = llama_cpp.llama_model_default_params()
        # `tensor_buft_overrides` would not do: llama.cpp repacks what that sends to the CPU buffer type too.
        options.use_extra_bufts = repack
        if is_private:
            options.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        on_progress = llama_cpp.llama_progress_callback(lambda _share, _data: keep_going())
        options.progress_callback = on_progress
        try:
            return cls(path, options, kernels, packed, copies)
        except ModelError:
            if keep_going():
                raise
            raise Interrupted from None

    def new_context(self, options: llama_cpp.llama_context_params) -> llama_cpp.llama_context_p:
        """Return a context, which the caller must free."""
        log.start()
        with self._on_kernels(options.n_threads):
            context: llama_cpp.llama_context_p | None = llama_cpp.llama_init_from_model(self.handle, options)
        if not context:
            raise ModelError(f"Cannot run {self.path}: {log.reason()}")
        return context

    def _on_kernels(self, threads: int = 1) -> AbstractContextManager[None]:
        """Return the hook within which every context must be made, or llama.cpp would misread packed weights."""
        return self.kernels.hook(self.packed.tensors if self.packed else (), threads) if self.kernels else nullcontext()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.handle)

    @property
    def trained_context_tokens(self) -> int:
        return self.number("context_length")

    def number(self, key: str) -> int:
        """Return a number of the model's architecture, such as its `block_count`, or 0 if the file gives none."""
        value = self.metadata(f"{self.metadata('general.architecture')}.{key}")
        return int(value) if value.isdigit() else 0

    def metadata(self, key: str) -> str:
        buffer = ctypes.create_string_buffer(256)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def close(self) -> None:
        llama_cpp.llama_model_free(self.handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
