"""Our own CPU kernels: C++ sources, and the library that is built from them for each instruction set."""
