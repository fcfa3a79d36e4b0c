"""The estimated time of each operator with its default tiling, as a Markdown table.

python benchmarks/operators.py            the table of docs/performance.md
python benchmarks/operators.py --sweep    adds each default's distance from the best setting found
"""

import argparse
import itertools
import math

import numpy as np
from ml_dtypes import bfloat16

import npu_lab as lab
from npu_lab import ops

CASES = [
    (ops.exp, (32, 64, 128), np.float16),
    *[(ops.exp, (2**24,), dtype) for dtype in (np.float16, bfloat16, np.float32)],
    (ops.softmax, (1, 1, 32000), np.float16),
    (ops.softmax, (1024, 1024), np.float16),
    *[(ops.softmax, (4096, 4096), dtype) for dtype in (np.float16, np.float32)],
    *[(ops.softmax, shape, np.float16) for shape in [(524288, 32), (202136, 83), (334, 50257)]],
    *[(ops.layer_norm, (1024, 512, 768), dtype) for dtype in (np.float16, np.float32)],
    *[(ops.layer_norm, shape, np.float16) for shape in [(4096, 4096), (202136, 83), (334, 50257)]],
]
# Left out: the methods that only add a pass, and "single_pass", since a default must be stable.
METHODS = {ops.softmax: ["resident", "online", "split"], ops.layer_norm: ["welford"]}
TILES = [None, 2048, 4096, 8192, 12288, 16384]
SMALL = 2**21  # elements: a larger tensor is not worth trying on fewer cores


def estimate_operator(op, shape, dtype, **settings):
    shapes = [shape, shape[-1:], shape[-1:]] if op is ops.layer_norm else [shape]
    return lab.estimate(op, *[lab.placeholder(each, dtype) for each in shapes], **settings)


def compute_bandwidth_bound_us(shape, dtype):
    """A launch, and one read and one write of the tensor at the full rate of the memory."""
    chip, size_bytes = lab.current_device().chip, math.prod(shape) * np.dtype(dtype).itemsize
    if 2 * size_bytes <= chip.l2_bytes:
        return chip.launch_us + 2 * size_bytes / chip.l2_bytes_per_us
    written_back = max(0, size_bytes - chip.l2_bytes) * chip.write_back_cost
    return chip.launch_us + (size_bytes + written_back) / chip.hbm_bytes_per_us


def find_best_time_us(op, shape, dtype):
    methods = [{"method": method} for method in METHODS.get(op, [])] or [{}]
    is_small = math.prod(shape) <= SMALL
    all_cores = [None, 16, 32] if is_small else [None]
    times = []
    for method, tile, cores, buffers in itertools.product(methods, TILES, all_cores, (1, 2, 3)):
        try:
            run = estimate_operator(
                op, shape, dtype, tile=tile, cores=cores, buffers=buffers, **method
            )
        except (lab.KernelError, ValueError):  # the tile, or a resident row, does not fit in UB
            continue
        times.append(run.time_us)
    return min(times)


def format_row(op, shape, dtype, sweep):
    run = estimate_operator(op, shape, dtype)
    busy = {**run.pipe_busy_us, "memory": run.memory_busy_us}
    busiest = max(("V", "MTE2", "MTE3", "memory"), key=busy.get)
    cells = [op.__name__, str(list(shape)), np.dtype(dtype).name, f"{run.time_us:,.1f}"]
    cells.append(f"{busiest} {busy[busiest] / run.time_us:.0%}")
    cells.append(f"{run.time_us / compute_bandwidth_bound_us(shape, dtype):.2f}")
    return cells + ([f"{run.time_us / find_best_time_us(op, shape, dtype):.2f}"] if sweep else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweep", action="store_true", help="try other settings too (minutes)")
    sweep = parser.parse_args().sweep
    header = ["Operator", "Shape", "Dtype", "Estimate, µs", "Busiest", "÷ bandwidth bound"]
    header += ["÷ best of sweep"] if sweep else []
    rows = (format_row(*case, sweep) for case in CASES)
    for cells in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
