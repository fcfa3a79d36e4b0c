"""pyasc's flags and barriers, which are implemented in `isa/sync.py`."""

import sys

from npu_lab.asc.arguments import Int, require_enum, require_int
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.inserted_sync import keeps_explicit_flags
from npu_lab.asc.source import get_call_site, get_frame_site
from npu_lab.asc.tensor import GlobalTensor, LocalTensor
from npu_lab.isa import registers, scalar_unit, sync
from npu_lab.isa.enums import CacheLine, DcciDst, HardEvent, PipeID


def set_flag(event: HardEvent, event_id: Int = 0) -> None:
    """Set a flag, without blocking the source pipe of `event`. Ascend C: SetFlag."""
    call = "set_flag"
    site = get_frame_site(sys._getframe(1), call)
    event = require_enum(call, "event", event, HardEvent)
    if keeps_explicit_flags(get_current_core()):
        sync.set_flag(get_current_core(), site, event, require_int(call, "event_id", event_id))


def wait_flag(event: HardEvent, event_id: Int = 0) -> None:
    """Block the destination pipe of `event` until the flag is set. Ascend C: WaitFlag."""
    call = "wait_flag"
    site = get_frame_site(sys._getframe(1), call)
    event = require_enum(call, "event", event, HardEvent)
    if keeps_explicit_flags(get_current_core()):
        sync.wait_flag(get_current_core(), site, event, require_int(call, "event_id", event_id))


def pipe_barrier(pipe: PipeID) -> None:
    """Let one pipe, or all, finish earlier work before later work. Ascend C: PipeBarrier."""
    call = "pipe_barrier"
    if require_enum(call, "pipe", pipe, PipeID) is PipeID.PIPE_S:
        reject_argument(call, "pipe", pipe, "asc.PipeID.PIPE_V/PIPE_MTE2/PIPE_MTE3/PIPE_ALL")
    if keeps_explicit_flags(get_current_core()):
        sync.pipe_barrier(get_current_core(), get_frame_site(sys._getframe(1), call), pipe)


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: Int = 0,
    is_aiv_only: bool = True,
) -> None:
    """Wait for the other cores: in hardware, or on a zeroed workspace. Ascend C: SyncAll."""
    call, workspaces = "sync_all", None
    if gm_workspace is not None and not isinstance(gm_workspace, bool):
        if type(gm_workspace) is not GlobalTensor:
            reject_argument(call, "gm_workspace", gm_workspace, "asc.GlobalTensor")
        if type(ub_workspace) is not LocalTensor:
            reject_argument(call, "ub_workspace", ub_workspace, "asc.LocalTensor")
        workspaces = gm_workspace, ub_workspace
    sync.sync_all(
        get_current_core(),
        get_call_site(call),
        workspaces,
        require_int(call, "used_cores", used_cores),
    )


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dst: GlobalTensor | LocalTensor, dcci_dst: DcciDst | None = None
) -> None:
    """Write back and invalidate one line of the scalar cache, or all of them."""
    call = "data_cache_clean_and_invalid"
    is_entire = (
        require_enum(call, "entire_type", entire_type, CacheLine) is CacheLine.ENTIRE_DATA_CACHE
    )
    if not is_entire and type(dst) not in (GlobalTensor, LocalTensor):
        reject_argument(call, "dst", dst, "asc.GlobalTensor")
    scalar_unit.clean_cache(get_current_core(), get_call_site(call), None if is_entire else dst)


def init_soc_state() -> None:
    """Reset the mask and the atomic mode, as a TPipe does. Ascend C: InitSocState."""
    registers.init_soc_state(get_current_core())
