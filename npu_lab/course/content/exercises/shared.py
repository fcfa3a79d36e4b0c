"""Input values and references that the exercises of several lessons use."""

import numpy as np
from numpy.random import Generator

from npu_lab.cases import ArgumentFactory, Values, every_magnitude, exactly
from npu_lab.text.i18n import N_

EPS = 1e-5
FLOAT16, FLOAT32 = [np.float16], [np.float32]
# Over twice the chip's 40 cores, so that state left from one row reaches another on every core.
ROW_COUNT = 83
FLOAT32_LIMIT = 3e38  # just inside -3.4e38, from which a running maximum may start
ANY_FLOAT16 = every_magnitude(65_504)
ANY_FLOAT32 = every_magnitude(FLOAT32_LIMIT)
ZEROS = exactly([0.0], N_("all values zero"))


def standardise_rows(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + EPS)


def compute_log_softmax(x: np.ndarray) -> np.ndarray:
    shifted = x - x.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def scale_rows(*scales: float) -> Values:
    """Return 2-D values in which the largest magnitude of each row is one of `scales`."""

    def draw_values(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
        rows = rng.uniform(-1, 1, shape)
        return rows / np.abs(rows).max(axis=-1, keepdims=True) * _draw_levels(rng, scales, shape[0])

    return Values(N_("rows of very different magnitudes"), draw_values)


def offset_rows(*means: float) -> Values:
    """Return 2-D values in which each row has one of `means`, and a standard deviation of 1."""

    def draw_values(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
        return standardise_rows(rng.normal(0, 1, shape)) + _draw_levels(rng, means, shape[0])

    return Values(N_("rows whose mean is far larger than their standard deviation"), draw_values)


def pass_numbers(*numbers: float) -> ArgumentFactory:
    """Return a `more` that passes `numbers` as the arguments after x."""
    return lambda rng, x: numbers


def draw_signed_weights(rng: Generator, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return gamma and beta for the rows of `x`, from -2 to 2. One element of gamma is 0."""
    gamma, beta = rng.uniform(-2, 2, (2, x.shape[-1])).astype(x.dtype)
    gamma[rng.integers(len(gamma))] = 0
    return gamma.copy(), beta.copy()


def _draw_levels(rng: Generator, levels: tuple[float, ...], row_count: int) -> np.ndarray:
    """Return a column of `row_count` of `levels`: each once, and then at random."""
    return np.append(levels, rng.choice(levels, row_count))[:row_count, None]


# The range that the float32 LayerNorm exercises state.
LAYER_NORM_EXTREMES = (scale_rows(1e6, 0, 1e-2, 1), offset_rows(50, -50, 0))
# The range that the exercises state which divide a row by its norm, with no eps.
NORM_EXTREMES = scale_rows(1e15, 1e-15, 1)
