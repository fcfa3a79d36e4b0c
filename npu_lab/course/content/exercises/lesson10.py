"""The exercises of 10_layernorm_fusion."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab import ops
from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    CONSTANT,
    SPIKED,
    ArgumentFactory,
    Inputs,
    every_magnitude,
    gamma_and_beta,
    normal,
    tiny,
)
from npu_lab.course.content.exercises.shared import (
    EPS,
    FLOAT32,
    LAYER_NORM_EXTREMES,
    ROW_COUNT,
    draw_signed_weights,
    offset_rows,
    scale_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def draw_residual_and_weights(rng: Generator, x: np.ndarray) -> tuple[np.ndarray, ...]:
    return rng.normal(1, 2, x.shape).astype(x.dtype), *gamma_and_beta(rng, x)


def draw_permuted_residual(rng: Generator, x: np.ndarray) -> tuple[np.ndarray, ...]:
    return rng.permuted(x, axis=-1), *draw_signed_weights(rng, x)


def draw_negated_residual(rng: Generator, x: np.ndarray) -> tuple[np.ndarray, ...]:
    return -x, *draw_signed_weights(rng, x)


ADD_LAYERNORM = Exercise(
    name="add-layernorm",
    stub_checksum="a0d9d43c",
    specification=N_(
        "`f(x, residual, gamma, beta)` returns the LayerNorm of x + residual, with eps 1e-5. Both "
        "are 2-D float32 arrays, with rows of up to 4,096 values. Values lie within ±1e6, and "
        "gamma and beta within ±2. The mean of a row to be normalised is at most 50 times its "
        "standard deviation. Budget: two reads and one write."
    ),
    cases=[
        Inputs(
            [(1, 1), (3, 64), (7, 83), (2, range(2049, 4096, 2))],
            dtypes=FLOAT32,
            more=draw_residual_and_weights,
        ),
        Inputs([(8, 83)], tiny(EPS**0.5), FLOAT32, draw_permuted_residual),
        # The sum has twice the mean of x, and √2 times its standard deviation.
        *(
            Inputs([(ROW_COUNT, 37)], values, FLOAT32, draw_permuted_residual)
            for values in (scale_rows(1e6, 0, 1), offset_rows(30, -30, 0))
        ),
        Inputs([(8, 83)], every_magnitude(1e6), FLOAT32, draw_negated_residual),
        Inputs([(48, 4096)], dtypes=FLOAT32, more=draw_residual_and_weights, budgeted=True),
    ],
    reference=lambda x, residual, gamma, beta: ops.layer_norm.reference(x + residual, gamma, beta),
    tolerance=Tolerance(absolute=1e-4),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_(
            "Load the same row of both tensors. Where can you store their sum without a new buffer?"
        ),
        N_(
            "Load the residual's row as `residual_local`. `asc.add(x_local, x_local, "
            "residual_local, cols)`, then `normalise` as before."
        ),
        N_("Free each input to its own queue, after the last instruction that uses it."),
    ],
    explanation=N_(
        "The sum exists only in UB, so one instruction replaces a launch, a write and a read. If "
        "a later layer needs the sum too, the kernel stores it as well, and still saves the read."
    ),
)


create_batch_inputs = partial(Inputs, dtypes=FLOAT32, more=gamma_and_beta)

CHOOSE_HEIGHT = Exercise(
    name="choose-height",
    stub_checksum="1b4efd98",
    specification=N_(
        "`f(x, gamma, beta)` returns GELU of the LayerNorm of a 2-D float32 array, on whatever "
        "chip `lab.current_device()` describes. One row always fits. Values lie within ±1e6, and "
        "gamma and beta within ±2. The mean of a row to be normalised is at most 50 times its "
        "standard deviation. Budget: 1.1 times the solution's estimated time."
    ),
    cases=[
        create_batch_inputs([(1, 1), (7, 83), (3, 7000)]),
        create_batch_inputs([(8, 83)], tiny(EPS**0.5)),
        *(
            create_batch_inputs([(19, 83)], values, more=draw_signed_weights)
            for values in LAYER_NORM_EXTREMES
        ),
        create_batch_inputs(
            [(range(41, 60), 83), (9, 601)], device={"cores": 2, "ub_bytes": 16_384}
        ),
        # Three of these rows miss fitting by less than stat, gamma or their own padding.
        create_batch_inputs([(9, 273)], device={"cores": 2, "ub_bytes": 16_384}),
        create_batch_inputs([(24, 768)], budgeted=True),
        create_batch_inputs([(96, 21)], device={"cores": 4}, budgeted=True),
    ],
    reference=lambda x, gamma, beta: ops.layer_norm.reference(x, gamma, beta, gelu=True),
    tolerance=Tolerance(absolute=1e-4),
    budgets=[Time(times_solution=1.1)],
    hints=[
        N_(
            "The height has two limits: the tile must fit in UB, and every core must receive some "
            "rows."
        ),
        N_(
            "Start with `rows, cols = x.shape`. A core's share is `asc.ceildiv(rows, "
            "lab.current_device().chip.cores)` rows."
        ),
        N_(
            "In UB, a row occupies `pitch = asc.ceildiv(cols, 8) * 8` values, which can be more "
            "than `cols`. Use the smaller of the core's share and `tallest(pitch)`."
        ),
    ],
    explanation=N_(
        "With few rows, each core processes its whole share as one tile. With many rows, the size "
        "of UB limits the height. A better tiling would also give every core the same number of "
        "tiles."
    ),
)


def draw_weights_and_eps(rng: Generator, x: np.ndarray) -> tuple[object, ...]:
    return *gamma_and_beta(rng, x), round(rng.uniform(1e-3, 4e-3), 4)


def pass_signed_weights(eps: float) -> ArgumentFactory:
    return lambda rng, x: (*draw_signed_weights(rng, x), eps)


create_float16_inputs = partial(Inputs, dtypes=[np.float16], more=draw_weights_and_eps)

LAYERNORM_FROM_SCRATCH = Exercise(
    name="layernorm-from-scratch",
    stub_checksum="d746af0c",
    specification=N_(
        "`f(x, gamma, beta, eps)` returns the LayerNorm of a 2-D float16 array, to an absolute or "
        "relative error of 1e-3. Gamma and beta are float16 too, and eps is a Python float. Rows "
        "have up to 4,096 values, and may have outliers or a large mean. Values are finite, and a "
        "row's mean is at most 500 times its standard deviation. Gamma and beta lie within ±2, and "
        "eps between 1e-6 and 0.01. Budget: one read and one write, and 1.5 times the solution's "
        "estimated time."
    ),
    cases=[
        create_float16_inputs([(1, 1), (2, 3), (7, 83), (2, range(2049, 4096, 2))]),
        create_float16_inputs(
            [(range(ROW_COUNT, 100), 21)],
            scale_rows(65_504, 0, 1e-3, 1),
            more=pass_signed_weights(1e-6),
        ),
        create_float16_inputs([(8, 83)], tiny(0.1), more=pass_signed_weights(0.01)),
        create_float16_inputs([(8, 83)], tiny(0.05)),
        create_float16_inputs([(8, 83)], CONSTANT),
        create_float16_inputs([(5, 768)], SPIKED),
        create_float16_inputs(
            [(5, 768)], normal(1000, 2, N_("a mean far larger than the standard deviation"))
        ),
        create_float16_inputs([(48, 4096)], device={"cores": 4}, budgeted=True),
    ],
    reference=lambda x, gamma, beta, eps: ops.layer_norm.reference(x, gamma, beta, eps=eps),
    tolerance=Tolerance(relative=1e-3, absolute=1e-3),
    budgets=[Traffic(reads=1, writes=1), Time(times_solution=1.5)],
    hints=[
        N_(
            "A row fits in UB, so assign whole rows to the cores and load each row once. Lesson 09 "
            "showed two problems, overflow and cancellation. Which does float32 fix, and which "
            "needs the two-pass formula?"
        ),
        N_(
            "The queues hold float16. Keep four float32 scratch tensors: the row, its squares, "
            "gamma and beta. Load gamma and beta, and cast them to float32, before the loop."
        ),
        N_(
            "For each row: cast it to float32, subtract `sum_of(...) / cols`, write the squares to "
            "the second scratch tensor, and sum them. `scale_for` has a fixed eps, so compute the "
            "square root yourself, with `duplicate` and `sqrt`. Then scale, apply gamma and beta, "
            "and cast with `CAST_RINT`."
        ),
    ],
    explanation=N_(
        "A second pass over a row that is resident in UB adds no traffic. So the variance is "
        "computed from the differences to the mean, and there is no cancellation. In float32, the "
        "square of an outlier is finite. Each core loads gamma and beta once, through the input "
        "queue."
    ),
)
