"""Race detection between pipes and between cores, without false positives."""

import numpy as np
import pytest
from bench import (
    ALL,
    POS,
    E,
    allocate_scratch,
    collect_finding_kinds,
    collect_findings,
    create_queue,
    create_ramp,
    launch_kernel,
    set_and_wait_flag,
)

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.runtime.config import KernelType

F32, N = asc.float32, 64
MIX = {"kernel_type": KernelType.MIX_AIV_1_0}


def run_body(body, **options):
    """The finding kinds of `body(pipe, a, b, x, y)`, with two TBufs and two arrays."""

    def kernel(x, y):
        pipe = asc.TPipe()
        body(pipe, allocate_scratch(pipe, F32, N), allocate_scratch(pipe, F32, N), x, y)

    found = collect_finding_kinds(
        launch_kernel, kernel, create_ramp(4 * N), create_ramp(4 * N), **options
    )
    return [kind for kind in found if kind != "unwritten-output"]


def chain_vector_instructions(pipe, a, b, x, y):
    asc.duplicate(a, 1.0, N)
    asc.exp(b, a, N)


def pass_through_scalar(pipe, a, b, x, y):
    asc.duplicate(a, 1.0, N)
    asc.reduce_max(b, a, b, N)
    asc.adds(a, a, b.get_value(0), N)


def load_with_flag(pipe, a, b, x, y, event=E.MTE2_V):
    asc.data_copy(a, x, N)
    set_and_wait_flag(event)
    asc.exp(b, a, N)


def pass_through_queues(pipe, a, b, x, y, store_input=False, clear_first=False):
    in_queue, out_queue = create_queue(pipe, POS.VECIN), create_queue(pipe, POS.VECOUT)
    for start in range(0, 4 * N, N):
        tile = in_queue.alloc_tensor(F32)
        if clear_first:
            asc.duplicate(tile, 0.0, N)
        asc.data_copy(tile, x[start:], N)
        in_queue.enque(tile)
        tile, result = in_queue.deque(F32), out_queue.alloc_tensor(F32)
        if store_input:
            asc.data_copy(y[start:], tile, N)
            out_queue.free_tensor(result)
            return in_queue.free_tensor(tile)
        asc.exp(result, tile, N)
        in_queue.free_tensor(tile)
        out_queue.enque(result)
        asc.data_copy(y[start:], out_queue.deque(F32), N)
        out_queue.free_tensor(result)


def cycle_flags(pipe, a, b, x, y, events=(E.MTE2_V, E.V_MTE3, E.MTE3_MTE2)):
    for start in range(0, 4 * N, N):
        asc.data_copy(a, x[start:], N)
        set_and_wait_flag(events[0])
        asc.exp(b, a, N)
        set_and_wait_flag(events[1])
        asc.data_copy(y[start:], b, N)
        set_and_wait_flag(events[2])


def enque_once_for_two_loads(pipe, a, b, x, y):
    in_queue = create_queue(pipe, POS.VECIN)
    tile = in_queue.alloc_tensor(F32)
    asc.data_copy(a, x, N)
    asc.data_copy(tile, x, N)
    in_queue.enque(tile)
    asc.add(b, a, in_queue.deque(F32), N)
    in_queue.free_tensor(tile)


def use_bound_queue(pipe, a, b, x, y):
    both = asc.TQue(handle=asc.TQueBind(POS.VECIN, POS.VECOUT, 1).to_ir())
    pipe.init_buffer(both, 2, 4 * N)
    for start in range(0, 4 * N, N):
        tile = both.alloc_tensor(F32)
        asc.data_copy(tile, x[start:], N)
        both.enque(tile)
        asc.data_copy(y[start:], both.deque(F32), N)
        both.free_tensor(tile)


def write_interleaved_lanes(pipe, a, b, x, y):
    asc.data_copy(a, x, asc.DataCopyParams(4, 1, 0, 1))
    asc.duplicate(a[8:], 0.0, 32, 1, 2, 8)


def store_and_reload(pipe, a, b, x, y, event=E.MTE3_MTE2):
    asc.duplicate(a, 1.0, N)
    set_and_wait_flag(E.V_MTE3)
    asc.data_copy(y, a, N)
    set_and_wait_flag(event)
    asc.data_copy(b, y[N - 1 :], N)


