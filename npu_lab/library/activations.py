"""Sigmoid, Silu, SwiGLU, Tanh, Erf, Gelu and Xor: the elementwise routines.

Each is a formula of basic instructions. The results do not depend on the scratch size. Some widen
float16 to float32 first; the others compute in float16, and can overflow.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.vector import bitwise
from npu_lab.isa.vector import elementwise as ops
from npu_lab.library.composite import Routine
from npu_lab.machine.constants import REPEAT_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS, DataType, float16, float32, int16, uint16
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Access
from npu_lab.text.i18n import N_

Emit = Callable[..., None]  # emit(op, dst, *sources, scalar=...), on one chunk

IN_PLACE = FindingTemplate(
    "overlap",
    N_("{call} works in place on `{name}`"),
    (),
    N_(
        "The vendor does not allow the result to lie on the source. Our steps happen to survive "
        "that, and those of a board's library may not."
    ),
    N_("give each of the two a buffer of its own."),
    is_warning=True,
)


@dataclass(frozen=True)
class Formula:
    api: str
    emit_steps: Callable[..., None]  # takes an `Emit`, the result, the sources and the temporaries
    temporaries: int
    widens: bool = False  # whether float16 inputs are computed in float32
    narrowing: RoundMode = RoundMode.CAST_NONE
    is_safe_in_place: bool = True  # for these steps, regardless of what the vendor allows
    allows_in_place: bool = False
    slots: int = 0  # the chunks that the vendor's scratch holds, if more than are used
    dtypes: tuple[DataType, ...] = FLOATS


def apply_formula(
    core: Core,
    site: SourceLocation,
    formula: Formula,
    operands: tuple[OperandSlice, ...],
    tmp: OperandSlice | None,
    count: int | None,
) -> None:
    """Evaluate `formula` on `operands` (dst, *sources). `count` defaults to a source's size."""
    with Routine(core, site, formula.api) as routine:
        routine.require_dtypes(operands, *formula.dtypes)
        dst, *sources = operands
        count = routine.require_range(
            "count", sources[0].size if count is None else count, minimum=0
        )
        if not count:
            return
        _check_overlap(
            routine, formula, [routine.register_operand(operand, count) for operand in operands]
        )
        widens = formula.widens and dst.dtype is float16
        # A widened result overwrites its widened source if the steps are safe in place.
        widened_count = (len(sources) + (not formula.is_safe_in_place)) * widens
        slots = max(formula.slots, formula.temporaries + widened_count)
        dtype = float32 if widens else dst.dtype
        chunk_size, work = count, []
        if slots:
            minimum_bytes = slots * REPEAT_BYTES * (2 if widens and not formula.slots else 1)
            tmp = routine.allocate_scratch(
                tmp, minimum_bytes, slots * round_up(count, 16) * dtype.size
            )
            chunk_size = tmp.size // (slots * dtype.size) // 16 * 16  # whole blocks of either dtype
            work = [tmp.view_as(dtype)[slot * chunk_size :] for slot in range(slots)]
        for first in range(0, count, chunk_size):
            slices = [operand[first:] for operand in operands]
            _emit_chunk(
                routine, formula, slices, work, widened_count, min(chunk_size, count - first)
            )


def _emit_chunk(
    routine: Routine,
    formula: Formula,
    slices: list[OperandSlice],
    work: list[OperandSlice],
    widened_count: int,
    count: int,
) -> None:
    emit, (dst, *sources) = partial(routine.emit_instruction, extent=count), slices
    temporaries = work[widened_count : widened_count + formula.temporaries]
    if not widened_count:
        return formula.emit_steps(emit, dst, *sources, *temporaries)
    for wide, source in zip(work, sources):
        routine.emit_cast(wide, source, count)
    formula.emit_steps(emit, work[widened_count - 1], *work[: len(sources)], *temporaries)
    routine.emit_cast(dst, work[widened_count - 1], count, formula.narrowing)


def _check_overlap(routine: Routine, formula: Formula, accesses: list[Access]) -> None:
    dst, *sources = accesses
    for source in sources:
        if source.start != dst.start or not formula.is_safe_in_place:
            routine.require_disjoint(dst, source)
        elif not formula.allows_in_place:
            site = routine.site
            routine.core.report_finding(IN_PLACE, site, call=site.call, name=source.get_name(site))


def _emit_one_plus_exp(emit: Emit, out: OperandSlice, x: OperandSlice, factor: float) -> None:
    emit(ops.MULS, out, x, scalar=factor)
    emit(ops.EXP, out, out)
    emit(ops.ADDS, out, out, scalar=1)


def _emit_sigmoid(emit: Emit, out: OperandSlice, x: OperandSlice, ones: OperandSlice) -> None:
    _emit_one_plus_exp(emit, out, x, -1)
    emit(ops.DUPLICATE, ones, scalar=1)
    emit(ops.DIV, out, ones, out)


def _emit_swish(emit: Emit, out: OperandSlice, x: OperandSlice, beta: float) -> None:
    _emit_one_plus_exp(emit, out, x, -beta)
    emit(ops.DIV, out, x, out)


def _emit_swiglu(
    emit: Emit, out: OperandSlice, x: OperandSlice, gate: OperandSlice, beta: float
) -> None:
    _emit_swish(emit, out, gate, beta)
    emit(ops.MUL, out, x, out)


