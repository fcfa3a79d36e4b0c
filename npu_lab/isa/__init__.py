"""The vector core: it validates each instruction, executes it, and appends it to the trace.

Both kernel languages call it with plain values only: a source location, an `Opcode`, tensors,
integers and a scalar. Start reading at `core.py`.
"""
