"""The exercises of 04_exp_precision."""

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
    FLOAT16,
    FLOAT32,
    pass_numbers,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def compute_log_sigmoid(x: np.ndarray) -> np.ndarray:
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


SIGMOID = Exercise(
    name="sigmoid",
    stub_checksum="d3df6661",
    specification=N_(
        "`f(x)` returns 1 / (1 + exp(-x)) for a float16 array of any shape, to a relative error of "
        "5e-4, on the full chip and on a small test chip. Budget: on large tensors, within 25% of "
        "the solution's estimated time."
    ),
    cases=[
        *elementwise(uniform(-16, 16), large=[(999, 999)], dtypes=[np.float16]),
        Inputs([(7, 83)], uniform(-16, 16), [np.float16], device={"cores": 4, "ub_bytes": 1024}),
        Inputs([(7, 89)], ANY_FLOAT16, FLOAT16),
    ],
    reference=lambda x: np.exp(compute_log_sigmoid(x)),
    tolerance=Tolerance(relative=5e-4),
    budgets=[Time(times_solution=1.25)],
    hints=[
        N_(
            "A tolerance of 5e-4 allows only one rounding to float16, so that rounding must be the "
            "last instruction."
        ),
        N_(
            "Cast into `a` with `CAST_NONE`, compute in `a` and `b` with `div`, and cast into "
            "`y_local` with `CAST_RINT`."
        ),
        N_(
            "Start with `chip = lab.current_device().chip`. Each element of a tile takes 2 bytes "
            "in four queue buffers and 4 bytes in two scratch buffers. Divide `chip.safe_ub_bytes` "
            "by that, round down to a multiple of 16, and use `chip.cores` cores."
        ),
    ],
    explanation=N_(
        "In float32, the intermediate rounding errors are about 8,000 times smaller than the final "
        "one. Also, exp(-x) is finite wherever the result is large enough to be represented in "
        "float16. The tensors in GM still have two bytes per element. The cost is two casts, and "
        "half of UB for scratch buffers."
    ),
)

LOG_SIGMOID = Exercise(
    name="log-sigmoid",
    stub_checksum="fdc3e198",
    specification=N_(
        "`f(x)` returns ln(1 / (1 + exp(-x))) for a float32 array of any shape and values of any "
        "size, to an absolute or relative error of 1e-6."
    ),
    cases=[
        *elementwise(uniform(-8, 8), dtypes=[np.float32]),
        Inputs([(7, 83)], uniform(-300, 300, N_("values far from zero")), [np.float32]),
        Inputs([(8, 83)], ANY_FLOAT32, FLOAT32),
    ],
    reference=compute_log_sigmoid,
    tolerance=Tolerance(relative=1e-6, absolute=1e-6),
    hints=[
        N_(
            "For positive x, the formula cannot overflow. For negative x, factor exp(-x) out of 1 "
            "+ exp(-x)."
        ),
        N_(
            "That gives x - ln(1 + exp(x)) for negative x, and 0 - ln(1 + exp(-x)) for the rest. "
            "V cannot branch on each element, so find one expression for both."
        ),
        N_("It is min(x, 0) - ln(1 + exp(-|x|)). Build the two terms in `a` and `b`, then `sub`."),
    ],
    explanation=N_(
        "The exponent -|x| is never positive, so the logarithm's argument stays between 1 and 2. "
        "Large negative inputs pass through `mins` without rounding. For large positive x, 1 + "
        "exp(-x) rounds to 1 and a very small result becomes 0, so the tolerance has an absolute "
        "part."
    ),
)


def draw_beta(rng: Generator, x: np.ndarray) -> tuple[float]:
    return (round(rng.uniform(1.2, 1.8), 2),)


SWISH = Exercise(
    name="swish",
    stub_checksum="b59c057a",
    specification=N_(
        "`f(x, beta)` returns x / (1 + exp(-beta * x)) for a float16 array of any shape and a "
        "Python float, to a relative error of 5e-4, on the full chip and on small test chips. "
        "Values are finite, and `beta` may be zero or negative. Budget: one read and one write, "
        "and on large tensors within 25% of the solution's estimated time."
    ),
    cases=[
        *elementwise(
            uniform(-10, 10),
            special=(0.0, 60_000, -60_000),
            large=[(999, 999)],
            dtypes=[np.float16],
            more=draw_beta,
        ),
        *(
            Inputs([(7, 83)], uniform(-10, 10), [np.float16], draw_beta, device=toy)
            for toy in ({"cores": 4, "ub_bytes": 1024}, {"cores": 3, "ub_bytes": 2560})
        ),
        *(
            Inputs([(7, 89)], ANY_FLOAT16, FLOAT16, pass_numbers(beta))
            for beta in (-0.5, 0.0, 100.0)
        ),
    ],
    reference=lambda x, beta: x * np.exp(compute_log_sigmoid(beta * x)),
    tolerance=Tolerance(relative=5e-4),
    budgets=[Traffic(reads=1, writes=1), Time(times_solution=1.25)],
    hints=[
        N_(
            "Write the kernel in execution order: the GM tensors, the queues and scratch buffers, "
            "this core's share, and a loop over its tiles. Make it return `x` unchanged before you "
            "add the arithmetic."
        ),
        N_(
            "For each tile: `copy_in`, `deque` and `alloc_tensor`; cast into float32 scratch; "
            "`muls` by `beta * -1.0`, `exp`, `adds` and `div`; cast back; then `free_tensor`, "
            "`enque` and `copy_out`. The division needs x itself, so keep two scratch tensors."
        ),
        N_(
            "The host starts with `chip = lab.current_device().chip`. Then `share = "
            "asc.ceildiv(x.size, chip.cores)`. An element of a tile takes 2 bytes in four queue "
            "buffers and 4 in two scratch buffers, so `tile` is `chip.safe_ub_bytes // 16`, "
            "rounded down to a multiple of 16."
        ),
    ],
    explanation=N_(
        "Every elementwise operator has this structure: a share for each core, buffers that fit in "
        "UB together, copies that include the tail, double buffering, and a single rounding. Only "
        "the four instructions between the casts are specific to Swish."
    ),
)
