"""Host code: the C++ that runs on the CPU, in a program or in an operator's op_host/.

It runs as a WebAssembly guest like a kernel, but has the C and C++ standard libraries. This package
implements the parts that are not in library/host/ or libc++.
"""
