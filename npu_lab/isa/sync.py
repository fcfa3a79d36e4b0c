"""Synchronization: flags and barriers between a core's pipes, and `sync_all` between cores.

A core's pipes run concurrently, and no hardware tracks dependencies. A flag is one bit. Pipe P sets
it once all its earlier work has finished; pipe Q waits for it and clears it. So a flag orders
entire pipes, not buffers. Each ordered pair of pipes has eight flags.

`sync_all` is the only synchronization between cores. Its hardware barrier works only in a kernel of
a mixed type. Its software barrier works in any: the cores count their arrivals in a zeroed
workspace in GM, and poll it through a workspace in UB.
"""

from npu_lab.isa.core import (
    Core,
    DecodeContext,
    DecodedInstruction,
    Opcode,
    report_gm_out_of_bounds,
)
from npu_lab.isa.enums import HardEvent, PipeID
from npu_lab.isa.launch import check_range, require_dtype
from npu_lab.isa.operands import check_access
from npu_lab.isa.tensors import GmTensor, UbTensor
from npu_lab.machine.constants import BLOCK_BYTES, EVENT_IDS, MAX_BLOCKS
from npu_lab.machine.dtypes import int32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import GmArray, Span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import FLAG_COUNT, Action, Record, S, split_flag
from npu_lab.text.i18n import N_

# An instruction that moves no data: action, pipe, cost class, flag, and the spans it invalidates.
Signal = tuple[Action, int, str, int, tuple[Span, ...]]
NO_FLAG = -1
_SET, _WAIT = Action.SET, Action.WAIT
_SETTER, _WAITER, _ID = zip(*map(split_flag, range(FLAG_COUNT)))

_LESSON = "07_softmax_many_cores"
# A barrier counts as this many branches: core switches are slow, so infinite loops must stop early.
BRANCHES_PER_BARRIER = 50

BARRIER_IN_WAVES = FindingTemplate(
    "deadlock",
    N_("{say.sync_all} cannot join {blocks} blocks on {cores} cores"),
    (),
    N_(
        "The extra blocks start only when the first ones have finished, and those are waiting here."
    ),
    N_("launch at most {cores} blocks, and let each loop over its share."),
    _LESSON,
)
HARDWARE_BARRIER_DISABLED = FindingTemplate(
    "deadlock",
    N_("{say.sync_all}() needs the hardware barrier, which this kernel leaves off"),
    (),
    N_(
        "{say.language} builds a vector kernel as AIV_ONLY, and then nothing on a board answers "
        "the barrier."
    ),
    N_("write {say.mixed_kernel_type}, or pass {say.sync_all} its two workspaces."),
    _LESSON,
)


def _decode_signal(context: DecodeContext[Signal]) -> DecodedInstruction:
    action, pipe, cost_class, flag, uninitialized = context.form
    return DecodedInstruction(
        Record(context.site, action, pipe, cost_class, flag=flag, uninitialized=uninitialized)
    )


SIGNAL = Opcode("signal", _decode_signal)


def issue_bookkeeping(
    core: Core, site: SourceLocation, cost_class: str, uninitialized: tuple[Span, ...] = ()
) -> None:
    """Issue a scalar-unit bookkeeping step, which takes time but synchronizes nothing."""
    core.issue_instruction(
        site, SIGNAL, (), (Action.BOOKKEEPING, S, cost_class, NO_FLAG, uninitialized)
    )


def get_first_flag(core: Core, event: HardEvent) -> int:
    """Return the number of the flag of `event` with id 0."""
    return core.first_flags[event._name_]  # `name` is a slow property


def get_flag(core: Core, site: SourceLocation, event: HardEvent, event_id: int) -> int:
    return get_first_flag(core, event) + check_range(
        core, site, "event_id", event_id, EVENT_IDS - 1
    )


def format_flag(core: Core, flag: int) -> str:
    """Return the event and id of `flag`: "MTE2_V 0"."""
    names = core.spec.pipe_names
    return f"{names[_SETTER[flag]]}_{names[_WAITER[flag]]} {_ID[flag]}"


