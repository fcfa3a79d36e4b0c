"""pyasc's instructions that work lane by lane, and the mask and scale registers that they read.

Most end with `count`, or with `mask, repeat_times, repeat_params`. Those in
`isa/vector/registry.py` need no code here, because `bind_lanewise` derives their functions.
"""

from collections.abc import Sequence

from npu_lab.asc.arguments import (
    Int,
    Number,
    bind_overload,
    define_overload,
    read_mask,
    require_element_dtype,
    require_enum,
    require_int,
    to_element,
)
from npu_lab.asc.bindings.dispatch import (
    Instruction,
    check_ub_operands,
    issue_instruction,
    read_extent,
    read_repeats,
    set_function_name,
)
from npu_lab.asc.bindings.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    CopyRepeatParams,
    Params,
    UnaryRepeatParams,
    read_integer_fields,
)
from npu_lab.asc.context import get_current_core, reject_argument, warn_nonportable
from npu_lab.asc.source import get_call_site
from npu_lab.asc.tensor import LocalTensor
from npu_lab.isa import registers
from npu_lab.isa.enums import CMPMODE, MaskMode, RoundMode, SelMode
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import bitwise, casts, dequantize, fused
from npu_lab.isa.vector import compare as compare_ops
from npu_lab.isa.vector import elementwise as ops
from npu_lab.isa.vector.elementwise import LanewiseOpcode
from npu_lab.isa.vector.registry import LANEWISE_OPCODES, get_cpp_name
from npu_lab.machine.dtypes import DataType, float16, float32


def bind_lanewise(name: str) -> Instruction:
    """Return pyasc's function for the registered instruction `name`."""
    op = LANEWISE_OPCODES[name]

    def issue_unary(dst: LocalTensor, src: LocalTensor, *args: object, **kwargs: object) -> None:
        issue_instruction(op, (dst, src), read_extent(name, args, kwargs, UnaryRepeatParams))

    def issue_binary(
        dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: object, **kwargs: object
    ) -> None:
        issue_instruction(
            op, (dst, src0, src1), read_extent(name, args, kwargs, BinaryRepeatParams)
        )

    def issue_with_scalar(
        dst: LocalTensor, src: LocalTensor, scalar: Number, *args: object, **kwargs: object
    ) -> None:
        extent = read_extent(name, args, kwargs, UnaryRepeatParams, op.uses_mask_register)
        issue_instruction(op, (dst, src), extent, scalar)

    if op.has_scalar:
        return _add_docstring(issue_with_scalar, op, op.formula)
    return _add_docstring(issue_binary if len(op.operands) == 3 else issue_unary, op, op.formula)


def _bind_shift(op: LanewiseOpcode, formula: str) -> Instruction:
    def issue_shift(
        dst: LocalTensor, src: LocalTensor, scalar: Number, *args: object, **kwargs: object
    ) -> None:
        site = check_ub_operands(op.name, op.operands, dst, src)
        # pyasc takes a float here too, and converts it.
        bits = int(scalar) if type(scalar) is float and scalar.is_integer() else scalar
        extent = read_extent(op.name, args, kwargs, UnaryRepeatParams, op.uses_mask_register)
        bitwise.issue_shift(
            get_current_core(),
            site,
            dst,
            src,
            require_int(op.name, "scalar", bits),
            extent,
            opcode=op,
        )

    return _add_docstring(issue_shift, op, formula)


def _add_docstring(instruction: Instruction, op: LanewiseOpcode, formula: str) -> Instruction:
    instruction.__doc__ = (
        f"dst = {formula}, for {', '.join(map(str, op.dtypes))}. "
        f"Ascend C: {get_cpp_name(op.name)}.\n\n"
        "End the call with `count`, or with `mask, repeat_times, repeat_params`."
    )
    return set_function_name(instruction, op.name)


shift_left = _bind_shift(bitwise.SHIFT_LEFT, "src << scalar, keeping any sign bit")
shift_right = _bind_shift(bitwise.SHIFT_RIGHT, "src >> scalar")


def duplicate(dst: LocalTensor, scalar: Number, *args: object, **kwargs: object) -> None:
    """Fill `count` elements, or `mask, repeat_times, dst_block_stride, dst_repeat_stride`."""
    issue_instruction(ops.DUPLICATE, (dst,), read_extent("duplicate", args, kwargs, None), scalar)


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Int | list[int],
    repeat_time: Int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """A masked, strided copy within UB. Ascend C: Copy."""
    strides = read_integer_fields("copy", "repeat_params", repeat_params, CopyRepeatParams)
    repeats = require_int("copy", "repeat_time", repeat_time)
    issue_instruction(
        ops.COPY, (dst, src), Repeats(read_mask("copy", mask, is_set_mask), repeats, strides)
    )


def brcb(
    dst: LocalTensor, src0: LocalTensor, repeat_times: Int, repeat_params: BrcbRepeatParams
) -> None:
    """Broadcast each source element to a block, eight per repeat. Ascend C: Brcb."""
    extent = read_repeats("brcb", 0, repeat_times, repeat_params, BrcbRepeatParams)
    issue_instruction(ops.BRCB, (dst, src0), extent)


def cast(
    dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, *args: object, **kwargs: object
) -> None:
    """Convert `src` to the dtype of `dst`. Casts to integers saturate. Ascend C: Cast."""
    site = check_ub_operands("cast", ("dst", "src"), dst, src)
    mode = require_enum("cast", "round_mode", round_mode, RoundMode)
    casts.cast(
        get_current_core(),
        site,
        dst,
        src,
        mode,
        read_extent("cast", args, kwargs, UnaryRepeatParams),
    )