def load_twice(pipe, a, b, x, y, barrier=asc.PipeID.PIPE_MTE2):
    asc.data_copy(a, x, N)
    asc.pipe_barrier(barrier)
    asc.data_copy(a[56:], x, 8)


def read_scalar_after_load(pipe, a, b, x, y):
    asc.data_copy(a, x, N)
    a.get_value(3)


def set_value_then_store(pipe, a, b, x, y):
    for index in range(8):
        a.set_value(index, 1.0)
    asc.data_copy(y, a, 8)


def bind_options(body, **options):
    return lambda *args: body(*args, **options)


ACCEPTED = [
    chain_vector_instructions,
    pass_through_scalar,
    load_with_flag,
    pass_through_queues,
    cycle_flags,
    enque_once_for_two_loads,
    use_bound_queue,
    write_interleaved_lanes,
    store_and_reload,
    load_twice,
    read_scalar_after_load,
    set_value_then_store,
]
REJECTED = [
    bind_options(load_with_flag, event=E.V_MTE2),
    bind_options(load_with_flag, event=E.MTE2_MTE3),
    bind_options(pass_through_queues, store_input=True),
    bind_options(pass_through_queues, clear_first=True),
    bind_options(store_and_reload, event=E.MTE3_V),
    bind_options(load_twice, barrier=asc.PipeID.PIPE_V),
    bind_options(cycle_flags, events=(E.MTE2_V, E.V_MTE3, E.MTE3_V)),
    bind_options(cycle_flags, events=(E.MTE2_V, E.V_MTE3, E.V_MTE2)),
]


@pytest.mark.parametrize("body", ACCEPTED)
def test_synchronized_kernel_reports_no_race(body):
    assert run_body(body) == []


@pytest.mark.parametrize("body", REJECTED)
def test_missing_synchronization_reports_one_race(body):
    assert run_body(body) == ["race"]


@pytest.mark.parametrize(
    "body", [chain_vector_instructions, read_scalar_after_load, set_value_then_store]
)
def test_unordered_vector_and_scalar_work_races_without_auto_sync(body):
    assert run_body(body, auto_sync=False) == ["race"]


@pytest.mark.parametrize("body", [cycle_flags, pass_through_queues])
def test_explicit_flags_suffice_without_auto_sync(body):
    assert run_body(body, auto_sync=False) == []


def test_scalar_wait_orders_all_later_instructions():
    assert run_body(bind_options(load_with_flag, event=E.MTE2_S)) == []


def test_ordering_by_implicit_flags_reports_warning():
    def lucky(pipe, a, b, x, y):
        read_scalar_after_load(pipe, a, b, x, y)
        asc.exp(b, a, N)

    assert run_body(lucky) == ["not-portable"]


def test_race_reports_both_lines_and_count():
    def kernel(x):
        tile = allocate_scratch(asc.TPipe(), F32, N)
        for _ in range(3):
            asc.data_copy(tile, x, N)
            asc.exp(tile[8:], tile[8:], 16)
            asc.pipe_barrier(ALL)

    [race] = collect_findings(launch_kernel, kernel, create_ramp(N), cores=4)
    assert [site.call for site in race.sites] == ["data_copy", "exp"]
    assert "reads tile[8:24]" in race.message and "Seen 12 times on 4 cores" in race.message


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("deadlock", lambda: asc.wait_flag(E.MTE2_V, 0)),
        ("deadlock", lambda: (asc.set_flag(E.MTE2_V, 0), asc.wait_flag(E.MTE2_V, 1))),
        ("deadlock", lambda: (asc.set_flag(E.V_S, 1), asc.set_flag(E.V_S, 1))),
        ("leak", lambda: asc.set_flag(E.V_S, 1)),
        ("bad-parameter", lambda: asc.set_flag(E.V_S, 8)),
        ("bad-parameter", lambda: asc.pipe_barrier(asc.PipeID.PIPE_S)),
        ("deadlock", asc.sync_all),
    ],
)
def test_flag_misuse_reports_expected_kind(kind, body):
    assert collect_finding_kinds(launch_kernel, body) == [kind]


