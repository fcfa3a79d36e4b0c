"""Export for an NPU board: Ascend C from pyasc, and the files of `npu-lab build`."""
