"""`python -m worker.engine.quantize SOURCE TARGET TYPE`: quantize a GGUF file."""

import ctypes
import os
import sys

import llama_cpp

from worker.engine import log
from worker.host.placement import place
from worker.host.topology import read_machine


def main(source: str, target: str, quantization: str) -> None:
    log.start()
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    options.nthread = sum(len(core_set.cpus) for core_set in place(read_machine()))
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(options)):
        sys.exit(log.reason())


if __name__ == "__main__":
    main(*sys.argv[1:])
