"""The final tasks, in 13_to_ascend_c."""

from functools import partial

import numpy as np

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    SPIKED,
    ArgumentFactory,
    Inputs,
    rowwise,
    tiny,
)
from npu_lab.course.content.exercises.shared import (
    FLOAT16,
    FLOAT32,
    ROW_COUNT,
    ZEROS,
    draw_signed_weights,
    scale_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def pass_gamma_and_eps(eps: float) -> ArgumentFactory:
    return lambda rng, x: (draw_signed_weights(rng, x)[0], eps)


RMSNORM = Exercise(
    name="rmsnorm",
    specification=N_(
        "`f(x, gamma, eps)` returns x / sqrt(mean(x * x) + eps) * gamma over the last axis of a "
        "float16 or float32 array of any shape. Values are finite and within ±1e15, gamma lies "
        "within ±2, and eps between 1e-6 and 0.01. Budget, for rows of 4,096: one read and one "
        "write."
    ),
    cases=[
        *rowwise(longest=4096, extremes=[SPIKED, tiny(1e-3), ZEROS], more=pass_gamma_and_eps(1e-6)),
        Inputs([(5, 37)], tiny(1e-3), more=pass_gamma_and_eps(1e-5)),  # so no fixed eps passes
        Inputs([(ROW_COUNT, 13)], scale_rows(1e15, 0, 1), FLOAT32, pass_gamma_and_eps(1e-6)),
        Inputs([(8, 83)], scale_rows(65_504, 0, 0.1), FLOAT16, pass_gamma_and_eps(0.01)),
        Inputs([(77,), (2, 3, 50), (2, range(50_001, 60_000, 2))], more=pass_gamma_and_eps(1e-5)),
    ],
    reference=lambda x, gamma, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gamma,
    tolerance={np.float16: Tolerance(relative=2e-3), np.float32: Tolerance(relative=2e-5)},
    budgets=[Traffic(reads=1, writes=1)],
    project="rms_norm",
    hints=[
        N_("The example's first pass finds a row's maximum. Which number does RMSNorm need?"),
        N_(
            "The scalar unit has no square root in pyasc. `duplicate` the number into `result`, "
            "and compute the root on V."
        ),
        N_(
            "Square each tile into `y_local`, and add its `reduce_sum` to a total. Duplicate the "
            "mean plus eps, and take `asc.sqrt`. The last pass multiplies by 1.0 over the result."
        ),
    ],
    explanation=N_(
        "The squares are computed in float32, so outliers do not overflow. A sum of squares has no "
        "cancellation, so one pass is accurate here. eps is added before the square root, so a row "
        "of zeros gives zeros. `sqrt` followed by a division is accurate, whereas `rsqrt` is only "
        "approximate."
    ),
)

create_row_inputs = partial(Inputs, dtypes=[np.float32], more=pass_gamma_and_eps(1e-6))

FAST_RMSNORM = Exercise(
    name="fast-rmsnorm",
    stub_checksum="c980d4da",
    specification=N_(
        "`f(x, gamma, eps)` returns the RMSNorm of a float32 matrix whose rows have at most 1,024 "
        "elements. Values are finite and within ±1e15, gamma lies within ±2, and eps between 1e-6 "
        "and 0.01. Budget: one read and one write, within 30% of the solution's estimated time."
    ),
    cases=[
        create_row_inputs([(1, 1), (2, 3), (3, 64), (7, 83), (range(513, 600), 5), (9, 1024)]),
        create_row_inputs(
            [(4, 65), (6, 109)]
        ),  # a second strip of one column, and of most of its 64
        create_row_inputs([(5, 37), (3, 769)], SPIKED),
        create_row_inputs([(5, 37)], ZEROS),
        create_row_inputs([(5, 37)], tiny(1e-3)),
        create_row_inputs([(5, 37)], tiny(1e-3), more=pass_gamma_and_eps(1e-5)),
        create_row_inputs(
            [(ROW_COUNT, 13), (9, 1023)], scale_rows(1e15, 0, 0.1), more=pass_gamma_and_eps(0.01)
        ),
        create_row_inputs([(1024, 200)], device={"cores": 4}, budgeted=True),
    ],
    reference=RMSNORM.reference,
    tolerance=Tolerance(relative=2e-5),
    budgets=[Traffic(reads=1, writes=1), Time(times_solution=1.3)],
    hints=[
        N_(
            "First write a correct kernel with one row per tile, and profile it. Which pipe is "
            "busy, and which instruction makes the other pipes wait?"
        ),
        N_(
            "`load_rows` loads many rows in one copy. If each repeat processes one row, one "
            "instruction covers 64 columns of all the rows. So loop over columns instead of rows."
        ),
        N_(
            "Square 64 columns at a time, and add the squares to those of the first 64 columns. "
            "`whole_reduce_sum` then gives one sum per row. After `sqrt`, `brcb` broadcasts each "
            "result to a block, which `div` can read with a block stride of 0."
        ),
    ],
    explanation=N_(
        "For a short row, a separate copy, reduction and wait for `get_value` take longer than the "
        "arithmetic. Here every instruction processes all rows of a tile, and their statistics "
        "stay in UB, so the scalar unit never waits for V. The mask excludes the padding after "
        "each row from the sum."
    ),
)
