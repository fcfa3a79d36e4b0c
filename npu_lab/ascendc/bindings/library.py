"""The high-level APIs: ascendc/activations.h and rows.h."""

from collections.abc import Callable

import numpy as np

from npu_lab.ascendc.bindings.decoding import WireValue, bind_function, label_operand
from npu_lab.ascendc.block import Block, Handler
from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.tensors import UbTensor
from npu_lab.library import activations, broadcast, norms, quantize, softmax, topk
from npu_lab.library.activations import Formula
from npu_lab.library.softmax import MatrixShape
from npu_lab.machine.source_location import SourceLocation

Scratch = UbTensor | int  # the header sends 0 for a call without one
_SCRATCH = "sharedTmpBuffer"


def _label_operands(**tensors: UbTensor) -> list[OperandSlice]:
    """Return the first arguments of a routine, labelled with their parameter names."""
    return [
        OperandSlice.from_tensor(tensor, index, name)
        for index, (name, tensor) in enumerate(tensors.items())
    ]


def _decode_count(count: int) -> int | None:
    return None if count == -1 else count


def _bind_formula(create_formula: Callable[..., Formula], *names: str, scalars: int = 0) -> Handler:
    """Return the handler of a routine with the tensors `names`, and then `scalars` scalars.

    The values that follow the tensors on the wire are the arguments of `create_formula`.
    """

    def handle_call(
        block: Block, site: SourceLocation, tmp: Scratch, count: int, *values: WireValue
    ) -> None:
        operands = tuple(_label_operands(**dict(zip(names, values))))
        formula = create_formula(*values[len(names) :])
        scratch = label_operand(tmp, len(names) + scalars, _SCRATCH)
        activations.apply_formula(
            block.core, site, formula, operands, scratch, _decode_count(count)
        )

    return handle_call


def _run_quantize(
    block: Block, site: SourceLocation, tmp: Scratch, count: int, *values: WireValue
) -> None:
    dst, src, scale, offset, scale_count, offset_count = values
    (dst, src), scratch = _label_operands(dst=dst, src=src), label_operand(tmp, 2, _SCRATCH)
    position = 3 if scratch else 2
    scale = label_operand(scale, position, "scale") or np.float32(scale)
    offset = label_operand(offset, position + 1, "offset") or np.float32(offset)
    total, lengths = _decode_count(count), (_decode_count(scale_count), _decode_count(offset_count))
    quantize.quantize(block.core, site, dst, src, scratch, (scale, offset), total, lengths)


def _run_softmax(block: Block, site: SourceLocation, tmp: Scratch, *values: WireValue) -> None:
    shape, (dst, src, *statistics) = MatrixShape(*values[:4]), values[4:]
    dst, *statistics, src = _label_operands(
        dst=dst, **dict(zip(("sum", "max"), statistics)), src=src
    )
    scratch = label_operand(tmp, 2 + len(statistics), _SCRATCH)
    softmax.softmax(block.core, site, dst, tuple(statistics), src, scratch, shape)


def _run_layer_norm(block: Block, site: SourceLocation, tmp: Scratch, *values: WireValue) -> None:
    names = "output", "mean", "variance", "x", "gamma", "beta"
    dst, mean, spread, src, gamma, beta = _label_operands(**dict(zip(names, values)))
    epsilon, reuses_source, returns_rstd, *shape = values[len(names) :]
    scratch = label_operand(tmp, len(names) + returns_rstd, _SCRATCH)
    norm = norms.NormArguments(dst, src, gamma, scratch, np.float32(epsilon), MatrixShape(*shape))
    norms.layer_norm(block.core, site, norm, beta, (mean, spread), reuses_source, returns_rstd)


HANDLERS: dict[str, Handler] = {
    "Sigmoid": _bind_formula(lambda: activations.SIGMOID, "dst", "src"),
    "Silu": _bind_formula(lambda: activations.SILU, "dst", "src"),
    "Tanh": _bind_formula(lambda: activations.TANH, "dst", "src"),
    "Erf": _bind_formula(lambda: activations.ERF, "dst", "src"),
    "Xor": _bind_formula(lambda: activations.XOR, "dst", "src0", "src1"),
    "SwiGLU": _bind_formula(activations.create_swiglu_formula, "dst", "src0", "src1", scalars=1),
    "Gelu": _bind_formula(activations.create_gelu_formula, "dst", "src"),
    "FasterGelu": _bind_formula(activations.create_faster_gelu_formula, "dst", "src"),
    "AscendQuant": _run_quantize,
    "Broadcast": bind_function(broadcast.broadcast),
    "SoftMax": _run_softmax,
    "LayerNorm": _run_layer_norm,
    "RmsNorm": bind_function(norms.rms_norm),
    "TopK": bind_function(topk.top_k),
}
