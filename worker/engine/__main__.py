"""`python -m worker.engine build|quantize ...`: calls into llama.cpp that may crash, or that Ctrl-C cannot stop."""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict

import llama_cpp

from worker.engine import log
from worker.engine.kernels import load_kernels
from worker.host.placement import place
from worker.host.topology import read_machine


def print_build(kernels_setting: str) -> None:
    """Print what llama.cpp was built with, and which kernels load, as JSON. A build for another CPU may crash."""
    system_info = llama_cpp.llama_print_system_info().decode()
    print(json.dumps({"system_info": system_info, "kernels": asdict(load_kernels(kernels_setting)[1])}))


def quantize(source: str, target: str, quantization: str) -> None:
    log.start()
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    options.nthread = sum(len(core_set.cpus) for core_set in place(read_machine()))
    if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(options)):
        sys.exit(log.reason())


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"build": print_build, "quantize": quantize}
    commands[sys.argv[1]](*sys.argv[2:])
