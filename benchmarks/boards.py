"""Estimated against measured: published timings of real boards, rebuilt as kernels.

python benchmarks/boards.py            prints the table and draws boards.png
python benchmarks/boards.py --save     also rewrites data/estimates.json and the docs' picture
"""

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import boards_kernels as kernels

import npu_lab as lab

ROOT = Path(__file__).parents[1]
PUBLISHED = json.loads((ROOT / "data" / "measurements.json").read_text(encoding="utf-8"))
ESTIMATES = ROOT / "data" / "estimates.json"
PICTURE = ROOT / "docs" / "images" / "boards.png"
# This has 200 million instructions, and the same work in each row. So only 1/n of the rows run.
ROW_DIVISORS = {"add-scalar-1core": 512}
BANK_ADDRESSES = {
    "bank-free": (0, 65792, 131072),
    "bank-read-read": (0, 16384, 65536),
    "bank-read-write": (0, 65792, 16416),
}


def launch(case, array):
    """The host function of every measurement. `array(shape, dtype)` makes its tensors."""
    name, op, shape, cores, tile = (case[key] for key in ("id", "op", "shape", "cores", "tile"))

    def tensors(count):
        return [array(shape, case["dtype"]) for _ in range(count)]

    if op in ("add", "add_scalar"):
        y_address = 32512 if name.endswith("banks") else 32768
        options = case["buffers"], y_address, "bypass" in name, op == "add_scalar"
        kernels.static_add[cores](*tensors(3), *shape, tile, *options)
    elif op == "add_loop":
        kernels.add_loop[cores](*BANK_ADDRESSES[name])
    elif name in ("copy-same-order", "copy-staggered"):
        kernels.load_shared[cores](*tensors(1), shape[0] // tile[0], int("staggered" in name))
    elif op == "load":
        sweep = 3072 if "sliced" in name else 12288, 4 if "4pass" in name else 1
        kernels.load_only[cores](*tensors(1), shape[0] // cores, shape[1], *tile, *sweep)
    else:
        arguments = tensors({"add4": 5, "add_queued": 3}.get(op, 2))
        if op == "rowdiv":
            arguments.insert(1, array(shape[:1], case["dtype"]))
        length = math.prod(shape)
        per_block = math.ceil(length / tile / cores) * tile
        getattr(kernels, op)[cores](*arguments, length, per_block, tile)


def get_board_name(case):
    board = PUBLISHED["boards"][case["board"]]
    return lab.device(
        "910B3",
        cores=board["vector_cores"],
        clock_mhz=board["clock_mhz"],
        l2_bytes=board["l2_mib"] * 2**20,
        warm="cold" not in case["cache_policy"] and "single" not in case["cache_policy"],
        strict=False,
        max_instructions=4_000_000,  # for the 2.4 million copies of copy-128B
    )


@dataclass
class Row:
    id: str
    family: str
    scope: str
    measured_us: float
    estimated_us: float
    extrapolated: bool
    pipes: str  # busy time of each pipe, estimated over measured

    @property
    def error(self):
        return self.estimated_us / self.measured_us - 1


def compare_timings(case):
    divisor = ROW_DIVISORS.get(case["id"], 1)
    if divisor > 1:
        case = case | {"shape": [case["shape"][0] // divisor, *case["shape"][1:]]}
    with get_board_name(case) as device:
        result = lab.estimate(launch, case, lab.placeholder)
    launch_us = device.chip.launch_us
    measured_us = case["task_duration_us"]
    estimated_us = launch_us + (result.time_us - launch_us) * divisor
    if measured_us is None:  # timed inside the kernel
        measured_us, estimated_us = case["region_us"], estimated_us - launch_us
    counters = case["pipes_us"] or {}
    pipes = " ".join(
        f"{result.pipe_busy_us[pipe] * divisor / counters[name]:5.2f}"
        if counters.get(name, 0) > 0.05
        else "    -"
        for pipe, name in {"S": "scalar", "V": "vec", "MTE2": "mte2", "MTE3": "mte3"}.items()
    )
    facts = case["id"], case["family"], case["scope"]
    return Row(*facts, measured_us, estimated_us, divisor > 1, pipes)


def serialize_rows(rows):
    """The contents of data/estimates.json."""
    about = (
        "The timing model's estimates for the measurements that it was fitted to, in microseconds."
        " Written by `python benchmarks/boards.py --save`; measurements.json gives the sources."
    )
    estimates = [
        {
            "id": row.id,
            "family": row.family,
            "measured_us": row.measured_us,
            "estimated_us": round(row.estimated_us, 2),
        }
        for row in rows
    ]
    return {"about": about, "estimates": estimates}


def summarize_errors(rows):
    errors = [abs(row.error) for row in rows]
    median, worst = statistics.median(errors), max(errors)
    return f"Error on the {len(rows)} fitted points: median {median:.1%}, worst {worst:.1%}"


def print_table(rows):
    print(f"{'':26}{'measured':>13}{'estimated':>13}{'error':>8}   busy time, estimated / measured")
    print(f"{'':26}{'us':>13}{'us':>13}{'':8}       S     V  MTE2  MTE3")
    for row in rows:
        name = row.id + "*" * row.extrapolated
        times = f"{row.measured_us:13,.2f}{row.estimated_us:13,.2f}"
        print(f"{name:26}{times}{row.error:+8.1%}   {row.pipes}")


def plot_errors(rows, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    times, errors = figure.subplots(1, 2)
    colours = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
    families = dict.fromkeys(row.family for row in rows)
    for family, colour, marker in zip(families, colours, "os^Dv<P"):
        members = [row for row in rows if row.family == family]
        measured = [row.measured_us for row in members]
        style = {"color": colour, "marker": marker, "s": 28, "label": family.replace("_", " ")}
        times.scatter(measured, [row.estimated_us for row in members], **style)
        errors.scatter(measured, [row.error for row in members], **style)
    times.axline((1, 1), (10, 10), color="0.6", linewidth=1, zorder=0, label="exact")
    times.set(xscale="log", yscale="log", xlabel="Measured (µs)", ylabel="Estimated (µs)")
    times.legend(frameon=False)
    errors.axhspan(-0.05, 0.05, color="0.92", zorder=0)
    errors.axhline(0, color="0.6", linewidth=1, zorder=0)
    errors.set(xscale="log", ylim=(-0.2, 0.2), xlabel="Measured (µs)")
    errors.set_ylabel("Error of the estimate (grey: within 5%)")
    errors.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.suptitle(summarize_errors(rows))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--save", action="store_true", help="rewrite the saved table and picture")
    options = parser.parse_args()
    rows = [compare_timings(case) for case in PUBLISHED["measurements"]]
    fitted = [row for row in rows if row.scope == "core"]
    print_table(fitted)
    print(f"\n{summarize_errors(fitted)}\n\nNeither fitted nor scored:")
    print_table([row for row in rows if row.scope != "core"])
    print("\n* Extrapolated from a part of the rows.")
    picture = PICTURE if options.save else Path("boards.png")
    plot_errors(fitted, picture)
    print(f"Drew {picture}")
    if options.save:
        ESTIMATES.write_text(json.dumps(serialize_rows(fitted), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
