"""The exercises of 03_exp_double_buffering."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab.budgets import SolutionRunner, Time
from npu_lab.cases import (
    WIDE,
    Inputs,
    like_x,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
    ANY_FLOAT32,
    FLOAT32,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_, _


def draw_weights(rng: Generator, x: np.ndarray) -> tuple[np.ndarray]:
    return (rng.uniform(-2, 2, x.shape).astype(x.dtype),)


ONE_CORE = {"cores": 1}
create_weighted_inputs = partial(Inputs, values=uniform(-4, 4), more=draw_weights, device=ONE_CORE)
# UB is small, since a buffer for every tile would need no upward flag.
create_ping_pong_inputs = partial(
    Inputs, values=uniform(-4, 4), dtypes=[np.float32], device={**ONE_CORE, "ub_bytes": 80 * 1024}
)

WEIGHTED_EXP = Exercise(
    name="weighted-exp",
    stub_checksum="56e98fbe",
    specification=N_(
        "`f(x, w)` returns w * exp(x) for two float16 or float32 arrays of one shape, on a chip "
        "with one core and 192 or 96 KiB of UB. `x` lies within ±9, and `w` is finite. Budget: "
        "within 10% of the solution's estimated time."
    ),
    cases=[
        create_weighted_inputs([(1,), (5,), (7, 83)]),
        create_weighted_inputs(
            [(7, 89)], values=uniform(-9, 9, WIDE.label), more=like_x(ANY_FLOAT16)
        ),
        create_weighted_inputs(
            [(range(40_001, 50_000, 2),)], device={**ONE_CORE, "ub_bytes": 96 * 1024}
        ),
        create_weighted_inputs([(16, 16, 1743)], budgeted=True),
    ],
    reference=lambda x, w: w * np.exp(x),
    tolerance={np.float16: Tolerance(relative=2e-3), np.float32: Tolerance(relative=2e-6)},
    budgets=[Time(times_solution=1.1)],
    hints=[
        N_("`copy_in` works with any queue and any source, so you can use it for both inputs."),
        N_(
            "If one queue has a single buffer, the other two must wait for it. How many buffers do "
            "the three queues need in total?"
        ),
        N_(
            "Six buffers share `lab.current_device().chip.safe_ub_bytes`. Divide by 6 and by "
            "`x.itemsize`, and round down to whole blocks."
        ),
    ],
    explanation=N_(
        "The stages are unchanged, and only the calculation of the tile size differs. With three "
        "queues of two buffers, each tile can use a sixth of UB. While V computes one pair of "
        "tiles, MTE2 loads the next pair and MTE3 stores the previous result."
    ),
)

MISSING_FLAGS = Exercise(
    name="missing-flags",
    stub_checksum="42566e4f",
    specification=N_(
        "`f(x)` returns exp(x) for a float32 array whose size is a multiple of 4,096, with no "
        "race. Budget: within 10% of the solution's estimated time, for which a load must overlap "
        "the previous store."
    ),
    cases=[
        Inputs([(4096,), (8192,), (3, 4096)], uniform(-4, 4), [np.float32], device=ONE_CORE),
        Inputs([(4, 4096)], ANY_FLOAT32, FLOAT32, device=ONE_CORE),
        Inputs([(32, 4096)], uniform(-4, 4), [np.float32], device=ONE_CORE, budgeted=True),
    ],
    reference=np.exp,
    tolerance=Tolerance(relative=1e-6),
    budgets=[Time(times_solution=1.1)],
    hints=[
        N_(
            "Two buffers are overwritten: `x_local` by the next load, and `y_local` by the next "
            "`exp`. For each buffer, which pipe must finish reading it first?"
        ),
        N_(
            "Set `V_MTE2` after `exp`, and wait for it before the load. Set `MTE3_V` after the "
            "store, and wait for it before `exp`."
        ),
        N_(
            "The first tile has no earlier tile to set its flags, and the last has no later one "
            "to wait for them. So set both before the loop, and wait for both after it."
        ),
    ],
    explanation=N_(
        "Each buffer needs two flags: one says that it is full, and the other that it is free. A "
        "single `MTE3_MTE2` flag at the end of the loop would also be safe, but then no two pipes "
        "would work at the same time. The eight added lines do what `alloc_tensor` and "
        "`free_tensor` do for a queue."
    ),
)


def check_no_queues(run: Run, solved: SolutionRunner) -> str | None:
    records = (
        record for launch in run.launches for core in launch.cores for record in core.records
    )
    if any(record.call in ("enque", "EnQue") for record in records):
        return _("It uses a queue. In this exercise, set every flag by hand.")
    return None


PING_PONG = Exercise(
    name="ping-pong",
    stub_checksum="869e743b",
    specification=N_(
        "`f(x)` returns exp(x) for a float32 array whose size is a multiple of 4,096, on one core "
        "with 80 KiB of UB, and with no queue. Budget: within 10% of the solution's estimated time."
    ),
    cases=[
        create_ping_pong_inputs([(4096,), (8192,), (3, 4096), (6, 4096)]),
        create_ping_pong_inputs([(4, 4096)], values=ANY_FLOAT32),
        create_ping_pong_inputs([(64, 4096)], budgeted=True),
    ],
    reference=np.exp,
    tolerance=Tolerance(relative=1e-6),
    budgets=[check_no_queues, Time(times_solution=1.1)],
    hints=[
        N_(
            "If a flag is set immediately before its wait, one pipe waits for all earlier "
            "instructions of the other. For which earlier tile must the load of tile `i` actually "
            "wait?"
        ),
        N_(
            "It must wait only for tile `i - 2`, which used the same side. Do not move the waits "
            "for the two upward flags. Set `V_MTE2` immediately after `exp`, and set `MTE3_V` "
            "immediately after the store."
        ),
        N_(
            "Now nothing sets the flags for the first two tiles, and nothing waits for the flags "
            "of the last two. Before the loop, set both flags for each of the two sides. After the "
            "loop, wait for all four."
        ),
    ],
    explanation=N_(
        "Each upward flag is set as soon as its side is free, and its wait is two tiles later. "
        "Meanwhile, the pipes work on different sides. The sets before the loop mark both sides as "
        "free, and the waits after it leave no flag set for the next kernel. A queue with two "
        "buffers does the same."
    ),
)
