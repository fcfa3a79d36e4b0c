"""The host side of LayerNorm."""

import math
from numbers import Real

import numpy as np

from npu_lab.machine.device import current_device
from npu_lab.ops.host import arguments
from npu_lab.ops.host.tiling import Planner, choose_core_count
from npu_lab.ops.kernels.layer_norm import Options, layer_norm_resident, layer_norm_streamed
from npu_lab.ops.kernels.tiling import Tiling

METHODS = ("auto", "two_pass", "single_pass", "welford")
FLOAT32 = np.finfo(np.float32)
EXACT_TERMS = 2**13  # float32 has 13 more bits than float16, so this many equal values sum exactly
# Deviations from 2**-40 to 2**48 have normal float32 squares, and 2**31 of those have a finite sum.
MIN_SPREAD, MAX_SPREAD = 2.0**-40, 2.0**48
NEGLIGIBLE_EPS = 1e9  # relative to the variance of a row whose spread is near MAX_SPREAD


def compute_reference(
    x: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    eps: float = 1e-5,
    method: str = "auto",
    gelu: bool = False,
    tile: int | None = None,
    cores: int | None = None,
    buffers: int = 2,
) -> np.ndarray:
    values, gamma, beta = (np.atleast_1d(array).astype(np.float64) for array in (x, gamma, beta))
    if values.size == 0:
        return values
    with np.errstate(all="ignore"):
        centred = values - values.mean(-1, keepdims=True)
        y = centred / np.sqrt(np.mean(centred**2, -1, keepdims=True) + eps) * gamma + beta
        if gelu:
            y = y / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
    return y.reshape(np.shape(x))


@arguments.attach_reference(compute_reference)
def layer_norm(
    x: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    eps: float = 1e-5,
    method: str = "auto",
    gelu: bool = False,
    tile: int | None = None,
    cores: int | None = None,
    buffers: int = 2,
) -> np.ndarray:
    """LayerNorm along the last axis, computed in float32 and returned in the dtype of `x`.

    method: a row that fits the tile is read once. "two_pass" reads a longer one three times;
        "single_pass" (sums of x and x squared, which cancel when the mean is large) and "welford"
        (merged statistics of tiles) read it twice. "auto" is "welford".
    gelu: apply the tanh form of GELU before the result leaves UB.
    tile: the elements that a core takes at a time; a long tile holds several rows. None chooses.
    cores: the blocks to launch. None chooses.
    buffers: of each queue; 2 is double buffering.
    """
    x = arguments.require_tensor("x", x)
    length = x.shape[-1] if x.ndim else 1
    gamma, beta = require_parameter("gamma", gamma, length), require_parameter("beta", beta, length)
    require_options(eps, gelu)
    arguments.require_method(method, METHODS)
    tile, cores, buffers = arguments.require_launch_options(tile, cores, buffers)
    y = np.empty_like(x)
    if x.size == 0:
        return y
    x, rows = rescale_rows(x, eps), x.size // length
    batch = max(1, min(16, current_device().chip.safe_ub_bytes // 4096))
    parameter_size = max(gamma.itemsize, beta.itemsize)
    base = Tiling(length, 1, x.itemsize, buffers, parameter_size=parameter_size, batch=batch)
    planner = Planner(base, rows, tile, cores or choose_core_count(x.size / 4))
    tiling = planner.plan_unsplit()
    kernel = layer_norm_resident if tiling.is_resident else layer_norm_streamed
    method = "welford" if method == "auto" else method
    terms = tiling.width if method == "welford" else length
    options = Options(method, bool(gelu), x.dtype != np.float16 or terms > EXACT_TERMS)
    cores = cores or min(planner.cores, tiling.count_groups(rows))
    kernel[cores](x, gamma, beta, y, rows, clamp_eps(eps), tiling, options)
    return y


@np.errstate(invalid="ignore")  # a row may hold NaN or infinities
def rescale_rows(x: np.ndarray, eps: float) -> np.ndarray:
    """Return `x`, with each row whose squares would overflow float32 scaled by a power of two.

    That is exact, and changes LayerNorm's result only through `eps`. So if `eps` is 0, a row whose
    squares would underflow is scaled too. Any other input is returned as it is.
    """
    if x.dtype == np.float16 or (eps and float(x.max()) - float(x.min()) <= MAX_SPREAD):
        return x
    rows = np.atleast_1d(x)
    spread = rows.max(-1, keepdims=True).astype(np.float64) - rows.min(-1, keepdims=True)
    is_too_small = (eps == 0) & (spread > 0) & (spread < MIN_SPREAD)
    is_outside = np.isfinite(spread) & ((spread > MAX_SPREAD) | is_too_small)
    if not is_outside.any():
        return x
    if eps > NEGLIGIBLE_EPS:
        raise ValueError(
            f"eps must be at most {NEGLIGIBLE_EPS:g} if the values in a row of x differ by more "
            f"than {MAX_SPREAD:.2g}, not {eps!r}"
        )
    exponents = np.where(is_outside, np.frexp(MAX_SPREAD / 2)[1] - np.frexp(spread)[1], 0)
    return np.ldexp(rows.astype(np.float32), exponents).astype(x.dtype)


def clamp_eps(eps: float) -> float:
    """Clamp a positive `eps` to float32's range, so that a constant row never gives 0 / 0."""
    return float(np.clip(float(eps), FLOAT32.smallest_subnormal, FLOAT32.max)) if eps else 0.0


def require_parameter(name: str, value: np.ndarray, length: int) -> np.ndarray:
    array = arguments.require_tensor(name, value)
    if np.atleast_1d(array).shape != (length,):
        raise ValueError(
            f"{name} must have the length of x's last axis, shape ({length},), not {array.shape}"
        )
    return array


def require_options(eps: float, gelu: bool) -> None:
    if isinstance(eps, bool) or not isinstance(eps, Real):
        raise TypeError(f"eps must be a number, zero or more, not {eps!r}")
    if not 0 <= eps < math.inf:
        raise ValueError(f"eps must be finite and zero or more, not {eps!r}")
    if gelu not in (True, False):
        raise TypeError(f"gelu must be True or False, not {gelu!r}")
