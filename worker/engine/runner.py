"""Runs batches on one llama.cpp context. It never chooses work."""

import ctypes
import time
from collections.abc import Callable, Mapping, Sequence

import llama_cpp
import numpy as np

from jobs.store.step_types import EngineWork
from worker.engine import log
from worker.engine.model import Model, ModelError, check_status
from worker.engine.pool import PREFIX_SEQUENCE
from worker.engine.request import Batch, Logits, Request
from worker.engine.scheduler import MOST_SHARING, Scheduler
from worker.models.sizing import Limits

_FEWEST_PACED_TOKENS = 64


def context_options(limits: Limits, threads: int) -> llama_cpp.llama_context_params:
    options: llama_cpp.llama_context_params = llama_cpp.llama_context_default_params()
    options.n_ctx = limits.context_tokens
    options.n_batch = options.n_ubatch = limits.batch_tokens
    options.n_seq_max = options.n_outputs_max = limits.sequences
    # The defaults ignore affinity, SMT and quotas.
    options.n_threads = options.n_threads_batch = threads
    options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
    # One pool: a long document may have all of it, and copying a sequence moves no data.
    options.kv_unified = True
    # A window-sized cache cannot reuse cells that several sequences share, and would fill up.
    options.swa_full = True
    return options


class Runner:
    def __init__(self, model: Model, limits: Limits, threads: int) -> None:
        self.limits = limits
        # With no attention layer at all, llama.cpp refuses a token that belongs to several sequences.
        self.most_sharing = 1 if llama_cpp.llama_model_is_recurrent(model.handle) else MOST_SHARING
        #: Called after each node of a graph. The call shows progress, and returning False stops the batch.
        self.keep_going: Callable[[], bool] = lambda: True
        self._abort = llama_cpp.ggml_abort_callback(lambda _data: not self.keep_going())
        options = context_options(limits, threads)
        options.abort_callback = self._abort
        self._context = context = model.new_context(options)
        memory = llama_cpp.llama_get_memory(context)
        if not memory:
            llama_cpp.llama_free(context)
            raise ModelError(f"Cannot run {model.path}: it is not a model that generates text.")
        self._memory = memory
        self._batch = llama_cpp.llama_batch_init(limits.batch_tokens, 0, MOST_SHARING)
        self._vocabulary_size = model.vocabulary.size

    def restart(self, prefix: Sequence[int]) -> None:
        """Forget every sequence, then compute the prefix that all requests will start from."""
        llama_cpp.llama_memory_clear(self._memory, False)
        for start in range(0, len(prefix), self.limits.batch_tokens):
            self._batch.n_tokens = 0
            self._append([PREFIX_SEQUENCE], start, prefix[start : start + self.limits.batch_tokens], False)
            self._decode()

    def run(self, batch: Batch) -> tuple[dict[int, Logits], float]:
        """Run a batch. Return its logits by sequence, valid until the next batch, and the seconds in llama_decode."""
        for sequence in batch.cleared:
            llama_cpp.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        for source, target in batch.copies:
            llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self._batch.n_tokens = 0
        rows = {}
        for chunk in batch.chunks:
            self._append([chunk.sequence, *chunk.also_for], chunk.position, chunk.tokens, chunk.wants_logits)
            if chunk.wants_logits:
                rows[chunk.sequence] = self._batch.n_tokens - 1
        started = time.perf_counter()
        self._decode()
        seconds = time.perf_counter() - started
        shape = (self._vocabulary_size,)
        for source, target in batch.kept:
            llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        return {
            sequence: np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(self._context, row), shape)
            for sequence, row in rows.items()
        }, seconds

    def replicate(self, source: int, targets: Sequence[int]) -> None:
        """Copy the source sequence into separate KV cells for each target, as if each had read the same text."""
        size = llama_cpp.llama_state_seq_get_size(self._context, source)
        state = (ctypes.c_uint8 * size)()
        llama_cpp.llama_state_seq_get_data(self._context, state, size, source)
        for target in targets:
            if not llama_cpp.llama_state_seq_set_data(self._context, state, size, target):
                raise RuntimeError(f"Cannot copy a sequence: {log.reason()}")

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._context)

    def _append(self, sequences: Sequence[int], position: int, tokens: Sequence[int], wants_logits: bool) -> None:
        batch = self._batch
        for offset, token in enumerate(tokens):
            row = batch.n_tokens + offset
            batch.token[row] = token
            batch.pos[row] = position + offset
            batch.n_seq_id[row] = len(sequences)
            for place, sequence in enumerate(sequences):
                batch.seq_id[row][place] = sequence
            batch.logits[row] = wants_logits and offset == len(tokens) - 1
        batch.n_tokens += len(tokens)

    def _decode(self) -> None:
        check_status("llama_decode", llama_cpp.llama_decode(self._context, self._batch))


class Engine:
    """A scheduler and a runner, for requests that all begin with `prefix`. A runner serves only its newest engine."""

    def __init__(self, runner: Runner, prefix: Sequence[int]) -> None:
        self.scheduler = Scheduler(runner.limits, len(prefix), runner.most_sharing)
        self.work = EngineWork()  # for the job
        self.urgent_work = EngineWork()  # for chat
        #: Keeps batches about this short, for the sake of an urgent request that may come.
        self.longest_batch_seconds: float | None = None
        self._tokens_per_second = 0.0
        self._runner = runner
        runner.restart(prefix)

    def turn(self, on_start: Callable[[Mapping[Request, float]], None] = lambda shares: None) -> list[Request]:
        """Run one batch and return the requests that it finished."""
        limits = self._runner.limits
        if self.longest_batch_seconds:
            paced = round(self.longest_batch_seconds * self._tokens_per_second)
            self.scheduler.batch_tokens = min(limits.batch_tokens, max(paced, _FEWEST_PACED_TOKENS + limits.sequences))
        batch = self.scheduler.choose()
        on_start(batch.shares)
        logits, seconds = self._runner.run(batch)
        decoded = batch.decoded_tokens
        decode_seconds = seconds * decoded / batch.tokens
        work = EngineWork(batch.tokens - decoded, decoded, seconds - decode_seconds, decode_seconds)
        if work.prompt_tokens >= _FEWEST_PACED_TOKENS:
            self._tokens_per_second = batch.tokens / seconds
        if batch.chunks[0].request.urgent:
            self.urgent_work += work
        else:
            self.work += work
        return self.scheduler.record(batch, logits, seconds)