def store_range(y, start, count):
    local = allocate_scratch(asc.TPipe(), F32, N)
    asc.duplicate(local, asc.get_block_idx(), N)
    asc.pipe_barrier(ALL)
    asc.data_copy_pad(y[start:], local, asc.DataCopyExtParams(1, count * 4))
    return local


def test_adjacent_unaligned_stores_of_different_cores_do_not_race():
    assert (
        collect_finding_kinds(
            launch_kernel,
            lambda y: store_range(y, asc.get_block_idx() * 3, 3),
            create_ramp(12),
            cores=4,
        )
        == []
    )


def test_shared_element_reports_cross_core_race():
    [race] = collect_findings(
        launch_kernel,
        lambda y: store_range(y, asc.get_block_idx() * 3, 4),
        create_ramp(13),
        cores=4,
    )
    assert race.kind == "core-race" and "y[3:4]" in race.title.replace("a0", "y")


def exchange_between_cores(y, z, barriers=(True, True)):
    core = asc.get_block_idx()
    local = store_range(y, core * 8, 8)
    for wanted in barriers:
        asc.sync_all() if wanted else asc.pipe_barrier(ALL)
        if wanted is barriers[0]:
            asc.data_copy(local[8:], y[(core + 1) % 4 * 8 :], 8)
    asc.pipe_barrier(ALL)
    asc.data_copy(z[core * 16 :], local, 16)


def test_sync_all_orders_cores_and_preserves_ub():
    z = create_ramp(64)
    assert not launch_kernel(exchange_between_cores, create_ramp(32), z, cores=4, **MIX).findings
    assert z[::8].tolist() == [0, 1, 1, 2, 2, 3, 3, 0]


def test_sync_all_rejects_more_blocks_than_cores():
    with lab.device(cores=3):
        assert collect_finding_kinds(
            launch_kernel, exchange_between_cores, create_ramp(32), create_ramp(64), cores=4, **MIX
        ) == ["deadlock"]


@pytest.mark.parametrize("odd_one", [0, 2, 3])
@pytest.mark.parametrize("calls", [0, 1, 3])
def test_unequal_sync_all_counts_are_reported(odd_one, calls):
    def kernel():
        for _ in range(calls if asc.get_block_idx() == odd_one else 2):
            asc.sync_all()

    assert collect_finding_kinds(launch_kernel, kernel, cores=4, **MIX) == ["deadlock"]


def test_sync_all_does_not_order_core_outside_used_cores():
    def kernel(flags, y, writer):
        core = asc.get_block_idx()
        local = store_range(y, 0, 8 if core == writer else 0)
        if core < 2:
            asc.sync_all(flags, local[32:].reinterpret_cast(asc.int32), 2)
            asc.data_copy(local, y, 8)

    for writer, expected in ((1, []), (2, ["core-race"])):
        body = bind_options(kernel, writer=writer)
        assert (
            collect_finding_kinds(
                launch_kernel, body, np.zeros(16, np.int32), create_ramp(8), cores=3
            )
            == expected
        )
    assert collect_finding_kinds(
        launch_kernel, body, np.ones(16, np.int32), create_ramp(8), cores=3
    ) == ["core-race"]


def flush_cache(y):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, y, asc.DcciDst.CACHELINE_OUT)


@pytest.mark.parametrize(("pitch", "expected"), [(8, ["core-race"]), (16, [])])
def test_scalar_writes_to_shared_cache_line_race(pitch, expected):
    def kernel(y):
        y.set_value(asc.get_block_idx() * pitch, y.get_value(asc.get_block_idx() * pitch) + 1.0)

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(32), cores=2) == expected


@pytest.mark.parametrize("flushes", [True, False])
def test_scalar_write_is_visible_to_other_cores_only_after_flush(flushes):
    def kernel(y):
        if asc.get_block_idx() == 0:
            y.set_value(0, 5.0)
            if flushes:
                flush_cache(y)
        asc.sync_all()
        y.get_value(0)

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(16), cores=2, **MIX) == (
        [] if flushes else ["core-race"]
    )


