"""The exercises of 07_softmax_many_cores."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab import ops
from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    FAR,
    MASKED,
    WIDE,
    Inputs,
    Values,
    every_magnitude,
    huge,
    normal,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    FLOAT32,
    FLOAT32_LIMIT,
    ROW_COUNT,
    ZEROS,
    pass_numbers,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def transpose_values(values: Values) -> Values:
    return Values(
        N_("whole columns far above and far below zero"),
        lambda rng, shape: np.transpose(values.draw(rng, shape[::-1])).copy(),
    )


ATOMIC_SUM = Exercise(
    name="atomic-sum",
    stub_checksum="1ca12b70",
    specification=N_(
        "`f(x)` returns the sum of the squares of a float32 vector of up to 400,000 values, in an "
        "array of one element. Values lie within ±1e15. Budget: within 25% of our solution's "
        "estimated time."
    ),
    cases=[
        Inputs([(1,), (2,), (41,), (range(4099, 9000, 2),)], dtypes=FLOAT32),
        Inputs([(41,)], normal(0, 1e-4, N_("values close to zero")), FLOAT32),
        *(Inputs([(43,)], values, FLOAT32) for values in (every_magnitude(1e15), ZEROS)),
        Inputs([(400_000,)], dtypes=FLOAT32, budgeted=True),
    ],
    reference=lambda x: np.sum(x * x, keepdims=True),
    tolerance=Tolerance(relative=1e-5),
    budgets=[Time(times_solution=1.25)],
    hints=[
        N_(
            "Every core stores one element to the same address. Which kind of store prevents a "
            "race?"
        ),
        N_("Put `store(out_queue, y_gm, total, 1)` between the two calls that switch the mode."),
        N_(
            "An atomic store adds to the existing value, so initialise `y` with "
            "`np.zeros(1, np.float32)`."
        ),
    ],
    explanation=N_(
        "Atomic stores never race with each other, so no workspace or barrier is needed. The host "
        "zeroes the output, and the kernel switches the mode off again afterwards."
    ),
)

SOFTMAX_COLUMNS = Exercise(
    name="softmax-columns",
    stub_checksum="a1bb2ad6",
    specification=N_(
        "`f(x)` returns Softmax down each column of a float32 matrix with up to 64 rows of values "
        "of any size. Values are finite. Budget: one read and one write of the tensor."
    ),
    cases=[
        Inputs(
            [(1, 1), (2, 3), (3, 64), (3, 65), (7, 83), (5, range(129, 300, 2))], dtypes=FLOAT32
        ),
        Inputs([(9, 70)], WIDE, dtypes=FLOAT32),
        Inputs([(9, 70)], normal(0, 200, N_("values far above and far below zero")), FLOAT32),
        *(
            Inputs([(9, 70)], transpose_values(values), FLOAT32)
            for values in (FAR, huge(FLOAT32_LIMIT))
        ),
        Inputs([(9, 70)], ANY_FLOAT32, FLOAT32),
        Inputs([(2, 41 * 64)], transpose_values(FAR), FLOAT32),  # more bands than cores
        Inputs([(64, 1000)], dtypes=FLOAT32, budgeted=True),
    ],
    reference=lambda x: ops.softmax.reference(x, axis=0),
    tolerance=Tolerance(relative=2e-5),
    budgets=[Traffic(reads=1, writes=1)],
    hints=[
        N_("`top` and `total` hold one value for each column, and are updated a row at a time."),
        N_(
            "Loop with `for r in range(rows)`. The first loop is one line: `asc.max(top, top, "
            "band[r * 64 :], count)`."
        ),
        N_("The second does `sub`, `exp` and `add` into `total`; the third does `div` by `total`."),
    ],
    explanation=N_(
        "Each lane of the vector unit processes one column, so the maximum and the sum use "
        "ordinary elementwise instructions. The scalar unit reads no result, so it never has to "
        "wait."
    ),
)


def draw_temperature(rng: Generator, x: np.ndarray) -> tuple[float]:
    return (round(rng.uniform(0.6, 0.85), 2),)


create_score_inputs = partial(Inputs, dtypes=FLOAT32, more=draw_temperature)
CLOSE_TOGETHER = normal(5, 0.04, N_("values close together"))
SMALL_CHIP = {"cores": 2, "ub_bytes": 8192}

SOFTMAX_FROM_SCRATCH = Exercise(
    name="softmax-from-scratch",
    stub_checksum="f62c9991",
    specification=N_(
        "`f(x, temperature)` returns the Softmax of each row of x / temperature, for a 2-D float32 "
        "array and a Python float. Rows have up to 60,000 scores, which are -inf or within ±1e20. "
        "The chip may have as little as 8 KiB of UB. Every row has a finite value. The temperature "
        "lies between 0.01 and 100. Budget: two reads and one write, and 1.5 times the solution's "
        "estimated time."
    ),
    cases=[
        create_score_inputs([(1, 1), (2, 3), (7, 83), (1, 60_000)]),
        create_score_inputs([(range(ROW_COUNT, 90), 13)], FAR),
        create_score_inputs([(5, range(1201, 1500, 2))], device=SMALL_CHIP),
        *(
            create_score_inputs([(5, 2501)], values, device=SMALL_CHIP)
            for values in (WIDE, FAR, MASKED)
        ),
        *(
            create_score_inputs([(8, 83)], values, more=pass_numbers(0.01))
            for values in (huge(1e20), CLOSE_TOGETHER)
        ),
        create_score_inputs(
            [(2, 2501)],
            uniform(-1500, 1500, WIDE.label),
            more=pass_numbers(100.0),
            device=SMALL_CHIP,
        ),
        create_score_inputs([(8, 32_000)], device={"cores": 4}, budgeted=True),
    ],
    reference=lambda x, temperature: ops.softmax.reference(x / temperature),
    tolerance=Tolerance(relative=2e-5),
    budgets=[Traffic(reads=2, writes=1), Time(times_solution=1.5)],
    hints=[
        N_(
            "Assign whole rows to the cores, and stream each row twice: first to compute its "
            "maximum and sum, as in lesson 06, and then to write the output. Make short rows "
            "correct first."
        ),
        N_(
            "Every exponential is now exp((x - top) / temperature), including the factor that "
            "rescales the running sum. Subtract before you divide by the temperature, or large "
            "scores lose significant digits."
        ),
        N_(
            "For each row, initialise `top` to -1e30 and `total` to 0, with `asc.number`. For the "
            "tile size, subtract the size of `stat` from "
            "`lab.current_device().chip.safe_ub_bytes`, divide by 16 (four buffers, 4 bytes per "
            "value), and round down to a multiple of 8."
        ),
    ],
    explanation=N_(
        "This is the online Softmax. One function computes every exponential, and it applies the "
        "temperature. The maximum starts at a finite value, so a tile of only -inf does not give "
        "NaN. A better host function would keep short rows resident in UB, and would split rows "
        "when there are fewer rows than cores."
    ),
)
