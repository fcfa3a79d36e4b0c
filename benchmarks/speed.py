"""How fast is the emulator? Four workloads, beside Triton's interpreter and tiled NumPy.

    uv run --with triton python benchmarks/speed.py
    uv run python benchmarks/speed.py --against ../another-checkout

Each workload runs as the shipped operator and as a plain kernel such as a lesson builds. All use
the same tiles. Our time includes every check and the schedule. Times are CPU time, the best of five
after one checked run. Without Triton, its columns are left out.
"""

import argparse
import gc
import importlib.util
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import speed_kernels

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops


def numpy_exp(x, tile=8192):
    y = np.empty_like(x)
    for start in range(0, x.size, tile):
        y[start : start + tile] = np.exp(x[start : start + tile].copy())
    return y


def numpy_softmax_rows(x):
    y = np.empty_like(x)
    for index, row in enumerate(x):
        wide = row.astype(np.float32)
        powers = np.exp(wide - wide.max())
        y[index] = powers / powers.sum()
    return y


def numpy_softmax_long(x, tile=2048):
    y = np.empty_like(x)
    tiles = [slice(start, start + tile) for start in range(0, x.shape[1], tile)]
    for index, row in enumerate(x):
        top = max(row[part].astype(np.float32).max() for part in tiles)
        total = sum(np.exp(row[part].astype(np.float32) - top).sum() for part in tiles)
        for part in tiles:
            y[index, part] = np.exp(row[part].astype(np.float32) - top) / total
    return y


def numpy_layernorm(x, gamma, beta):
    y, cols = np.empty_like(x), x.shape[1]
    for index, row in enumerate(x):
        centred = row - row.sum() / cols
        y[index] = centred * (1 / np.sqrt((centred * centred).sum() / cols + 1e-5)) * gamma + beta
    return y


WORKLOADS = {  # shape, dtype, tiled NumPy, float64 reference
    "exp": ((1 << 22,), np.float32, numpy_exp, ops.exp.reference),
    "softmax_rows": ((1024, 1024), np.float16, numpy_softmax_rows, ops.softmax.reference),
    "softmax_long": ((8, 32000), np.float16, numpy_softmax_long, ops.softmax.reference),
    "layernorm": ((2048, 768), np.float32, numpy_layernorm, ops.layer_norm.reference),
}
OPERATORS = {
    "exp": partial(ops.exp, tile=8192),
    "softmax_rows": partial(ops.softmax, tile=1024),
    "softmax_long": partial(ops.softmax, tile=2048, method="three_pass"),
    "layernorm": partial(ops.layer_norm, tile=768),
}


def create_inputs(name, scale=1):
    (rows, *rest), dtype = WORKLOADS[name][:2]
    shapes = [(rows * scale, *rest)] + [rest] * 2 * (name == "layernorm")
    return [np.random.default_rng(0).standard_normal(shape).astype(dtype) for shape in shapes]


def run_with_schedule(host, *args):
    run = lab.profile(host, *args)
    assert run.time_us > 0 and not run.findings
    return run


def measure_best_seconds(function, *args, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def measure_checked_ms(name, function):
    args = create_inputs(name)
    tolerance = (1e-3, 1e-7) if args[0].dtype == np.float16 else (1e-5, 1e-5)
    np.testing.assert_allclose(function(*args), WORKLOADS[name][3](*args), *tolerance)
    return 1e3 * measure_best_seconds(function, *args)


def compare_workloads():
    triton = importlib.util.find_spec("triton") and importlib.import_module("speed_triton")
    columns = ["operator", "plain kernel", "NumPy"] + ["Triton"] * bool(triton)
    print(f"{'ms':14}" + "".join(f"{column:>14}" for column in columns))
    rows = []
    for name, (_shape, _dtype, tiled, _reference) in WORKLOADS.items():
        hosts = OPERATORS[name], getattr(speed_kernels, name)
        functions = [*(partial(read_output, host) for host in hosts), tiled]
        functions += [getattr(triton, name)] if triton else []
        rows.append([measure_checked_ms(name, function) for function in functions])
        print(f"{name:14}" + "".join(f"{ms:14.1f}" for ms in rows[-1]), flush=True)
    if triton:
        gains = (statistics.geometric_mean(row[-1] / row[i] for row in rows) for i in (0, 1))
        print(f"{'beats Triton':14}" + "".join(f"{gain:13.1f}x" for gain in gains))


def read_output(host, *args):
    return run_with_schedule(host, *args).output


def serve_timings():
    """Time one run of the operator that each line of standard input names."""
    for line in sys.stdin:
        name, cores = line.split()
        host = partial(OPERATORS[name], cores=int(cores) or None)
        print(
            measure_best_seconds(run_with_schedule, host, *create_inputs(name), repeats=1),
            flush=True,
        )


def compare_checkout(checkout):
    """The two checkouts take turns, so that whatever else the machine is doing hits both alike."""
    command, pipes = [sys.executable, __file__, "--serve"], {"stdin": -1, "stdout": -1}
    servers = [
        subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(root)}, text=True, **pipes)
        for root in (checkout, Path(__file__).resolve().parents[1])
    ]

    def milliseconds(server, request):
        print(request, file=server.stdin, flush=True)
        return 1e3 * float(server.stdout.readline())

    for cores, label in (0, "all cores"), (1, "one core"):
        print(f"{label:14}{'there ms':>10}{'here ms':>10}{'faster':>9}")
        gains = []
        for name in ("exp", "softmax_rows", "layernorm"):
            turns = [[milliseconds(each, f"{name} {cores}") for each in servers] for _ in range(7)]
            there, here = map(min, zip(*turns))
            gains.append(there / here)
            print(f"{name:14}{there:10.0f}{here:10.0f}{gains[-1]:8.2f}x", flush=True)
        print(f"{'geometric mean':34}{statistics.geometric_mean(gains):8.2f}x")
    for server in servers:
        server.communicate()


@asc.jit
def scatter_kernel(y: asc.GlobalAddress, n: int):
    values = speed_kernels.scratch(asc.TPipe(), n)
    for index in range(n):
        values.set_value(index, 1.0)
    asc.data_copy(speed_kernels.global_tensor(y), values, n)


def scatter(y):
    """The worst case for the race detector and for the plans: no address is used twice."""
    scatter_kernel[1](y, y.size)


def measure_instruction_cost(host, args):
    """Microseconds, and the bytes that a Run keeps besides its arrays."""
    seconds = measure_best_seconds(run_with_schedule, host, *args, repeats=3)
    tracemalloc.start()
    run = run_with_schedule(host, *args)
    run.output = None
    for array in run.launches[0].arrays:
        array.host = array.data = None
    run.launches[0].arguments.clear()
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    count = run.instructions
    return f"{count:14,}{1e6 * seconds / count:7.1f}{kept / count:7.0f}"


def measure_scaling():
    print(f"\n{'':14}" + f"{'instructions':>14}{'us':>7}{'bytes':>7}" * 2 + "  (size 1, then 10)")
    for name in WORKLOADS:
        host = OPERATORS[name]
        print(
            f"{name:14}"
            + "".join(measure_instruction_cost(host, create_inputs(name, n)) for n in (1, 10))
        )
    loops = [measure_instruction_cost(scatter, [np.zeros(n, np.float32)]) for n in (4000, 40000)]
    print(f"{'set_value':14}" + "".join(loops))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--against", type=Path, help="time the operators beside another checkout")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve_timings()
    elif options.against:
        compare_checkout(options.against.resolve())
    else:
        compare_workloads()
        measure_scaling()