@pytest.mark.parametrize("flushes", [True, False])
def test_copy_and_scalar_cache_are_incoherent_without_flush(flushes):
    def write_then_load(pipe, a, b, x, y):
        y.set_value(1, 5.0)
        if flushes:
            flush_cache(y)
        asc.data_copy(a, y, 8)

    def read_a_stale_line(pipe, a, b, x, y):
        asc.duplicate(a, y.get_value(1), 8)
        set_and_wait_flag(E.V_MTE3)
        asc.data_copy(y, a, 8)
        if flushes:
            flush_cache(y)
        y.get_value(2)

    assert run_body(write_then_load) == run_body(read_a_stale_line) == ([] if flushes else ["race"])


def test_replay_propagates_stale_value():
    @asc.jit(auto_sync=False)
    def kernel(x, y):
        x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        y_gm.set_global_buffer(y)
        pipe = asc.TPipe()
        a, b = allocate_scratch(pipe, F32, N), allocate_scratch(pipe, F32, N)
        asc.data_copy(a, x_gm, N)
        asc.duplicate(b, a.get_value(0), N)
        set_and_wait_flag(E.V_MTE3)
        asc.data_copy(y_gm, b, N)

    def host(x):
        y = np.zeros_like(x)
        kernel[1](x, y)
        return y

    with lab.device(strict=False):
        assert (lab.profile(host, create_ramp(N)).output == 1).all()
    replayed = lab.replay(host, create_ramp(N))
    assert np.isnan(replayed.output).all() and "possible outcome" in repr(replayed)


@pytest.mark.parametrize(
    ("used_cores", "first", "expected"),
    [(2, 16, []), (2, 8, ["uninitialized-read"]), (1, 16, ["core-race"])],
)
def test_software_barrier_clobbers_ub_workspace_and_counts_only_used_cores(
    used_cores, first, expected
):
    def kernel(counters):
        local = allocate_scratch(asc.TPipe(), asc.int32, 32)
        asc.duplicate(local, 1, 32)
        asc.sync_all(counters, local, used_cores)
        asc.printf("%d", local.get_value(first))

    assert collect_finding_kinds(launch_kernel, kernel, np.zeros(16, np.int32), cores=2) == expected


@pytest.mark.parametrize(("waits", "expected"), [(True, []), (False, ["core-race"])])
def test_unsynchronized_clearing_of_barrier_counters_is_reported(waits, expected):
    def kernel(counters):
        local = allocate_scratch(asc.TPipe(), asc.int32, 16)
        if asc.get_block_idx() == 0:
            asc.duplicate(local, 0, 16)
            set_and_wait_flag(E.V_MTE3)
            asc.data_copy(counters, local, 16)
        if waits:
            asc.sync_all()
        asc.sync_all(counters, local)

    assert (
        collect_finding_kinds(launch_kernel, kernel, np.ones(16, np.int32), cores=2, **MIX)
        == expected
    )


def create_ordered_body(order):
    """Return the advice for `order`: load, enque, deque, Compute, Enque, Deque, store."""

    def kernel(x, y):
        pipe = asc.TPipe()
        inward, outward = create_queue(pipe, POS.VECIN), create_queue(pipe, POS.VECOUT)
        for start in (0, N):
            a, b = inward.alloc_tensor(F32), outward.alloc_tensor(F32)
            for step in order:
                if step == "l":
                    asc.data_copy(a, x[start:], N)
                elif step == "e":
                    inward.enque(a)
                elif step == "d":
                    a = inward.deque(F32)
                elif step == "C":
                    asc.exp(b, a, N)
                elif step == "E":
                    outward.enque(b)
                elif step == "D":
                    b = outward.deque(F32)
                else:
                    asc.data_copy(y[start:], b, N)
            inward.free_tensor(a)
            outward.free_tensor(b)

    return [
        finding.advice
        for finding in collect_findings(
            launch_kernel, kernel, create_ramp(2 * N), create_ramp(2 * N)
        )
    ]


@pytest.mark.parametrize(
    ("orders", "words"),
    [
        (["eldCEDs", "edlCEDs", "ledECDs", "ledEDCs"], "move the enque on line"),
        (["leCdEDs", "lCedEDs", "ledCEsD", "ledCsED"], "nothing wait until its deque"),
        (["lCEDs", "ledCs"], "add "),
    ],
)
def test_advice_distinguishes_misplaced_from_missing_enque(orders, words):
    assert create_ordered_body("ledCEDs") == []
    for order in orders:
        [advice] = create_ordered_body(order)
        assert words in advice
