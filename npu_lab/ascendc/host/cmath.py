"""The functions of <cmath>. Like C's, NumPy's give NaN or infinity where Python's would raise."""

import math
from collections.abc import Callable

import numpy as np

_SAME_NAME = (
    "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot fabs fmod "
    "fmax fmin floor ceil trunc rint copysign ldexp"
)
_INVERSES = "sin cos tan sinh cosh tanh tan2"  # C's asin is NumPy's arcsin.


def _round_half_away(x: float) -> float:
    """Round `x` as C does, with ties away from zero."""
    return np.trunc(x + math.copysign(0.49999999999999994, x))


def _add_error_result(function: Callable[..., float], error_result: float) -> Callable[..., float]:
    def call_function(*values: float) -> float:
        try:
            return function(*values)
        except (ValueError, OverflowError):
            return error_result

    return call_function


_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSES.split()},
    "pow": np.power,
    "scalbn": np.ldexp,
    "nearbyint": np.rint,
    "round": _round_half_away,
    "erf": math.erf,
    "erfc": math.erfc,
    "lgamma": _add_error_result(math.lgamma, math.inf),
    "tgamma": _add_error_result(math.gamma, math.inf),
    "remainder": _add_error_result(math.remainder, math.nan),
    "fma": lambda x, y, z: x * y + z,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    **dict.fromkeys(
        ("lround", "llround"), _add_error_result(lambda x: int(_round_half_away(x)), -(2**63))
    ),
    **dict.fromkeys(("lrint", "llrint"), _add_error_result(round, -(2**63))),
}


def _suppress_warnings(function: Callable[..., float]) -> Callable[..., float]:
    return np.errstate(all="ignore")(function)


# `expf` is the float form of `exp`, and `expl` the long double one. All work in double here.
IMPORTS = {
    name + suffix: _suppress_warnings(function)
    for name, function in _FUNCTIONS.items()
    for suffix in ("", "f", "l")
} | {
    "nextafter": _suppress_warnings(np.nextafter),
    "nextafterf": _suppress_warnings(
        lambda x, toward: np.nextafter(np.float32(x), np.float32(toward))
    ),
}
