"""The exercises of 01_exp_tiles."""

import numpy as np
from numpy.random import Generator

from npu_lab.budgets import SolutionRunner, Traffic
from npu_lab.cases import (
    SPECIAL,
    Inputs,
    like_x,
    scattered,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_, _


def draw_second_input(rng: Generator, x: np.ndarray) -> tuple[np.ndarray]:
    return (rng.normal(0, 1, x.shape).astype(x.dtype),)


def check_ub_usage(run: Run, solved: SolutionRunner) -> str | None:
    """Require the largest tile that fits. It is inferred from the answer's buffer sizes."""
    used, limit = run.ub_peak_bytes, run.device.chip.safe_ub_bytes
    cores = [core for launch in run.launches for core in launch.cores]
    sizes = [buffer.size_bytes for buffer in max(cores, key=lambda c: c.ub_peak_bytes).buffers]
    if not sizes:
        return None
    tiles = [size for size in sizes if 4 * size > max(sizes)]  # the others are small scratch
    tile = max(1, min(tiles) // run.args[0].itemsize)
    if used > limit:
        message = _("Its buffers take {used:,} bytes, which is over the safe limit of {limit:,}.")
    elif tile % 64:
        message = _("Its buffers hold tiles of {tile:,} elements, which is not a multiple of 64.")
    elif used + 64 * sum(tiles) // tile <= limit:
        message = _("Its buffers take {used:,} of the {limit:,} safe bytes. A larger tile fits.")
    else:
        return None
    return message.format(used=used, tile=tile, limit=limit)


TILED_ADD = Exercise(
    name="tiled-add",
    stub_checksum="d0d74ace",
    specification=N_(
        "`f(a, b, tile=...)` returns a + b for two float16 or float32 arrays of one shape, whose "
        "size is a multiple of 16. Budget: one read of each input and one write of the result."
    ),
    cases=[
        Inputs([(16,), (128,), (3, 48)], more=draw_second_input, keywords={"tile": 64}),
        *(
            Inputs([(512,)], values, more=like_x(values), if_required={"tile": 64})
            for values in (ANY_FLOAT16, scattered(SPECIAL))
        ),
        # Only an answer that uses `tile` fits in this UB.
        Inputs([(2064,)], more=draw_second_input, keywords={"tile": 64}, device={"ub_bytes": 4096}),
        Inputs(
            [(range(60_016, 70_000, 32),)],
            more=draw_second_input,
            if_required={"tile": 4096},
            budgeted=True,
        ),
    ],
    reference=np.add,
    tolerance={np.float16: Tolerance(relative=1e-3), np.float32: Tolerance(relative=1e-6)},
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_(
            "Make every call that `exp_kernel` makes on `in_queue`, once for each of the two input "
            "queues."
        ),
        N_(
            "To load `a`: `a_queue.alloc_tensor`, `asc.data_copy` from `a_gm[start:]`, then "
            "`a_queue.enque`. Do the same for `b`."
        ),
        N_(
            "To compute: `deque` both inputs, get `y_local` from `out_queue.alloc_tensor`, call "
            "`asc.add` and `out_queue.enque(y_local)`, and free each input with `free_tensor`."
        ),
    ],
    explanation=N_(
        "Every buffer follows the same sequence: `alloc_tensor`, `enque`, `deque`, `free_tensor`. "
        "V waits at both `deque` calls, so it adds only when both tiles have arrived. With three "
        "buffers, a tile can use at most a third of UB."
    ),
)

LARGEST_TILE = Exercise(
    name="largest-tile",
    stub_checksum="39c57b4e",
    specification=N_(
        "`f(x)` returns exp(x) for a float16 or float32 array whose size is a multiple of 64. "
        "Budget: the largest tile that is a multiple of 64 elements and keeps all buffers within "
        "`lab.current_device().chip.safe_ub_bytes`."
    ),
    cases=[
        Inputs([(1024,)], uniform(-4, 4), device={"ub_bytes": 1120}, budgeted=True),
        Inputs([(9, 128)], ANY_FLOAT16),
        Inputs([(20_032,)], uniform(-4, 4), device={"ub_bytes": 65_536}, budgeted=True),
        Inputs([(65_536,)], uniform(-4, 4), budgeted=True),
    ],
    reference=np.exp,
    tolerance={np.float16: Tolerance(relative=1e-3), np.float32: Tolerance(relative=1e-6)},
    budgets=[check_ub_usage],
    hints=[
        N_("How many buffers does `exp_kernel` make, and how many bytes does each take?"),
        N_(
            "The size of UB is in bytes, and `tile` is in elements. Two buffers need "
            "`2 * tile * x.itemsize` bytes."
        ),
        N_("Divide the safe limit by `2 * x.itemsize`. `n // 64 * 64` rounds `n` down."),
    ],
    explanation=N_(
        "Divide the safe part of UB among the buffers, convert bytes to elements, and round down. "
        "On a 910B that gives 23,488 float32 or 47,040 float16 values. Nearly every tiling "
        "function starts with this calculation, and only the list of buffers differs."
    ),
)
