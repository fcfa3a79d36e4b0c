"""The vector unit's arithmetic, where it differs from NumPy's.

NumPy sums float16 in float32, rounds only to nearest, and divides exactly. The chip sums pairwise
in the operand's own format, has six rounding modes, and only approximates `reciprocal` and `rsqrt`.
The functions with `out` write their result there, as ufuncs do.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def wrap_with_correct_rounding(function: np.ufunc) -> Callable[..., None]:
    """Wrap `function` to round correctly on any host: the vendor gives no error for exp or ln."""

    def compute_in_float64(x: np.ndarray, out: np.ndarray) -> None:
        function(x, out=out, dtype=np.float64)

    return compute_in_float64


def sum_pairwise(values: np.ndarray, width: int) -> np.ndarray:
    """Return the pairwise sum of each group of `width` values. `width` is a power of two."""
    return _reduce_pairwise(np.add, values, width)


def _reduce_pairwise(combine: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    values = values.reshape(-1)
    while width > 1:
        values = combine(values[0::2], values[1::2])
        width //= 2
    return values


def pad_with_zeros(values: np.ndarray, multiple: int) -> np.ndarray:
    """Return `values` with its last axis zero-padded to a multiple of `multiple`."""
    if not (padding_count := -values.shape[-1] % multiple):
        return values
    return np.concatenate(
        [values, np.zeros((*values.shape[:-1], padding_count), values.dtype)], axis=-1
    )


@dataclass(frozen=True)
class Extremum:
    """Maximum or minimum. The chip orders +0 above -0, whereas NumPy may return either."""

    ufunc: np.ufunc
    find_index: Callable[..., np.ndarray]
    identity: float
    preferred_zero: float

    def __call__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        result = self.ufunc(a, b)
        if np.count_nonzero(result) < result.size:
            self._fix_zero_signs(result, self._is_preferred_zero(a) | self._is_preferred_zero(b))
        out[...] = result

    def reduce_last_axis(self, values: np.ndarray) -> np.ndarray:
        """Return the extremum of `values` along the last axis."""
        if values.shape[-1] in (8, 16):  # one block: NumPy reduces a short axis slowly
            result = _reduce_pairwise(self.ufunc, values, values.shape[-1]).reshape(
                values.shape[:-1]
            )
        else:
            result = self.ufunc.reduce(values, axis=-1)
        if np.count_nonzero(result) < result.size:
            self._fix_zero_signs(result, np.asarray(self._is_preferred_zero(values).any(axis=-1)))
        return result

    def _is_preferred_zero(self, values: np.ndarray) -> np.ndarray:
        return (values == 0) & (np.signbit(values) == np.signbit(self.preferred_zero))

    def _fix_zero_signs(self, result: np.ndarray, has_preferred_zero: np.ndarray) -> None:
        result[(result == 0) & has_preferred_zero] = self.preferred_zero


MAXIMUM = Extremum(np.maximum, np.argmax, identity=-np.inf, preferred_zero=0.0)
MINIMUM = Extremum(np.minimum, np.argmin, identity=np.inf, preferred_zero=-0.0)


# Both estimates are Arm's 8-bit ones, which reproduce the sample outputs on the vendor's pages.
# That the 910B uses them is an inference. Their worst relative error is about 3e-3.


def approximate_reciprocal(x: np.ndarray, out: np.ndarray) -> None:
    wide = x.astype(np.float64)
    mantissa, exponent = np.frexp(np.abs(wide))
    centre = (np.floor(512 * mantissa) + 0.5) / 512
    estimate = np.copysign(np.ldexp(np.rint(256 / centre) / 256, -exponent), wide)
    out[...] = np.where(np.isfinite(wide) & (wide != 0), estimate, 1 / wide)


def approximate_rsqrt(x: np.ndarray, out: np.ndarray) -> None:
    wide = x.astype(np.float64)
    mantissa, exponent = np.frexp(wide)
    is_odd = exponent % 2
    mantissa, exponent = mantissa / (1 + is_odd), exponent + is_odd
    steps = np.where(mantissa < 0.5, 512, 256)
    centre = (np.floor(steps * mantissa) + 0.5) / steps
    estimate = np.ldexp(np.rint(256 / np.sqrt(centre)) / 256, -exponent // 2)
    out[...] = np.where(np.isfinite(wide) & (wide > 0), estimate, 1 / np.sqrt(wide))


def _round_half_away(x: np.ndarray) -> np.ndarray:
    return np.trunc(x + np.copysign(0.5, x))


_ROUND_TO_INTEGER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "NONE": np.rint,
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": _round_half_away,
}


def convert_array(x: np.ndarray, out: np.ndarray, mode: str) -> None:
    """Cast `x` to the format of `out`. The mode is a RoundMode's name without CAST_."""
    if out.dtype.kind in "iu":
        _convert_saturating(x, out, mode)
    elif out.dtype == x.dtype:
        # The chip treats -0 as +0 here.
        out[...] = _ROUND_TO_INTEGER[mode](x.astype(np.float64) + 0.0)
    elif mode in ("NONE", "RINT"):
        out[...] = x
    else:
        out[...] = _round_directed(x, out.dtype, mode)


def _convert_saturating(x: np.ndarray, out: np.ndarray, mode: str) -> None:
    if x.dtype.kind not in "iu":
        x = np.nan_to_num(_ROUND_TO_INTEGER[mode](x.astype(np.float64)), nan=0.0)
    limits = np.iinfo(out.dtype)
    wide = x.astype(np.float64)
    too_large, too_small = wide >= limits.max, wide <= limits.min
    out[...] = x.astype(out.dtype)
    out[too_large], out[too_small] = limits.max, limits.min


def _round_directed(x: np.ndarray, dtype: np.dtype, mode: str) -> np.ndarray:
    """Round `x` to the nearest `dtype` value, then to the adjacent one where `mode` requires."""
    nearest = x.astype(dtype)
    # Python compares an int64 with a float exactly; float64 could not hold it.
    exact = x.astype(object if x.dtype == np.int64 else np.float64)
    wide, infinity = nearest.astype(np.float64), np.array(np.inf, dtype)
    below = np.where(wide > exact, np.nextafter(nearest, -infinity), nearest)
    above = np.where(wide < exact, np.nextafter(nearest, infinity), nearest)
    if mode in ("FLOOR", "CEIL"):
        return below if mode == "FLOOR" else above
    if mode == "ROUND":
        is_tie = (below.astype(np.float64) + above.astype(np.float64)) / 2 == exact
        return np.where(is_tie, np.where(x < 0, below, above), nearest)
    truncated = np.where(x < 0, above, below)
    if mode == "ODD":
        truncated.view(np.uint16)[below < above] |= 1
    return truncated
