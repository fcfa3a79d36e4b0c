"""Compiles C++ to a WebAssembly module, and runs it in a sandbox.

    sources -> clang -> textual LLVM IR -> instrument -> clang -> link -> guest

Instrumenting the IR gives a source line for every call, memory access and crash, while the headers
keep the vendor's signatures.
"""
