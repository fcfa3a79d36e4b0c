"""The Ascend C front end: C++ is compiled to WebAssembly, and its calls drive the emulator.

toolchain/   compiles C++ and runs the module, independently of the emulator
include/     our kernel_operator.h, in which each call is serialized to a buffer (see wire.py)
library/     the C++ that is linked into every build
"""

# Findings about an operator project or a host program send the learner to this lesson.
PROJECT_LESSON = "16_operator_project"
