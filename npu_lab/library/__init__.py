"""The high-level APIs of Ascend C, such as Sigmoid and SoftMax. The chip has no such instructions.

Each is a routine that issues basic instructions at its caller's source location, using scratch
memory. Both languages call these functions. They follow the steps that the vendor describes, but
rounding, timing and scratch usage are the emulator's. Start reading at `composite.py`.
"""