SET_TWICE = FindingTemplate(
    "deadlock",
    N_("flag {flag} is set twice with no wait between"),
    (N_("sets the flag"), N_("sets it again")),
    N_(
        "A flag is one bit, not a counter. Two sets may count as one, and then the second wait "
        "hangs."
    ),
    N_(
        "wait once for each set. Beside queues, take the id from pipe.{say.fetch_event_id}(event), "
        "since a literal id may be one that a queue is using."
    ),
)


def issue_set(core: Core, site: SourceLocation, flag: int, cost_class: str) -> None:
    core.issue_instruction(site, SIGNAL, (), (_SET, _SETTER[flag], cost_class, flag, ()))
    if earlier := core.flags[flag]:
        core.report_finding(SET_TWICE, earlier, site, flag=format_flag(core, flag))
    core.flags[flag] = site


WAIT_WITHOUT_SET = FindingTemplate(
    "deadlock",
    N_("{pipe} waits for flag {flag}, which nobody has set"),
    (N_("nothing before this line sets it"),),
    N_("A board hangs here until the task times out."),
    N_(
        "put a {say.set_flag} with the same event and id before it. If a loop waits first and sets "
        "last, set the flag once before the loop."
    ),
)


def issue_wait(
    core: Core,
    site: SourceLocation,
    flag: int,
    cost_class: str,
    uninitialized: tuple[Span, ...] = (),
) -> None:
    if not core.flags[flag]:
        waiter = core.spec.pipe_names[_WAITER[flag]]
        core.raise_finding(WAIT_WITHOUT_SET, site, flag=format_flag(core, flag), pipe=waiter)
    core.flags[flag] = None
    core.issue_instruction(
        site, SIGNAL, (), (_WAIT, _WAITER[flag], cost_class, flag, uninitialized)
    )


def set_flag(core: Core, site: SourceLocation, event: HardEvent, event_id: int) -> None:
    """Set a flag without stalling the setting pipe. A flag from a pipe to itself is a barrier."""
    flag = get_flag(core, site, event, event_id)
    if _SETTER[flag] == _WAITER[flag]:
        core.issue_instruction(
            site, SIGNAL, (), (Action.BARRIER, _SETTER[flag], "flag", NO_FLAG, ())
        )
    else:
        issue_set(core, site, flag, "flag")


def wait_flag(core: Core, site: SourceLocation, event: HardEvent, event_id: int) -> None:
    flag = get_flag(core, site, event, event_id)
    if _SETTER[flag] != _WAITER[flag]:
        issue_wait(core, site, flag, "flag")


def pipe_barrier(core: Core, site: SourceLocation, pipe: PipeID) -> None:
    """Make `pipe`, or all pipes, finish earlier instructions before starting later ones."""
    if pipe is PipeID.PIPE_ALL:
        action, pipe_index = Action.DRAIN, S
    else:
        action = Action.BARRIER
        pipe_index = core.spec.pipe_names.index(pipe.name.removeprefix("PIPE_"))
    core.issue_instruction(site, SIGNAL, (), (action, pipe_index, "flag", NO_FLAG, ()))


NO_EVENT_ID = FindingTemplate(
    "queue-misuse",
    N_("all eight {event} event ids are in use"),
    (N_("needs a ninth"),),
    N_(
        "Each pair of pipes has eight flags, shared by all queues, and a freed buffer holds one "
        "until it is allocated again."
    ),
    N_(
        "keep to eight buffers over all VECIN queues and eight over all VECOUT queues, and release"
        " each id that you allocate."
    ),
)


def reserve_flag(core: Core, site: SourceLocation, first: int) -> int:
    """Reserve and return the lowest unused flag of the event whose flag with id 0 is `first`."""
    try:
        flag = core.ids_in_use.index(False, first, first + EVENT_IDS)
    except ValueError:
        core.raise_finding(NO_EVENT_ID, site, event=format_flag(core, first).split()[0])
    core.ids_in_use[flag] = True
    return flag


def alloc_event_id(core: Core, site: SourceLocation, event: HardEvent) -> int:
    return reserve_flag(core, site, get_first_flag(core, event)) % EVENT_IDS


def release_event_id(core: Core, site: SourceLocation, event: HardEvent, event_id: int) -> None:
    core.ids_in_use[get_flag(core, site, event, event_id)] = False


