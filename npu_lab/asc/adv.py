"""`asc.adv`: the routines of the vendor's library that pyasc wraps.

Each is a composition of ordinary instructions, in `npu_lab.library`. Their rounding, timing and
scratch sizes are the emulator's, not the vendor's. With no `temp_buffer`, a routine uses the free
UB above the last buffer.
"""

import math

from npu_lab.asc.arguments import Int, Number, require_int, to_element
from npu_lab.asc.bindings.dispatch import (
    Instruction,
    label_operands,
    require_bool,
    set_function_name,
)
from npu_lab.asc.bindings.params import Params, read_integer_fields
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.source import get_call_site
from npu_lab.asc.struct import Field, Struct
from npu_lab.asc.tensor import LocalTensor
from npu_lab.asc.unsupported import reject_unsupported_form
from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.vector import sort_composite
from npu_lab.library import activations, norms, quantize
from npu_lab.library import softmax as softmax_library
from npu_lab.library.softmax import MatrixShape
from npu_lab.machine.dtypes import FLOATS, float32, int32
from npu_lab.machine.source_location import SourceLocation


def concat(dst: LocalTensor, src: LocalTensor, tmp: LocalTensor, repeat_time: Int) -> None:
    """Prepare scores for `asc.sort`. On this chip, `dst` only becomes an alias of `src`."""
    site = get_call_site("concat")
    label_operands(site, dst=dst, src=src, tmp=tmp)
    require_int("concat", "repeat_time", repeat_time)
    require_dtype(get_current_core(), site, src.dtype, *FLOATS)
    require_dtype(get_current_core(), site, dst.dtype, src.dtype)
    dst.rebind_view(src)


def extract(
    dst_value: LocalTensor, dst_index: LocalTensor, src: LocalTensor, repeat_time: Int
) -> None:
    """Split sorted records, 32 a repeat, into scores and uint32 indices. Ascend C: Extract."""
    site = get_call_site("extract")
    values, indices, records = label_operands(
        site, dst_value=dst_value, dst_index=dst_index, src=src
    )
    repeats = require_int("extract", "repeat_time", repeat_time)
    sort_composite.extract(get_current_core(), site, values, indices, records, repeats)


