"""In a notebook, a kernel's traceback shows the learner's frames and none of the emulator's."""

import os
import subprocess
import sys

import pytest

CELLS = """import numpy as np, npu_lab as lab, npu_lab.asc as asc

@asc.jit
def helper(pipe):
    {failing_line}

@asc.jit(kernel_type=asc.runtime.config.KernelType.MIX_AIV_1_0)
def kernel(x):
    {first}
    if asc.get_block_idx() == 3:
        helper(asc.TPipe())

def host():
    kernel[4](np.zeros(8, np.float32))
"""
FAILING_LINES = {
    "NameError": "tile_sise",
    "AttributeError": "asc.dupilcate",
    "TypeError": "pipe.init_buffer(size=32)",
    "ValueError": "asc.DataType('halve')",
    "ZeroDivisionError": "1 // 0",
}
CASES = [
    (error, first, call)
    for error in FAILING_LINES
    for first in ("pass", "asc.sync_all()")  # after a barrier, core 3 is on another thread
    for call in ("host()", "lab.profile(host)")
]
SHELL = """import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for cell in sys.argv[1:]:
    shell.run_cell(cell, store_history=True)
    print("=====")
"""


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    cells = [
        CELLS.format(failing_line=FAILING_LINES[error], first=first) + call
        for error, first, call in CASES
    ]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))}
    command = [sys.executable, "-c", SHELL, *cells]
    process = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    return dict(zip(CASES, process.stdout.split("=====")))


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_traceback_omits_emulator_frames(case, shown):
    lines = shown[case].strip().splitlines()
    assert lines[-1].startswith(case[0])
    assert FAILING_LINES[case[0]] in shown[case]
    assert [line for line in lines if line.startswith("File ")] == []
    assert len(lines) < 40
