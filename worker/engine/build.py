"""`python -m worker.engine.build SETTING` prints what llama.cpp was built with, and which kernels load, as JSON.

Built for another CPU, it may crash instead.
"""

import json
import sys
from dataclasses import asdict

import llama_cpp

from worker.engine.kernels import load_kernels

if __name__ == "__main__":
    system_info = llama_cpp.llama_print_system_info().decode()
    print(json.dumps({"system_info": system_info, "kernels": asdict(load_kernels(sys.argv[1])[1])}))
