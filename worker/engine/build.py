"""`python -m worker.engine.build` prints what llama.cpp was built with. Built for another CPU, it may crash instead."""

import llama_cpp

if __name__ == "__main__":
    print(llama_cpp.llama_print_system_info().decode())
