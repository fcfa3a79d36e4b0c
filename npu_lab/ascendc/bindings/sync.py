"""Flags and barriers: ascendc/sync.h."""

from npu_lab.ascendc.bindings.decoding import bind_function
from npu_lab.ascendc.block import Block, Handler
from npu_lab.isa import registers, scalar_unit, sync
from npu_lab.isa.enums import HardEvent, PipeID
from npu_lab.isa.tensors import GmTensor, UbTensor
from npu_lab.machine.source_location import SourceLocation


def _decode_event(block: Block, *values: int) -> HardEvent:
    """Decode `values`: a HardEvent, or the pipe that sets the flag and the pipe that waits."""
    if len(values) == 1:
        return block.decode_enum(HardEvent, values[0])
    name = "_".join(block.decode_enum(PipeID, pipe).name.removeprefix("PIPE_") for pipe in values)
    if name not in HardEvent.__members__:
        block.raise_invalid_enum("HardEvent", list(HardEvent.__members__))
    return HardEvent[name]


def _set_flag(block: Block, site: SourceLocation, *values: int) -> None:
    sync.set_flag(block.core, site, _decode_event(block, *values[:-1]), values[-1])


def _wait_flag(block: Block, site: SourceLocation, *values: int) -> None:
    sync.wait_flag(block.core, site, _decode_event(block, *values[:-1]), values[-1])


def _issue_pipe_barrier(block: Block, site: SourceLocation, pipe: int) -> None:
    if pipe == PipeID.PIPE_S:  # The scalar unit executes in order, and has no barrier.
        block.raise_invalid_enum("pipe_t", [member.name for member in PipeID if member != pipe])
    sync.pipe_barrier(block.core, site, block.decode_enum(PipeID, pipe))


def _sync_all(
    block: Block,
    site: SourceLocation,
    gm: GmTensor | None = None,
    ub: UbTensor | None = None,
    cores: int = 0,
) -> None:
    sync.sync_all(block.core, site, (gm, ub) if gm and ub else None, cores)


HANDLERS: dict[str, Handler] = {
    "SetFlag": _set_flag,
    "WaitFlag": _wait_flag,
    "PipeBarrier": _issue_pipe_barrier,
    "SyncAll": _sync_all,
    "DataCacheCleanAndInvalid": bind_function(scalar_unit.clean_cache),
    "InitSocState": bind_function(registers.init_soc_state),
}