def cast_deq(dst: LocalTensor, src: LocalTensor, *args: object, **kwargs: object) -> None:
    """Narrow integers by the parameters of `set_deq_scale`. Ascend C: CastDeq.

    From int16, each 16 results fill the low half of a block of `dst`.
    """
    site = check_ub_operands("cast_deq", ("dst", "src"), dst, src)
    extent = read_extent("cast_deq", args, kwargs, UnaryRepeatParams)
    dequantize.cast_deq(
        get_current_core(), site, dst, src, by_lane=False, high_half=False, form=extent
    )


def add_deq_relu(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, *args: object, **kwargs: object
) -> None:
    """dst = max((src0 + src1) * scale, 0), from int32 to float16. Ascend C: AddDeqRelu."""
    site = check_ub_operands("add_deq_relu", fused.ADD_DEQ_RELU.operands, dst, src0, src1)
    extent = read_extent(site.call, args, kwargs, BinaryRepeatParams)
    fused.add_deq_relu(get_current_core(), site, dst, src0, src1, extent)


def compare(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    *args: object,
    **kwargs: object,
) -> None:
    """One bit of `dst` for each pair of elements. Ascend C: Compare."""
    op = compare_ops.COMPARE[require_enum("compare", "cmp_mode", cmp_mode, CMPMODE)]
    issue_instruction(op, (dst, src0, src1), read_extent(op.name, args, kwargs, BinaryRepeatParams))


def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: Number,
    cmp_mode: CMPMODE,
    *args: object,
    **kwargs: object,
) -> None:
    """One bit of `dst` for each element. Ascend C: CompareScalar."""
    op = compare_ops.COMPARE_SCALAR[require_enum("compare_scalar", "cmp_mode", cmp_mode, CMPMODE)]
    issue_instruction(
        op, (dst, src0), read_extent(op.name, args, kwargs, UnaryRepeatParams), src1_scalar
    )


def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | Number,
    sel_mode: SelMode,
    *args: object,
    **kwargs: object,
) -> None:
    """`src0` where the bit is 1, else `src1`, a tensor or a float. Ascend C: Select."""
    site = check_ub_operands("select", ("dst", "sel_mask", "src0"), dst, sel_mask, src0)
    mode = require_enum("select", "sel_mode", sel_mode, SelMode)
    extent = read_extent("select", args, kwargs, BinaryRepeatParams)
    if type(src1) is int:
        warn_nonportable("select", f"src1={src1}", f"src1={float(src1)}")
    second = src1 if type(src1) is LocalTensor else to_element("select", "scalar", src1, src0.dtype)
    compare_ops.select(get_current_core(), site, dst, sel_mask, src0, second, mode, extent)


def set_vector_mask(*args: Int, dtype: DataType, mode: MaskMode) -> None:
    """Set the mask that `is_set_mask=False` uses: a length, or `mask_high, mask_low`.

    A length counts the lanes of each repeat or, with `MaskMode.COUNTER`, all the elements.
    """
    call = "set_vector_mask"
    mode = require_enum(call, "mode", mode, MaskMode)
    arguments = bind_overload(
        call, args, {}, define_overload("length"), define_overload("mask_high", "mask_low")
    )
    mask = (
        arguments["length"]
        if "length" in arguments
        else [arguments["mask_low"], arguments["mask_high"]]
    )
    dtype = require_element_dtype(call, dtype)
    registers.set_vector_mask(
        get_current_core(), get_call_site(call), read_mask(call, mask), dtype, mode
    )


def reset_mask() -> None:
    registers.reset_mask(get_current_core())


def set_mask_count() -> None:
    """Enter counter mode, in which the mask is the element count. Ascend C: SetMaskCount."""
    registers.set_mask_count(get_current_core(), get_call_site("set_mask_count"))


def set_mask_norm() -> None:
    """Leave counter mode. Ascend C: SetMaskNorm."""
    registers.set_mask_norm(get_current_core())


class VdeqInfo(Params):
    """A scale, an offset and a sign for each of the 16 lanes of a block."""

    def __init__(
        self,
        scale: Sequence[float] | None = None,
        offset: Sequence[int] | None = None,
        sign_mode: Sequence[bool] | None = None,
    ) -> None:
        for name, values in zip(self.FIELDS, (scale, offset, sign_mode)):
            if not isinstance(values, list | tuple) or len(values) != dequantize.LANES:
                reject_argument("VdeqInfo", name, values, "[...] * 16")
        self.__dict__["values"] = scale, offset, sign_mode


_SCALE_FORMS = (
    define_overload("scale"),
    define_overload("scale", "offset", "sign_mode"),
    define_overload("vdeq", "vdeq_info"),
)


def set_deq_scale(scale: object = None, *args: object, **kwargs: object) -> None:
    """Set the parameters of a dequantising cast. Ascend C: SetDeqScale.

    From int32 to float16, pass `scale`. From int16 to 8 bits, pass `scale, offset, sign_mode`.
    """
    call, core = "set_deq_scale", get_current_core()
    first = () if scale is None else (scale,)
    arguments = bind_overload(call, (*first, *args), kwargs, *_SCALE_FORMS)
    site = get_call_site(call)
    if "offset" in arguments:
        scale = to_element(call, "scale", arguments["scale"], float32)
        offset = require_int(call, "offset", arguments["offset"])
        dequantize.set_byte_scale(core, site, scale, offset, bool(arguments["sign_mode"]))
    elif "scale" in arguments:
        dequantize.set_half_scale(core, to_element(call, "scale", arguments["scale"], float16))
    elif isinstance(info := arguments["vdeq_info"], VdeqInfo):
        check_ub_operands(call, ("vdeq",), arguments["vdeq"])
        dequantize.set_lane_scales(core, site, arguments["vdeq"], *info.values)  # type: ignore[arg-type]
    else:
        reject_argument(call, "vdeq_info", info, "asc.VdeqInfo(...)")
