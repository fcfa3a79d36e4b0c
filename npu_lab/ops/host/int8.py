"""The host side of the operators with int8 results."""

import math
from numbers import Real

import numpy as np

from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.device import current_device
from npu_lab.ops.host import arguments, layer_norm
from npu_lab.ops.host.layer_norm import EXACT_TERMS, FLOAT32
from npu_lab.ops.host.tiling import (
    Planner,
    choose_chunk_size,
    choose_core_count,
    create_capacity_error,
)
from npu_lab.ops.kernels import int8 as kernels
from npu_lab.ops.kernels.layer_norm import Options
from npu_lab.ops.kernels.layout import BLOCK
from npu_lab.ops.kernels.tiling import Tiling, ceil_div, round_up

EXP_UB_BYTES = 10  # for each element: two int8 in each queue, a float16 and a float32


def compute_exp_reference(q: np.ndarray, scale: float, out_scale: float) -> np.ndarray:
    """Return the float64 result, saturated but not rounded."""
    with np.errstate(all="ignore"):
        powers = np.exp(np.asarray(q).astype(np.float64) * float(scale))
        return np.asarray(np.minimum(powers / float(out_scale), 127.0))


@arguments.attach_reference(compute_exp_reference)
def exp_int8(q: np.ndarray, scale: float, out_scale: float) -> np.ndarray:
    """exp(q * scale) / out_scale, rounded to int8 and saturated at 127.

    scale, out_scale: the quantisation step of `q`, and that of the result.
    """
    q = np.asarray(q, order="C")
    if q.dtype != np.int8:
        raise TypeError(f"q must be an array of int8, not {q.dtype}; for floats, use ops.exp")
    if q.size > arguments.MAX_ELEMENTS:
        raise ValueError(f"q may have up to {arguments.MAX_ELEMENTS:,} elements, not {q.size:,}")
    scale, out_scale = require_scale("scale", scale), require_scale("out_scale", out_scale)
    y = np.empty_like(q)
    if q.size:
        line_bytes = current_device().chip.l2.line_bytes
        cores = min(choose_core_count(q.size / 8), ceil_div(q.size, line_bytes))
        max_tile = current_device().chip.safe_ub_bytes // (EXP_UB_BYTES * BLOCK_BYTES) * BLOCK_BYTES
        if max_tile == 0:
            raise create_capacity_error(EXP_UB_BYTES * BLOCK_BYTES)
        elements_per_core = round_up(ceil_div(q.size, cores), line_bytes)
        tile = choose_chunk_size(elements_per_core, max_tile, line_bytes)
        shift = -math.log(out_scale)
        kernels.exp_int8_kernel[cores](q, y, q.size, line_bytes, tile, scale, shift)
    return y


def require_scale(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a positive number, not {value!r}")
    if not float(FLOAT32.smallest_subnormal) <= float(value) <= float(FLOAT32.max):
        raise ValueError(f"{name} must be positive, and finite as a float32, not {value!r}")
    return float(value)


def compute_layer_norm_reference(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unrounded codes and the scales, in float64."""
    y = np.atleast_1d(layer_norm.compute_reference(x, gamma, beta, eps))
    scale = np.abs(y).max(-1, keepdims=True, initial=0.0) / 127
    with np.errstate(all="ignore"):
        return (y / np.where(scale == 0, 1, scale)).reshape(np.shape(x)), scale[..., 0]


@arguments.attach_reference(compute_layer_norm_reference)
def layer_norm_int8(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5
) -> tuple[np.ndarray, np.ndarray]:
    """LayerNorm along the last axis, as int8 codes and a float32 scale for each row.

    The scale is the row's largest magnitude over 127, so `q * scale[..., None]` is the result.
    """
    x = arguments.require_tensor("x", x)
    length = x.shape[-1] if x.ndim else 1
    gamma = layer_norm.require_parameter("gamma", gamma, length)
    beta = layer_norm.require_parameter("beta", beta, length)
    layer_norm.require_options(eps, gelu=False)
    if x.size == 0:
        return np.zeros(x.shape, np.int8), np.zeros(x.shape[:-1], np.float32)
    q, scales = np.empty(x.shape, np.int8), np.empty(x.shape[:-1], np.float32)
    rows, parameter_size = x.size // length, max(gamma.itemsize, beta.itemsize)
    base = Tiling(length, 1, x.itemsize, 2, parameter_size=parameter_size)
    planner = Planner(base, rows, None, choose_core_count(x.size / 3))
    tiling = planner.plan_unsplit()
    if length < BLOCK and tiling.lines > 1:
        # The cast to int8 pads a row to 32 float16 values: twice the size of such a short row.
        tiling = tiling._replace(lines=tiling.lines // 2, reserve=tiling.lines * BLOCK)
    if tiling.is_resident:
        kernel = kernels.layer_norm_int8_resident
        options = Options("welford", False, x.dtype != np.float16 or length > EXACT_TERMS)
    else:
        kernel, options = kernels.layer_norm_int8_streamed, Options("welford", False, True)
    x, eps = layer_norm.rescale_rows(x, eps), layer_norm.clamp_eps(eps)
    cores = min(planner.cores, tiling.count_groups(rows))
    kernel[cores](x, gamma, beta, q, scales, rows, eps, tiling, options)
    return q, scales
