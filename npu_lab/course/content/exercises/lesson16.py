"""The exercises of 16_operator_project. Both answers are operator projects."""

import numpy as np

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    SPECIAL,
    Inputs,
    exactly,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

SMALL_CHIP = {"cores": 3, "ub_bytes": 8192}

CPP_TILING = Exercise(
    name="cpp-tiling",
    stub_checksum="b2a3bec5",
    ascend_c=True,
    project="ExpPlanned",
    specification=N_(
        "A `TilingFunc` that computes the tiling of the lesson's Exp for a float16 or float32 "
        "tensor of any size, on any chip. Budget: within 25% of the solution's estimated time."
    ),
    cases=[
        # 1,200 elements are whole blocks, but a fortieth of them is not.
        Inputs([(1,), (7, 83), (1200,)], uniform(-4, 4)),
        Inputs([(7, 89)], ANY_FLOAT16),
        Inputs([(16, 1000), (range(9001, 9999, 2),)], uniform(-4, 4), device=SMALL_CHIP),
        Inputs([(17, 17, 1743)], uniform(-4, 4), [np.float32], budgeted=True),
    ],
    reference=np.exp,
    tolerance={np.float16: Tolerance(relative=1e-3), np.float32: Tolerance(relative=1e-6)},
    budgets=[Time(times_solution=1.25)],
    hints=[
        N_(
            "`share` decides how many cores work, and `tile` how much UB they take. How many "
            "buffers does `Init` reserve, and how many elements make a block?"
        ),
        N_(
            "A block has `uint32_t block = 32 / itemBytes` elements. Round the share up to whole "
            "blocks, so that every element belongs to a core. Round the tile down to whole blocks, "
            "so that four buffers fit in UB."
        ),
        N_(
            "`CeilDiv(n, block) * block` rounds n up, and `n / block * block` rounds it down. For "
            "the share, n is `CeilDiv(total, cores)`."
        ),
    ],
    explanation=N_(
        "Paste this below the cell's first line. Equal shares give work to as many cores as "
        "possible, even for a small tensor. Shares and tiles are whole blocks, so with tiling key "
        "1, every copy is also a whole number of blocks. Each of the four buffers uses at most a "
        "fifth of UB, which leaves space for the part that the vendor's library reserves."
    ),
)

# Above 11.09, exp(x) overflows float16, although sinh(x) still fits.
VALUES = uniform(-11.7, 11.7)

EXAM_SINH = Exercise(
    name="exam-sinh",
    ascend_c=True,
    project="SinhCustom",
    specification=N_(
        "An operator project in Ascend C that returns sinh(x) for a float16 or float32 tensor of "
        "any shape. Finite values lie within ±11.7. Budget: one read and one write, within 50% of "
        "the solution's estimated time."
    ),
    cases=[
        Inputs([(1,), (5,), (7, 83), (8, 2048), (range(4099, 9000, 2),)], VALUES),
        Inputs([(37,)], exactly([*SPECIAL, 1e-3, -0.01])),
        # On two cores a share is too large for UB, so the kernel must work through it in tiles.
        Inputs([(range(100_001, 110_000, 2),)], VALUES, device={"cores": 2}),
        Inputs([(17, 17, 1743)], VALUES, budgeted=True),
    ],
    reference=np.sinh,
    tolerance={
        np.float16: Tolerance(relative=2e-3, absolute=1e-6),
        np.float32: Tolerance(relative=2e-5, absolute=1e-6),
    },
    budgets=[Traffic(reads=1, writes=1), Time(times_solution=1.5)],
    hints=[
        N_(
            "Write the files in the same order as the lesson. Run the check when the host code is "
            "written, because the check compiles the files that you have so far. Make the kernel "
            "compute Exp first, and then change it to Sinh."
        ),
        N_(
            "The header has the struct, between its macros. The host has three includes, "
            "`TilingFunc`, `InferShape`, the `OpDef` and `OP_ADD`. The kernel file has the class, "
            "and a function `sinh_custom` that takes x, y, workspace and tiling."
        ),
        N_(
            "The second exponential needs a `TBuf`. In float16, exp(x) overflows before sinh(x) "
            "does, and the subtraction cancels near zero, so compute in `float`."
        ),
        N_(
            "`if constexpr (sizeof(T) == sizeof(float))` gives each dtype its own code. For "
            "`half`, `Cast` into a second `TBuf`, compute there, and `Cast` back with `CAST_RINT`."
        ),
    ],
    explanation=N_(
        "One function does the arithmetic in `float`. A `half` tile is cast to that type after the "
        "load, and cast back before the store. `DataCopyPad` handles every length, so no tiling "
        "key is needed. The host includes the two scratch buffers when it computes the tile size."
    ),
)
