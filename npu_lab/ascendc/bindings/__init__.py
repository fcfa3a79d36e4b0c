"""The handler of each call that the headers serialize, by the call's name.

A handler only decodes arguments. The behaviour is in `npu_lab.isa` and `npu_lab.library`, which
pyasc calls too.
"""

from npu_lab.ascendc.bindings import library, memory, scalar, sync, transfer, vector
from npu_lab.ascendc.block import Handler

HANDLERS: dict[str, Handler] = {
    name: handler
    for module in (library, memory, scalar, sync, transfer, vector)
    for name, handler in module.HANDLERS.items()
}
