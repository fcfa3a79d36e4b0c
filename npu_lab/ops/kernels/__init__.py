"""The device side of the operators. These modules import only `asc` and each other.

pyasc compiles an `@asc.jit` function from its source, but executes a plain function or method at
compile time. So loops and branches on runtime values must be in jit functions. Those in plain
functions depend only on the tiling, and emit straight-line code.
"""