def _emit_divide(
    emit: Emit, out: OperandSlice, x: OperandSlice, divisor: OperandSlice, is_approximate: bool
) -> None:
    if is_approximate:
        emit(ops.RECIPROCAL, divisor, divisor)
    emit(ops.MUL if is_approximate else ops.DIV, out, x, divisor)


def _emit_faster_gelu(
    emit: Emit, out: OperandSlice, x: OperandSlice, divisor: OperandSlice, is_approximate: bool
) -> None:
    _emit_one_plus_exp(emit, divisor, x, -1.702)
    _emit_divide(emit, out, x, divisor, is_approximate)


def _emit_clamp(emit: Emit, out: OperandSlice, x: OperandSlice, limit: float) -> None:
    emit(ops.MINS, out, x, scalar=limit)
    emit(ops.MAXS, out, out, scalar=-limit)


def _emit_tanh(emit: Emit, out: OperandSlice, x: OperandSlice, numerator: OperandSlice) -> None:
    """Emit (e - 1) / (e + 1), where e = exp(2x). The subtraction cancels when x is tiny."""
    _emit_clamp(emit, out, x, 8.8)
    emit(ops.MULS, out, out, scalar=2)
    emit(ops.EXP, out, out)
    emit(ops.ADDS, numerator, out, scalar=-1)
    emit(ops.ADDS, out, out, scalar=1)
    emit(ops.DIV, out, numerator, out)


# The coefficients in the vendor's source for this chip, highest power first.
_ERF_P = (0.053443748819, 7.5517016694, 101.62808918, 1393.8061484, 5063.791506, 29639.384698)
_ERF_Q = (1, 31.212858877, 398.56963806, 3023.124815, 13243.365831, 26267.224157)


def _emit_erf(
    emit: Emit,
    out: OperandSlice,
    x: OperandSlice,
    clamped: OperandSlice,
    square: OperandSlice,
    numerator: OperandSlice,
) -> None:
    """Emit the rational approximation x * P(x * x) / Q(x * x)."""
    _emit_clamp(emit, clamped, x, 3.92)
    emit(ops.MUL, square, clamped, clamped)
    _emit_polynomial(emit, numerator, square, _ERF_P)
    emit(ops.MUL, numerator, numerator, clamped)
    _emit_polynomial(emit, out, square, _ERF_Q)
    emit(ops.DIV, out, numerator, out)


def _emit_polynomial(
    emit: Emit, out: OperandSlice, x: OperandSlice, coefficients: tuple[float, ...]
) -> None:
    first, second, *rest = coefficients
    if first != 1:
        emit(ops.MULS, out, x, scalar=first)
    emit(ops.ADDS, out, x if first == 1 else out, scalar=second)
    for coefficient in rest:
        emit(ops.MUL, out, out, x)
        emit(ops.ADDS, out, out, scalar=coefficient)


def _emit_gelu(
    emit: Emit,
    out: OperandSlice,
    x: OperandSlice,
    y: OperandSlice,
    damping: OperandSlice,
    is_approximate: bool,
) -> None:
    """Emit the tanh form as x / (1 + exp(-|y|)) * exp(min(y, 0)), so that no exp overflows."""
    emit(ops.MUL, y, x, x)
    emit(ops.MUL, y, y, x)
    emit(ops.MULS, y, y, scalar=0.044715)
    emit(ops.ADD, y, y, x)
    emit(ops.MULS, y, y, scalar=1.59576912)
    emit(ops.MINS, damping, y, scalar=0)
    emit(ops.EXP, damping, damping)
    emit(ops.ABS, y, y)
    _emit_one_plus_exp(emit, y, y, -1)
    _emit_divide(emit, y, x, y, is_approximate)
    emit(ops.MUL, out, y, damping)


def _emit_xor(
    emit: Emit, out: OperandSlice, a: OperandSlice, b: OperandSlice, both: OperandSlice
) -> None:
    emit(bitwise.AND, both, a, b)
    emit(bitwise.OR, out, a, b)
    emit(bitwise.NOT, both, both)
    emit(bitwise.AND, out, out, both)


SIGMOID = Formula("Sigmoid", _emit_sigmoid, 1)
SILU = Formula("Silu", partial(_emit_swish, beta=1), 0, is_safe_in_place=False)
TANH = Formula("Tanh", _emit_tanh, 1, widens=True)
ERF = Formula("Erf", _emit_erf, 3, widens=True, narrowing=RoundMode.CAST_ROUND)
XOR = Formula("Xor", _emit_xor, 1, dtypes=(int16, uint16))


def create_swiglu_formula(beta: float) -> Formula:
    """Return the formula src0 * swish(src1), in which the second source is the gate."""
    return Formula("SwiGLU", partial(_emit_swiglu, beta=beta), 0, True, is_safe_in_place=False)


def create_gelu_formula(high_precision: bool, high_performance: bool) -> Formula:
    emit_steps = partial(_emit_gelu, is_approximate=high_performance)
    return Formula("Gelu", emit_steps, 2, high_precision, allows_in_place=True, slots=3)


def create_faster_gelu_formula(high_precision: bool, high_performance: bool) -> Formula:
    """Return the FasterGelu formula. Assumed: its scratch and in-place rules are Gelu's."""
    emit_steps = partial(_emit_faster_gelu, is_approximate=high_performance)
    return replace(
        create_gelu_formula(high_precision, False),
        api="FasterGelu",
        emit_steps=emit_steps,
        temporaries=1,
    )
