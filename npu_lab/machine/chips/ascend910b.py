"""The Ascend 910B family (Atlas A2), as far as its vector cores go.

Sources, named in brackets below:
[ini]    the chip descriptions shipped with CANN 8.1.RC1 (`platform_config/Ascend*.ini`)
[guide]  the Ascend C programming guide, NPU architecture 2201
[fit]    fitted to the board measurements in `data/`; `docs/performance.md` gives the method
[count]  derived from the pipe counters that were published with those measurements
[devkit] the throughput appendix and the examples of the vendor's `asc-devkit`
[hixl]   the A2 benchmark that is published with CANN's `hixl`
[assumed] no source gives it

A comment that starts with a name in backticks gives the value's keyword in `lab.device`.
"""

from dataclasses import replace

from npu_lab.machine.dtypes import BY_NAME
from npu_lab.machine.spec import (
    GM,
    ChipSpec,
    CoreSpec,
    HbmSpec,
    L2Spec,
    MemorySpec,
    PipeRole,
    PipeSpec,
    PositionSpec,
    RouteSpec,
)
from npu_lab.text.i18n import N_

KIB, MIB = 2**10, 2**20

# In the order of the indices S, V, MTE2 and MTE3 that the vector opcodes use. [guide]
PIPES = (
    PipeSpec(
        "S",
        PipeRole.SCALAR,
        label=N_("S scalar"),
        unit=N_("the scalar unit"),
        summary=(N_("scalar unit: runs your loops, and hands each instruction to its pipe"),),
        trace_name="SCALAR",
        counter_name="aiv_scalar",
    ),
    PipeSpec(
        "V",
        PipeRole.COMPUTE,
        label=N_("V vector"),
        unit=N_("the vector unit"),
        summary=(N_("vector unit"), "", "exp, add, max, …", N_("256 bytes at a time")),
        trace_name="VECTOR",
        counter_name="aiv_vec",
        startup_cycles=22,  # `vector_startup_cycles`: of every instruction [fit]
        has_auto_sync=True,
    ),
    PipeSpec(
        "MTE2",
        PipeRole.LOAD,
        label=N_("MTE2 copy in"),
        unit="MTE2",
        summary=(N_("copies in"),),
        counter_name="aiv_mte2",
    ),
    PipeSpec(
        "MTE3",
        PipeRole.STORE,
        label=N_("MTE3 copy out"),
        unit="MTE3",
        summary=(N_("copies out"),),
        counter_name="aiv_mte3",
    ),
)

UB = MemorySpec(
    "UB",
    N_("Unified Buffer"),
    size_bytes=192 * KIB,  # `ub_bytes`: per core [ini]
    positions=(
        PositionSpec("VECIN", PipeRole.LOAD, producer="MTE2", consumer="V"),
        PositionSpec("VECCALC", PipeRole.COMPUTE),
        PositionSpec("VECOUT", PipeRole.STORE, producer="V", consumer="MTE3"),
    ),
    reserved_bytes=8448,  # scratch for `select` and the library [guide]
    scratch_bytes=8192,  # the part that `select` uses: from 184 KiB on [guide]
    bank_groups=16,  # [guide]
    bank_span_bytes=64 * KIB,  # [guide]
)

# Cycles for one repeat, on 16-bit and on 32-bit data [devkit].
REPEAT_CYCLES: dict[str, tuple[float, float]] = {
    "binary": (1, 1),
    "simple": (1, 1),
    "cast": (1, 1),
    "exp": (4, 2),
    "sqrt": (4, 2),
    "estimate": (1, 1),
    "div": (4, 2),
    "compare": (1, 1),
    "brcb": (1, 1),
    "repeat_reduce": (7, 7),
    "block_reduce": (7, 1),
    "pair_reduce": (1, 1),  # [assumed]
    # These are peak rates too. That they start up like any other instruction is [assumed].
    "sort": (16, 16),  # for 32 records, sorted or merged
    "gather": (12.8, 12.8),  # for 64 offsets: 5 elements a cycle
    "gatherb": (3, 3),
    "gather_mask": (2, 2),
    "transpose": (2, 2),  # for 16 blocks
}

VECTOR_CORE = CoreSpec(
    PIPES,
    memories=(UB,),
    routes=(RouteSpec(GM, "UB", "MTE2"), RouteSpec("UB", GM, "MTE3"), RouteSpec("UB", "UB", "V")),
    dtypes=tuple(BY_NAME.values()),  # a copy moves any of them [guide]
    name=N_("vector core"),
    count=40,  # `cores`: vector cores [ini]
    repeat_cycles=REPEAT_CYCLES,
)

B3 = ChipSpec(
    "910B3",
    core_kinds=(VECTOR_CORE,),
    clock_mhz=1800,  # [ini]
    hbm=HbmSpec(
        bytes_per_us=1.48e6,  # `hbm_bytes_per_us`: achieved when reading, shared by all cores [fit]
        latency_cycles=480,  # `hbm_latency_cycles`: [fit]
        write_back_cost=1.6,  # HBM time for a byte written, in bytes read [fit]
    ),
    l2=L2Spec(
        size_bytes=192 * MIB,  # `l2_bytes`: [ini]
        line_bytes=512,  # GM moves in whole lines [devkit]
        bytes_per_us=5.2e6,  # `l2_bytes_per_us`: shared by all cores [devkit]
        latency_cycles=130,  # `l2_latency_cycles`: [fit]
    ),
    # Launching
    launch_us=1.53,  # dispatch, and the kernel's own set-up [fit]
    cold_core_us=0.18,  # more for each core, on a kernel's first launch [fit]
    next_block_cycles=500,  # set-up of each block after a core's first [assumed]
    sync_all_cycles=1000,  # from the last core's arrival until all go on [assumed]
    # The scalar unit
    issue_cycles=5,  # to issue an instruction or a flag [count]
    queue_cycles=25,  # alloc_tensor, enque, deque or free_tensor [count]
    scalar_access_cycles=11.3,  # get_value or set_value, with its arithmetic [fit]
    resume_cycles=28,  # to go on after waiting for another pipe [fit]
    routine_cycles=60,  # reduce_sum, _max or _min stores its result and sets flags [fit]
    # The vector unit
    reduce_startup_cycles=24,  # more start-up, for a reduction over whole repeats [assumed]
    # Copies
    copy_cycles=21,  # the minimum for which a copy holds its pipe [fit]
    port_bytes_per_cycle=102,  # one core's loads and stores together [fit]
    store_bytes_per_cycle=64,  # one core's stores [ini]
    # Links between cards
    link_bytes_per_us=25e3,  # one way, reading between two A2 cards [hixl]
    link_latency_us=10,  # of each step of a collective; none is published [assumed]
)

# Core counts, clocks and L2 sizes are from [ini]. The bandwidth of the B4 is [assumed] to be half
# that of the others, as its nominal 0.8 TB/s is half of their 1.6.
MODELS = (
    replace(B3, name="910B1").replace_parameters(cores=48, clock_mhz=1850),
    replace(B3, name="910B2").replace_parameters(cores=48),
    B3,
    replace(B3, name="910B4").replace_parameters(
        clock_mhz=1500, l2_bytes=96 * MIB, hbm_bytes_per_us=0.74e6
    ),
)
