"""The exercises of 14_exp_in_ascend_c."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    Inputs,
    elementwise,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
    ANY_FLOAT32,
    FLOAT32,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

CPP_SOFTSIGN = Exercise(
    name="cpp-softsign",
    stub_checksum="09cfd22c",
    ascend_c=True,
    specification=N_(
        "`f(x)` returns x / (1 + abs(x)) for a float32 array of any shape, with a kernel in Ascend "
        "C. Values are finite."
    ),
    cases=[
        *elementwise(special=(0.0, 1e30, -1e30), large=[(4, 16, 1743)], dtypes=FLOAT32),
        Inputs([(7, 89)], ANY_FLOAT32, FLOAT32),
    ],
    reference=lambda x: x / (1 + np.abs(x)),
    tolerance=Tolerance(relative=1e-6),
    hints=[
        N_(
            "The four queue calls are those of Exp's `Compute`. Only the line between them changes."
        ),
        N_(
            "The division needs x, so leave `xLocal` as it is, and build the denominator in "
            "`yLocal`. Each instruction takes its destination first and `count` last."
        ),
        N_(
            "`Abs(yLocal, xLocal, count);` comes first. Add `1.0f` with `Adds`, and then divide "
            "`xLocal` by `yLocal`."
        ),
    ],
    explanation=N_(
        "The output buffer holds the denominator until the division replaces it, so no scratch "
        "buffer is needed. `EnQue` and `FreeTensor` come after `Div`, which is the last "
        "instruction to write the result and the last to read the input."
    ),
)


def draw_gates(rng: Generator, x: np.ndarray) -> tuple[np.ndarray]:
    return (rng.uniform(-6, 6, x.shape).astype(x.dtype),)


def draw_extreme_gates(rng: Generator, x: np.ndarray) -> tuple[np.ndarray]:
    """Below -9 the sigmoid leaves the normal range of float16, in which the lesson computes."""
    return (np.maximum(ANY_FLOAT16.draw(rng, x.shape), -9).astype(x.dtype),)


create_gated_inputs = partial(Inputs, values=uniform(-4, 4), dtypes=[np.float16], more=draw_gates)

CPP_GLU = Exercise(
    name="cpp-glu",
    stub_checksum="d2a1b1f5",
    ascend_c=True,
    specification=N_(
        "`f(x, gate)` returns x / (1 + exp(-gate)) for two float16 arrays of one shape, with a "
        "kernel in Ascend C. Both are finite, and `gate` is at least -9. Budget: each input is "
        "read once, within 20% of the solution's estimated time."
    ),
    cases=[
        create_gated_inputs([(1,), (5,), (64,), (7, 83), (range(4099, 9000, 2),)]),
        create_gated_inputs([(7, 89)], values=ANY_FLOAT16, more=draw_extreme_gates),
        # On two cores a share is too large for UB, so the kernel must work through it in tiles.
        create_gated_inputs([(range(100_001, 110_000, 2),)], device={"cores": 2}),
        create_gated_inputs([(33, 17, 1743)], budgeted=True),
    ],
    reference=lambda x, gate: x / (1 + np.exp(-gate)),
    tolerance=Tolerance(relative=3e-3, absolute=1e-7),
    budgets=[Traffic(reads=2, writes=1), Time(times_solution=1.2)],
    hints=[
        N_(
            "Start with the members: a `TPipe`, three queues, three `GlobalTensor<half>` and two "
            "lengths. Add one method at a time, and run the cell after each. Remember the "
            "semicolon after the class."
        ),
        N_(
            "`CopyIn` loads a tile of each input into its own queue. `Compute` builds the "
            "denominator in the output buffer with `Muls`, `Exp` and `Adds`, whose scalars are "
            "written as `half(1.0)`. Then it divides, and frees both inputs."
        ),
        N_(
            "The chip has `lab.current_device().chip.cores` cores. Round the share up, so that "
            "every element belongs to a core. Use two buffers per queue and tiles of a few "
            "thousand elements to keep the pipes busy."
        ),
    ],
    explanation=N_(
        "A second input needs another queue and another `GlobalTensor`, with the same calls as the "
        "first. `half` replaces float in the casts, the tensors, the scalars and each `sizeof`. "
        "The host launches no more cores than there are tiles, and the last core processes the "
        "remaining elements."
    ),
)