def fetch_event_id(core: Core, site: SourceLocation, event: HardEvent) -> int:
    """Return the lowest free id of `event`. It is not reserved, so it must be used immediately."""
    event_id = alloc_event_id(core, site, event)
    release_event_id(core, site, event, event_id)
    return event_id


FLAG_LEFT_SET = FindingTemplate(
    "leak",
    N_("flag {flag} is still set when the kernel ends"),
    (N_("sets it for the last time, and nothing waits"),),
    N_(
        "Flags outlive the kernel. The next kernel on this core will pass its first wait too early."
    ),
    N_("add a {say.wait_flag} with the same event and id at the end of the kernel."),
)


def check_flags_at_exit(core: Core) -> None:
    for flag, site in enumerate(core.flags) if any(core.flags) else ():
        if site:
            core.report_finding(FLAG_LEFT_SET, site, flag=format_flag(core, flag))


def sync_all(
    core: Core,
    site: SourceLocation,
    workspaces: tuple[GmTensor, UbTensor] | None,
    used_cores: int = 0,
) -> None:
    launch, trace = core.launch, core.launch.trace
    core_count = check_range(core, site, "used_cores", used_cores, MAX_BLOCKS) or trace.blocks
    if trace.blocks > trace.device.chip.cores:
        core.raise_finding(
            BARRIER_IN_WAVES, site, blocks=trace.blocks, cores=trace.device.chip.cores
        )
    counters: tuple[Span, ...] = ()
    if workspaces:
        counters = _check_workspaces(core, site, *workspaces, core_count)
    elif not trace.kernel_type.startswith("MIX_"):
        core.raise_finding(HARDWARE_BARRIER_DISABLED, site)
    core.issue_instruction(site, SIGNAL, (), (Action.SYNC_ALL, S, "flag", NO_FLAG, counters))
    launch.remaining_branches -= BRANCHES_PER_BARRIER
    if launch.remaining_branches < 0:
        core.fail_instruction_limit(site)
    launch.barrier(core.block, site, core_count)
    core.has_synced = True


BARRIER_TOO_SMALL = FindingTemplate(
    "core-race",
    N_("core {core} calls a {say.sync_all} whose {say.used_cores} is {cores}"),
    (),
    N_("The barrier counts only the first {say.used_cores} cores, so it opens without this one."),
    N_("pass {api.get_block_num}() as {say.used_cores}."),
)
NONZERO_WORKSPACE = FindingTemplate(
    "core-race",
    N_("the workspace of {say.sync_all}, `{name}`, does not hold zeros"),
    (),
    N_(
        "The cores count their arrivals there. With other numbers in it the barrier opens too "
        "early, or never."
    ),
    N_("pass np.zeros(cores * 8, np.int32), and use it for nothing else."),
)


def _check_workspaces(
    core: Core, site: SourceLocation, gm: GmTensor, ub: UbTensor, core_count: int
) -> tuple[Span, ...]:
    """Check that both workspaces have a block per core. Return the UB spans that polling writes."""
    for tensor in (gm, ub):
        require_dtype(core, site, tensor.dtype, int32)
    if core.block >= core_count:
        core.report_finding(BARRIER_TOO_SMALL, site, core=core.block, cores=core_count)
    argument, start, size_bytes = (1, "ub_workspace"), int(gm.start), core_count * BLOCK_BYTES
    if ub.allocation.release:
        ub.allocation.release.report_use(core, site, argument)
    polled = check_access(
        core, site, argument, ub, range(ub.start, ub.start + size_bytes), BLOCK_BYTES
    )
    if start < 0 or start + size_bytes > gm.array.size_bytes:
        report_gm_out_of_bounds(core, site, gm.array, start, start + size_bytes)
        return polled.spans
    counters = gm.array.read_bytes(start, size_bytes)
    # a core may arrive before another has zeroed the counters
    if core_count > 1 and not core.has_synced:
        counters |= GmArray("", gm.array.host).read_bytes(start, size_bytes)
    if counters.any():
        core.report_finding(NONZERO_WORKSPACE, site, name=gm.array.name)
    return polled.spans
