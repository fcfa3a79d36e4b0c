"""The error of an output against its float64 reference, and the limit on that error.

The chip rounds after every instruction, so an output is never compared for equality. Plots,
exercises, projects and grades all use this rule. `npu-lab build` copies this file for a board, so
it imports only NumPy.
"""

from dataclasses import dataclass

import numpy as np


def is_integer_dtype(dtype: np.dtype) -> bool:
    return dtype.kind in "iub"


def get_float_limits(dtype: np.dtype) -> tuple[float, float, float]:
    """Return the smallest subnormal, epsilon and maximum of `dtype`. `np.finfo` lacks bfloat16."""
    starts, directions = np.array([[0, 1, np.inf], [1, 2, 0]]).astype(dtype)
    subnormal, above_one, maximum = np.nextafter(starts, directions).astype(np.float64).tolist()
    return subnormal, above_one - 1, maximum


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the nearest values that `dtype` can hold. Integers saturate, and NaN becomes 0."""
    with np.errstate(all="ignore"):
        if dtype.kind not in "iu":
            return values.astype(dtype)
        limits = np.iinfo(dtype)
        clipped = np.clip(np.rint(np.nan_to_num(values.astype(np.float64))), limits.min, limits.max)
        # float64 rounds the maximum of int64 up, so a plain cast of it would wrap.
        return np.where(clipped == limits.max, limits.max, clipped.astype(dtype)).astype(dtype)


def require_same_shape(output: np.ndarray, exact: np.ndarray) -> None:
    is_flattened = output.size == exact.size and 1 in (output.ndim, exact.ndim)
    if output.shape != exact.shape and not is_flattened:
        raise ValueError(f"the output has shape {output.shape}, the reference {exact.shape}")


def compute_errors(output: np.ndarray, exact: np.ndarray, unit: str) -> np.ndarray:
    """Return the flattened errors of `output` in `unit`: "ulp", "relative" or "absolute".

    An error is not finite where `output` or `exact` is not. Below the smallest normal number a
    format's spacing is constant, and so is the denominator.
    """
    require_same_shape(output, exact)
    exact = exact.ravel()
    with np.errstate(all="ignore"):
        difference = np.abs(output.astype(np.float64).ravel() - exact)
        if unit == "absolute":
            return difference
        if is_integer_dtype(output.dtype):
            return difference if unit == "ulp" else difference / np.maximum(np.abs(exact), 1)
        subnormal, epsilon, _maximum = get_float_limits(output.dtype)
        size = np.maximum(np.abs(exact), subnormal / epsilon)
        if unit == "ulp":
            size = np.ldexp(epsilon, np.frexp(size)[1] - 1)
        return difference / size


@dataclass(frozen=True)
class Tolerance:
    """The allowed error of an element: `relative` times its expected magnitude, plus `absolute`."""

    relative: float = 0.0
    absolute: float = 0.0

    @np.errstate(all="ignore")
    def compute_error_ratios(
        self, actual: np.ndarray, expected: np.ndarray, margin: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return each element's error divided by its allowed error. A ratio above 1 fails.

        `expected` is float64. `margin` adds to the allowed error, and an element whose margin is
        infinite always passes. The result contains no NaN.
        """
        values = actual.astype(np.float64)
        allowed = self.relative * np.abs(expected) + self.absolute + margin
        is_exact = (values == expected) | (np.isnan(values) & np.isnan(expected))
        if not is_integer_dtype(actual.dtype):
            subnormal, _epsilon, maximum = get_float_limits(actual.dtype)
            # Among subnormals the format itself cannot reach a relative error.
            allowed = allowed + (subnormal if self.relative else 0.0)
            may_overflow = np.abs(expected) + allowed > maximum
            is_exact |= may_overflow & (values == np.copysign(np.inf, expected))
        ratios = np.abs(values - expected) / allowed
        ratios = np.where(np.isnan(ratios), np.inf, ratios)
        return np.where(is_exact | np.isinf(margin), 0.0, ratios)
