"""The lanewise instructions that both front ends bind from the opcode alone.

An opcode is registered by having a `formula`. Its call takes its tensors, its scalar if it has
one, and then a count or the repeat form.
"""

from npu_lab.isa.vector import bitwise, elementwise, fused

LANEWISE_OPCODES = {
    opcode.name: opcode
    for module in (elementwise, bitwise, fused)
    for opcode in vars(module).values()
    if isinstance(opcode, elementwise.LanewiseOpcode) and opcode.formula
}


def get_cpp_name(name: str) -> str:
    """Return the Ascend C name of the pyasc instruction `name`: MulAddDst for `mul_add_dst`."""
    return name.removeprefix("bitwise_").title().replace("_", "")