def _bind_elementwise(formula: activations.Formula, description: str) -> Instruction:
    name = formula.api.lower()

    def apply_formula(
        dst: LocalTensor,
        src: LocalTensor,
        count: Int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        site = get_call_site(name)
        operands = tuple(label_operands(site, dst=dst, src=src))
        tmp = _read_temp_buffer(site, 3, temp_buffer)
        activations.apply_formula(
            get_current_core(), site, formula, operands, tmp, _read_count(name, count)
        )

    apply_formula.__doc__ = f"dst = {description}, computed in float32. Ascend C: {formula.api}."
    return set_function_name(apply_formula, name)


def _read_temp_buffer(
    site: SourceLocation, position: int, tensor: LocalTensor | None
) -> OperandSlice | None:
    if tensor is None:
        return None
    if type(tensor) is not LocalTensor:
        reject_argument(site.call, "temp_buffer", tensor, "asc.LocalTensor")
    return OperandSlice.from_tensor(tensor, position, "temp_buffer")


def _read_count(call: str, count: Int | None) -> int | None:
    return None if count is None else require_int(call, "count", count)


tanh = _bind_elementwise(activations.TANH, "tanh(src)")
erf = _bind_elementwise(activations.ERF, "erf(src)")


def xor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = src0 ^ src1, for 16-bit integers. Ascend C: Xor."""
    site = get_call_site("xor")
    operands = tuple(label_operands(site, dst=dst, src0=src0, src1=src1))
    tmp = _read_temp_buffer(site, 4, temp_buffer)
    activations.apply_formula(
        get_current_core(), site, activations.XOR, operands, tmp, _read_count("xor", count)
    )


class SoftmaxTiling(Struct):
    """`src_m` rows of `src_k` elements, `split_m` in a pass. The emulator reads no other field."""

    src_m, src_k, src_size = Field(int32), Field(int32), Field(int32)
    out_max_m, out_max_k, out_max_size = Field(int32), Field(int32), Field(int32)
    split_m, split_k, split_size = Field(int32), Field(int32), Field(int32)
    reduce_m, reduce_k, reduce_size = Field(int32), Field(int32), Field(int32)
    range_m, tail_m = Field(int32), Field(int32)
    tail_split_size, tail_reduce_size = Field(int32), Field(int32)


def _read_tiling_fields(
    call: str, tiling: object, tiling_type: type[Struct], *names: str
) -> list[int]:
    if not isinstance(tiling, tiling_type):
        reject_argument(call, "tiling", tiling, f"asc.adv.{tiling_type.__name__}(...)")
    return [require_int(call, name, getattr(tiling, name)) for name in names]


def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Softmax along each row. `sum` and `max` get a block for each row. Ascend C: SoftMax.

    pyasc omits `temp_buffer` from the call that it generates, so the free UB is always used.
    """
    site = get_call_site("softmax")
    y, sums, maxima, x = label_operands(site, dst=dst, sum=sum, max=max, src=src)
    if data_format_nz:
        reject_unsupported_form("adv.softmax", "data_format_nz", site)
    m, k, rows_per_pass = _read_tiling_fields(
        "softmax", tiling, SoftmaxTiling, "src_m", "src_k", "split_m"
    )
    matrix = MatrixShape(m, k, k, rows_per_pass)
    if (shape := src.shape_info) and shape.dims:  # the library then computes the tiling itself
        *rows, width = shape.dims
        matrix = MatrixShape(
            math.prod(rows), width, (shape.original_dims or shape.dims)[-1], rows_per_pass
        )
    softmax_library.softmax(get_current_core(), site, y, (sums, maxima), x, None, matrix)


class RmsNormTiling(Struct):
    """`b_length * s_length` rows of `h_length` elements, `main_bs_length` in a pass."""

    b_length, s_length, h_length = Field(int32), Field(int32), Field(int32)
    original_h_length, reciprocal_of_h_length = Field(int32), Field(float32)
    main_bsh_length, main_bs_length = Field(int32), Field(int32)
    main_bs_length_align, loop_round, input_tail_pos = Field(int32), Field(int32), Field(int32)
    tail_bsh_length, tail_bs_length = Field(int32), Field(int32)


def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: Number,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """src / sqrt(mean(src ** 2) + epsilon) * gamma, along each row. Ascend C: RmsNorm."""
    call, site = "rmsnorm", get_call_site("rmsnorm")
    y, x, weights = label_operands(site, dst=dst, src=src, gamma=gamma)
    names = "b_length", "s_length", "h_length", "original_h_length", "main_bs_length"
    b, s, *row_fields = _read_tiling_fields(call, tiling, RmsNormTiling, *names)
    epsilon_element = to_element(call, "epsilon", epsilon, x.dtype)
    norm = norms.NormArguments(
        y,
        x,
        weights,
        _read_temp_buffer(site, 5, temp_buffer),
        epsilon_element,
        MatrixShape(b * s, *row_fields),
    )
    reciprocal = to_element(call, "tiling", tiling.reciprocal_of_h_length, float32)
    norms.rms_norm(
        get_current_core(), site, norm, reciprocal, require_bool(call, "basic_block", basic_block)
    )


class QuantConfig(Params):
    """Lengths that are known at compile time. A nonzero `calc_count` overrides `count`."""

    def __init__(
        self,
        calc_count: int = 0,
        offset_count: int = 0,
        scale_count: int = 0,
        work_local_size: int = 0,
    ) -> None:
        self.__dict__["values"] = calc_count, offset_count, scale_count, work_local_size


def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Number,
    offset: Number,
    count: Int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """dst = int8(src * scale + offset), computed in float16. Ascend C: AscendQuant."""
    call, site = "quant", get_call_site("quant")
    (y, x), tmp = label_operands(site, dst=dst, src=src), _read_temp_buffer(site, 5, temp_buffer)
    static_count = (
        0 if config is None else read_integer_fields(call, "config", config, QuantConfig)[0]
    )
    factors = to_element(call, "scale", scale, x.dtype), to_element(call, "offset", offset, x.dtype)
    quantize.quantize(
        get_current_core(), site, y, x, tmp, factors, static_count or _read_count(call, count)
    )
