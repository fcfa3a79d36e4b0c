"""Host programs: a main() that allocates device memory, copies data and launches kernels.

sources.py   selects and builds the program's files
memory.py    the allocations of aclrtMalloc and aclrtMallocHost
streams.py   detects races between the host and asynchronous tasks
runtime.py   the aclrt* calls
launches.py  `<<<>>>` and ACLRT_LAUNCH_KERNEL
aclnn.py     the two calls that run an operator project
runner.py    `run_program`
"""

from npu_lab.ascendc.programs.runner import ProgramResult, run_program

__all__ = ["ProgramResult", "run_program"]
