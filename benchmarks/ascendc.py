"""How fast is Ascend C? A cell from text to result, and one instruction beside pyasc's.

    uv run python benchmarks/ascendc.py

Times are processor time, the compiler's processes included, and the best of several. The cell
is new each time, so no build is reused. Exits with 1 if a figure misses its target.
"""

import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.ascendc.magic import run_cell

CELL_SECONDS, INSTRUCTION_RATIO = 1.0, 1.5
CELL = Path(__file__).with_name("ascendc_kernels.cpp").read_text("utf-8")
TILE, TILES = 64, 1000  # Small tiles, so that the time is the front end's and not NumPy's.


@asc.jit
def exp_python(x, y, share: int, tile: int):
    """The same instructions as `exp_tiles`."""
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share, share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * share, share)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    for start in range(0, share, tile):
        x_local = in_queue.alloc_tensor(asc.float32)
        asc.data_copy(x_local, x_gm[start:], tile)
        in_queue.enque(x_local)
        x_local = in_queue.deque(asc.float32)
        y_local = out_queue.alloc_tensor(asc.float32)
        asc.exp(y_local, x_local, tile)
        out_queue.enque(y_local)
        in_queue.free_tensor(x_local)
        y_local = out_queue.deque(asc.float32)
        asc.data_copy(y_gm[start:], y_local, tile)
        out_queue.free_tensor(y_local)


SCALAR_CELL = """
__global__ __aicore__ void sum_cpp(__gm__ float* x, __gm__ float* y, int count, int)
{
    AscendC::GlobalTensor<float> xGm;
    xGm.SetGlobalBuffer(x);
    float total = 0;
    for (int i = 0; i < count / 8; i++) total += xGm.GetValue(i);
    *x = total;
}"""


@asc.jit
def sum_python(x, y, count: int, unused: int):
    """The dearest kind of instruction for C++, which has to stop and wait for each value."""
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    total = asc.number(0.0, asc.float32)
    for i in range(count // 8):
        total += x_gm.get_value(i)
    x_gm.set_value(0, total)


def measure_cpu_seconds(work):
    """Windows does not count the time of child processes, so there the clock on the wall does."""

    def get_cpu_time():
        if sys.platform == "win32":
            return time.perf_counter()
        return time.process_time() + os.times().children_user + os.times().children_system

    started = get_cpu_time()
    work()
    return get_cpu_time() - started


def time_new_cell():
    """Compile it, and launch its first kernel on eight cores."""
    names, x = {}, np.linspace(-2, 2, 2**16, dtype=np.float32)
    run_cell("", f"{CELL}// {uuid.uuid4()}\n", names)
    names["exp_tiles"][8](x, y := np.empty_like(x), x.size // 8, 1024)
    np.testing.assert_allclose(y, np.exp(x), rtol=1e-6)
    return names["exp_tiles"]


def measure_instruction_us(kernels):
    """On one core, so that pyasc cannot run its blocks together. The two take turns."""
    x = np.ones(TILE * TILES, np.float32)
    args = x, np.empty_like(x), x.size, TILE
    [count] = {lab.profile(kernel[1], *args).instructions for kernel in kernels}
    rounds = [
        [measure_cpu_seconds(lambda: kernel[1](*args)) for kernel in kernels] for _ in range(25)
    ]
    return np.min(rounds, axis=0) / count * 1e6


def main():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NPU_LAB_CACHE"] = cache
        first = measure_cpu_seconds(time_new_cell)
        cell = min(measure_cpu_seconds(time_new_cell) for _ in range(5))
        run_cell("", SCALAR_CELL, names := {})
        costs = {
            "a tiled Exp": measure_instruction_us([time_new_cell(), exp_python]),
            "a scalar loop": measure_instruction_us([names["sum_cpp"], sum_python]),
        }
    lines = len(CELL.splitlines())
    print(f"A cell of {lines} lines: {cell:.2f} s to compile and run (at most {CELL_SECONDS:g})")
    print(f"The first cell after installing: {first:.2f} s")
    for name, (cpp, python) in costs.items():
        print(f"An instruction of {name}: {cpp:.1f} us in C++ and {python:.1f} in pyasc, ", end="")
        print(f"{cpp / python:.2f} times (at most {INSTRUCTION_RATIO:g})")
    worst = max(cpp / python for cpp, python in costs.values())
    return int(cell > CELL_SECONDS or worst > INSTRUCTION_RATIO)


if __name__ == "__main__":
    sys.exit(main())
