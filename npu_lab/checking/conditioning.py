"""Where an edge case asks more than a correct float32 kernel can give.

Generated edge cases know nothing of the operator. On them a formula may be undefined (inf - inf),
may overflow in float64 (`exp(1000)` in a naive Softmax), or may be ill-conditioned (`x - mean` near
30,000). The reference itself shows where: it is evaluated again on perturbed inputs, and in
float32. The differences become a margin on the tolerance. Ordinary inputs get no margin.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from npu_lab.cases import is_float_array
from npu_lab.checking.comparison import ExpectedOutput

Reference = Callable[[list[object]], Sequence[np.ndarray]]  # maps arguments to outputs

PERTURBATION = 2**-19  # relative: 16 float32 ulps, for the rounding errors of a reduction
RANDOM_PERTURBATION_COUNT = 4
FLOAT32_MAXIMUM = float(np.finfo(np.float32).max)
# An intermediate may exceed the result by a small factor, as exp(x) exceeds sinh(x).
OVERFLOW_HEADROOM = 16
# Above this input magnitude a power or a sum may overflow float32, the widest type on the chip.
OVERFLOW_MAGNITUDE = 1e9


@np.errstate(all="ignore")
def add_margins(
    outputs: Sequence[ExpectedOutput], args: Sequence[object], reference: Reference
) -> list[ExpectedOutput]:
    """Return `outputs`, which `reference` gave for `args`, with the margins of an edge case.

    `reference` must evaluate float arrays in the precision in which it receives them.
    """
    floats = [arg.astype(np.float64) for arg in args if is_float_array(arg)]
    may_overflow = any((np.abs(x[np.isfinite(x)]) > OVERFLOW_MAGNITUDE).any() for x in floats)
    margins = [np.where(_find_undefined(output, floats), np.inf, 0.0) for output in outputs]
    for variant in _vary_arguments(args):
        for index, (output, result) in enumerate(zip(outputs, reference(variant))):
            if result.shape == output.values.shape:
                change = np.abs(result.astype(np.float64) - output.values)
                fallback = np.inf if may_overflow else 0.0
                change = np.where(np.isfinite(change), 2 * change, fallback)
                margins[index] = np.maximum(margins[index], change)
    # Whether a product of several huge inputs overflows depends on the order of its factors.
    allows_overflow = may_overflow and len(floats) > 1
    return [
        replace(output, margin=margin, allows_overflow=allows_overflow)
        for output, margin in zip(outputs, margins)
    ]


def _vary_arguments(args: Sequence[object]) -> Iterator[list[object]]:
    """Yield `args` with the float arrays in float32, then perturbed upwards, then at random."""
    rng = np.random.default_rng(0)
    yield [arg.astype(np.float32) if is_float_array(arg) else arg for arg in args]

    def perturb(array: np.ndarray, is_random: bool) -> np.ndarray:
        values = array.astype(np.float64)
        signs = rng.choice([-1, 1], array.shape) if is_random else np.sign(values)
        return np.asarray(values * (1 + PERTURBATION * signs))

    for is_random in [False] + [True] * RANDOM_PERTURBATION_COUNT:
        yield [perturb(arg, is_random) if is_float_array(arg) else arg for arg in args]


def _find_undefined(output: ExpectedOutput, floats: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mask of the elements that have no single right value, given the float inputs."""
    values = output.values
    if output.dtype.kind in "iu":
        limits = np.iinfo(output.dtype)
        # A cast from float saturates. Integer arithmetic may wrap instead.
        overflows = (values < limits.min) | (values > limits.max)
        return np.asarray(~np.isfinite(values) | (overflows & (not floats)))
    if any(np.isnan(x).any() for x in floats):
        return np.zeros(values.shape, bool)  # NaN must propagate.
    if any(np.isinf(x).any() for x in floats):
        # Equivalent formulas differ on inf - inf, and a reduction spreads that along the row.
        is_nan = np.isnan(values)
        return np.broadcast_to(
            is_nan.any(-1, keepdims=True) if is_nan.ndim else is_nan, is_nan.shape
        )
    magnitude = np.abs(values) / FLOAT32_MAXIMUM
    is_near_overflow = (magnitude > 1 / OVERFLOW_HEADROOM) & (magnitude <= 1)
    return np.asarray(~np.isfinite(values) | is_near_overflow)
