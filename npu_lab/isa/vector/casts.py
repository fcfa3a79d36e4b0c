"""`cast`, the only instruction that changes a dtype, and the dtype pairs that the chip supports."""

from functools import cache, partial

import numpy as np

from npu_lab.isa.core import Core, Element
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.operands import Repeats
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import LanewiseOpcode, decode_lanewise
from npu_lab.machine.dtypes import (
    DataType,
    bfloat16,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.formats import convert_array
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

_STANDARD_MODES: tuple[str, ...] = ("RINT", "FLOOR", "CEIL", "ROUND", "TRUNC")
_EXACT_MODES: tuple[str, ...] = ("NONE",)
_LEGAL_MODES: dict[DataType, dict[DataType, tuple[str, ...]]] = {
    float32: {float16: _STANDARD_MODES + ("ODD", "NONE")}
    | dict.fromkeys((bfloat16, int16, int32, int64, float32), _STANDARD_MODES),
    float16: {float32: _EXACT_MODES, int16: _STANDARD_MODES, int32: _STANDARD_MODES}
    | dict.fromkeys((int8, uint8), _STANDARD_MODES + _EXACT_MODES),
    bfloat16: {float32: _EXACT_MODES, int32: _STANDARD_MODES},
    int32: {float32: _STANDARD_MODES + _EXACT_MODES, int16: _EXACT_MODES, int64: _EXACT_MODES},
    int16: {float16: _STANDARD_MODES + _EXACT_MODES, float32: _EXACT_MODES},
    int8: {float16: _EXACT_MODES},
    uint8: {float16: _EXACT_MODES},
    int64: {int32: _EXACT_MODES, float32: _STANDARD_MODES},
}
_LESSON = "04_exp_precision"

UNSUPPORTED_CAST = FindingTemplate(
    "dtype-mismatch",
    N_("there is no cast from {source} to {target}"),
    (),
    N_("The chip converts {source} only to: {allowed}."),
    N_(
        "go through {say.float16} or {say.float32} in two casts. For equal dtypes, use "
        "{api.data_copy}."
    ),
)
UNSUPPORTED_ROUND_MODE = FindingTemplate(
    "bad-parameter",
    N_("a cast from {source} to {target} cannot use {mode}"),
    (),
    N_("For this pair the chip has only {allowed}."),
    N_("pass {say.first_round_mode}."),
    _LESSON,
)
NO_DEQ_SCALE = FindingTemplate(
    "bad-parameter",
    N_("a cast from {say.int32} to {say.float16} needs a scale"),
    (),
    N_("This cast multiplies by whatever the scale register holds."),
    N_("call {say.unit_deq_scale} first."),
    _LESSON,
)


def cast(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    mode: RoundMode,
    form: int | Repeats,
) -> None:
    """Convert `src` to the dtype of `dst`. Casts to integers saturate."""
    if src.dtype is int32 and dst.dtype is float16:
        if core.deq_scale is None:
            core.raise_finding(NO_DEQ_SCALE, site)
        core.issue_instruction(site, _DEQUANTIZE, (dst, src), form, core.deq_scale)
    elif op := get_cast_opcode(src.dtype, dst.dtype, mode):
        core.issue_instruction(site, op, (dst, src), form)
    else:
        _reject_cast(core, site, src.dtype, dst.dtype, mode)


def cast_scalar(
    value: float | Element, source: DataType, target: DataType, mode: RoundMode
) -> np.ndarray:
    """Round `value` on the scalar unit. The result has one element for each core in `value`."""
    values = np.ravel(np.asarray(value, source.numpy))
    result = np.empty(len(values), target.numpy)
    if mode is RoundMode.CAST_ODD and (target.is_int() or target is source):
        mode = RoundMode.CAST_TRUNC  # assumed: only a narrower float has a last bit to set
    convert_array(values, result, mode.name.removeprefix("CAST_"))
    return result


_cast = partial(LanewiseOpcode, "cast", decode_lanewise, ("dst", "src"), cost_class="cast")


@cache
def get_cast_opcode(source: DataType, target: DataType, mode: RoundMode) -> LanewiseOpcode | None:
    """Return the opcode for this dtype pair and rounding `mode`, or None if the chip has none."""
    rounding = mode.name.removeprefix("CAST_")
    if rounding not in _LEGAL_MODES.get(source, {}).get(target, ()):
        return None
    return _cast(function=partial(convert_array, mode=rounding), mixed_dtypes=(target, source))


def _reject_cast(
    core: Core, site: SourceLocation, source: DataType, target: DataType, mode: RoundMode
) -> None:
    for dtype in (source, target):
        require_dtype(core, site, dtype, *_LEGAL_MODES)
    targets, pair = _LEGAL_MODES[source], {"source": source, "target": target}
    if target not in targets:
        core.raise_finding(UNSUPPORTED_CAST, site, allowed=list(targets), **pair)
    modes = [f"CAST_{legal}" for legal in targets[target]]
    core.raise_finding(
        UNSUPPORTED_ROUND_MODE,
        site,
        mode=mode.name,
        allowed=", ".join(modes),
        first=modes[0],
        **pair,
    )


def _dequantize_values(x: np.ndarray, scale: Element, out: np.ndarray) -> None:
    out[...] = np.multiply(x, scale, dtype=np.float64)


_DEQUANTIZE = _cast(function=_dequantize_values, mixed_dtypes=(float16, int32))
