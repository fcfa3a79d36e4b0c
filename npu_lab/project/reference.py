"""A project's reference function and its tolerances.

`npu-lab build` copies this file and `machine/tolerance.py` for a board, so it imports nothing else
from this package.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from npu_lab.machine.tolerance import Tolerance, get_float_limits, is_integer_dtype

# The defaults allow for a kernel that computes in the output's own dtype, as exam answers do.
DEFAULT_TOLERANCES = {
    "float16": Tolerance(4e-3, 1e-3),
    "bfloat16": Tolerance(1.6e-2, 8e-3),
    "float32": Tolerance(1e-4, 1e-5),
}
FLOAT32_UNDERFLOW = 1e-38  # A result below this may be flushed to zero.


@dataclass(frozen=True)
class Reference:
    function: Callable[..., object]
    settings: Mapping[str, object]  # the names in reference.py
    hooks: Mapping[str, object]  # the names in cases.py
    default_attributes: Mapping[str, object]

    @np.errstate(all="ignore")
    def evaluate(
        self, inputs: Sequence[np.ndarray], attributes: Mapping[str, object], widen: bool = True
    ) -> list[np.ndarray]:
        """Return the outputs for `inputs`. Unless `widen`, float inputs keep their precision."""
        if callable(hook := self.hooks.get("exact_outputs")):
            return [np.asarray(output) for output in hook([x.copy() for x in inputs], attributes)]
        parameters = list(inspect.signature(self.function).parameters.values())[len(inputs) :]
        keywords = {**self.default_attributes, **attributes}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            names = [p.name for p in parameters if p.default is p.empty or p.name in attributes]
            keywords = {name: keywords[name] for name in names if name in keywords}
        kept_kinds = "b" if widen else "bf"
        args = [x.astype(x.dtype if x.dtype.kind in kept_kinds else np.float64) for x in inputs]
        result = self.function(*args, **keywords)
        return [
            np.asarray(array)
            for array in (result if isinstance(result, tuple | list) else [result])
        ]

    def get_tolerance(
        self, name: str, dtype: np.dtype, values: np.ndarray, inputs: Sequence[np.ndarray]
    ) -> Tolerance:
        """Return the tolerance of the output `name`, for which `evaluate(inputs)` gave `values`."""
        override = self.get_override(name)
        key = dtype.name if dtype.name in DEFAULT_TOLERANCES else "float32"
        default = DEFAULT_TOLERANCES[key]
        relative = self._get_setting("RELATIVE", key, default.relative)
        if is_integer_dtype(dtype):
            steps = override.get("absolute", int(_is_rounded(dtype, values, inputs)))
            # The reference need not round, so the nearest integer is up to a half from it.
            return Tolerance(override.get("relative", relative if steps else 0.0), steps + 0.5)
        # Scale the tolerance so that zeros fail if all outputs are small. A few may be by chance.
        is_finite = np.isfinite(values)
        largest = max(
            values.max(initial=0, where=is_finite), -values.min(initial=0, where=is_finite)
        )
        scale = min(1.0, float(largest)) if values.size >= 16 else 1.0
        absolute = self._get_setting("ABSOLUTE", key, default.absolute * scale)
        absolute = override.get("absolute", absolute) + FLOAT32_UNDERFLOW
        rounding_error = get_float_limits(dtype)[1] / 2  # The rounded reference always passes.
        return Tolerance(max(override.get("relative", relative), rounding_error), absolute)

    def get_override(self, name: str) -> Mapping[str, float]:
        """Return the entry of TOLERANCES for the output `name`, which may be empty."""
        tolerances = self.settings.get("TOLERANCES", {})
        return tolerances.get(name, {}) if isinstance(tolerances, Mapping) else {}

    def _get_setting(self, name: str, dtype_name: str, default: float) -> float:
        """RELATIVE and ABSOLUTE are each a number, or a dict by dtype."""
        value = self.settings.get(name, default)
        return float(value.get(dtype_name, default) if isinstance(value, Mapping) else value)  # type: ignore[arg-type]


def saturate_values(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `values` in float64. For an integer `dtype` they are clipped, as a cast clips them."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, limits.max))
    return (values.astype(bool) if dtype.kind == "b" else values).astype(np.float64, copy=False)


def _is_rounded(dtype: np.dtype, values: np.ndarray, inputs: Sequence[np.ndarray]) -> bool:
    """Return whether an integer output was rounded from floats, and may fall either way of a half.

    Integer arithmetic, an index and a truth value must be exact.
    """
    is_index = is_integer_dtype(values.dtype) and dtype.itemsize >= 4
    is_sign = np.isin(values, (-1, 0, 1)).all()
    has_floats = not all(is_integer_dtype(array.dtype) for array in inputs)
    return has_floats and not is_index and not is_sign
