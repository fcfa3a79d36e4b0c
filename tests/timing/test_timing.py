"""The timing model: each effect on the smallest kernel that shows it, and the lessons' claims."""

import random
from dataclasses import replace

import numpy as np
import pytest
from bench import launch_kernel

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops, timing
from npu_lab.asc.runtime import config
from npu_lab.machine.trace import MTE2, Action, S, V
from npu_lab.timing.memory import Channel

CHIP = lab.current_device().chip
MIB = 2**20


def create_ub_tensor(address, count=4096):
    return asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, address, count)


def run_body(body, *arrays, blocks=1, **device):
    """Profile `body(x_gm)` as a kernel, with `strict=False`."""

    @asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0)
    def kernel(x):
        x_gm = asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        body(x_gm)

    def host():
        for array in arrays or [np.zeros(65536, np.float32)]:
            kernel[blocks](array)

    with lab.device(strict=False, **device):
        return lab.profile(host)


def get_first_core(body, **options):
    return run_body(body, **options).timelines[0].cores[0]


def get_cycle_span(core, call):
    step = [record.call for record in core.trace.records].index(call)
    return core.start_cycle[step], core.end_cycle[step]


def load_tile(x_gm):
    asc.data_copy(create_ub_tensor(0), x_gm, 4096)


def estimate_time_us(host, shape, **options):
    return lab.estimate(host, lab.placeholder(shape, np.float16), **options).time_us


@pytest.mark.parametrize("second, conflict", [(16384, 64), (16384 + 256, 0), (0, 0)])
def test_sources_at_512_byte_multiples_cause_bank_conflict(second, conflict):
    cost = get_first_core(
        lambda x: asc.add(
            create_ub_tensor(65536), create_ub_tensor(0), create_ub_tensor(second), 4096
        )
    ).costs[0]
    assert cost.conflict_cycles == conflict
    assert cost.vector_cycles == CHIP.vector_startup_cycles + 64 + conflict


@pytest.mark.parametrize("stride, cycles", [(16, 8), (8, 4), (17, 1)])
def test_even_block_stride_causes_bank_conflict(stride, cycles):
    params = asc.UnaryRepeatParams(stride, 1, 8, 8)
    cost = get_first_core(
        lambda x: asc.relu(create_ub_tensor(65536), create_ub_tensor(0), 64, 1, params)
    ).costs[0]
    assert cost.vector_cycles - cost.startup_cycles == cycles


@pytest.mark.parametrize("with_flag", [False, True])
def test_vector_pipe_waits_for_load_only_with_flag(with_flag):
    def body(x_gm):
        load_tile(x_gm)
        if with_flag:
            asc.set_flag(asc.HardEvent.MTE2_V, 0)
            asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        asc.exp(create_ub_tensor(0), create_ub_tensor(0), 4096)

    core = get_first_core(body)
    assert (get_cycle_span(core, "exp")[0] >= get_cycle_span(core, "data_copy")[1]) == with_flag
    assert ((V, "MTE2") in {(stall.pipe, stall.cause) for stall in core.stalls}) == with_flag


@pytest.mark.parametrize("address, waits", [(0, True), (65536, False)])
def test_get_value_waits_for_overlapping_load(address, waits):
    core = get_first_core(lambda x: (load_tile(x), create_ub_tensor(address).get_value(0)))
    assert (get_cycle_span(core, "get_value")[0] >= get_cycle_span(core, "data_copy")[1]) == waits


def test_get_value_delays_next_load_until_vector_work_ends():
    core = get_first_core(
        lambda x: (
            asc.exp(create_ub_tensor(65536), create_ub_tensor(65536), 4096),
            create_ub_tensor(32768).get_value(0),
            load_tile(x),
        )
    )
    assert get_cycle_span(core, "data_copy")[0] > get_cycle_span(core, "exp")[1]
    assert [stall.cause for stall in core.stalls if stall.pipe == S][0] == "V"


def test_misaligned_burst_transfers_extra_line():
    runs = [
        run_body(lambda x: asc.data_copy(create_ub_tensor(0), x[skip:], 512), warm=False)
        for skip in (0, 8)
    ]
    assert [run.timelines[0].hbm_read_bytes for run in runs] == [2048, 2560]


def test_later_launch_hits_l2_for_same_host_memory():
    x = np.zeros(8192, np.float32)
    run = run_body(load_tile, x, x.reshape(2, -1), x[4096:], x.copy(), warm=False)
    assert [line.hbm_read_bytes for line in run.timelines] == [16384, 0, 16384, 16384]


def test_l2_bypass_load_reads_hbm_on_warm_device():
    def body(x_gm):
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
        load_tile(x_gm)

    assert run_body(load_tile).timelines[0].hbm_busy_us == 0
    assert run_body(body).timelines[0].hbm_read_bytes == 16384


def test_only_evicted_l2_lines_are_written_back():
    def body(x_gm):
        for start in range(0, 65536, 4096):
            asc.data_copy(x_gm[start:], create_ub_tensor(0), 4096)

    line = run_body(body, l2_bytes=65536).timelines[0]
    assert (line.hbm_read_bytes, line.hbm_write_bytes) == (0, 3 * 65536)


def test_cores_share_memory_bandwidth():
    alone, together = (
        run_body(load_tile, blocks=n, l2_bytes_per_us=2e5).timelines[0] for n in (1, 40)
    )
    assert together.time_us - together.launch_us >= 40 * 16384 / 2e5
    assert not alone.cores[0].memory_wait_cycles and together.cores[-1].memory_wait_cycles


def test_surplus_blocks_run_in_waves():
    cores = run_body(load_tile, blocks=3, cores=2).timelines[0].cores
    assert [core.core for core in cores] == [0, 1, 0]
    assert cores[2].begin_cycle > cores[0].finish_cycle


def test_sync_all_waits_for_slowest_core():
    def body(x_gm):
        if asc.get_block_idx() == 1:
            asc.exp(create_ub_tensor(0), create_ub_tensor(0), 4096)
        asc.sync_all()
        load_tile(x_gm)

    idle, busy = run_body(body, blocks=2).timelines[0].cores
    assert (
        get_cycle_span(idle, "data_copy")[0] > get_cycle_span(busy, "exp")[1] + CHIP.sync_all_cycles
    )


def test_trace_with_missing_records_is_scheduled():
    x = np.zeros((1, 32000), np.float32)
    trace = lab.profile(ops.softmax, x, method="split", cores=3).launches[0]
    chance = random.Random(0)
    for _ in range(50):
        cores = [
            replace(core, records=[record for record in core.records if chance.random() < 0.7])
            for core in trace.cores[: chance.randrange(4)]
        ]
        line = timing.schedule_launch(replace(trace, cores=cores, finished=False))
        assert line.launch_us <= line.time_us < 100
        assert [len(core.end_cycle) for core in line.cores] == [len(c.records) for c in cores]


def test_busy_time_and_stalls_sum_to_pipe_time():
    core = lab.profile(ops.exp, np.zeros(8192, np.float32), tile=512, cores=1).timelines[0].cores[0]
    for pipe, action in ((V, Action.VECTOR), (MTE2, Action.LOAD)):
        steps = [step for step, record in enumerate(core.trace.records) if record.action == action]
        busy = sum(core.busy_cycles[step] for step in steps)
        idle = sum(s.cycles for s in core.stalls if s.pipe == pipe and s.step <= steps[-1])
        assert busy == pytest.approx(core.pipe_busy_cycles[pipe])
        assert busy + idle == pytest.approx(core.end_cycle[steps[-1]])


def test_channel_reservations_match_cycle_by_cycle_model():
    chance, channel, taken = random.Random(0), Channel(512, line_bytes=512), set()
    for _ in range(300):
        cycle, lines = chance.randrange(2000), chance.randrange(1, 9)
        end = channel.reserve_interval(cycle, lines)
        while lines:
            lines -= cycle not in taken
            taken.add(cycle)
            cycle += 1
        assert end == cycle


def test_small_tiles_are_latency_bound():
    small, large = (estimate_time_us(ops.exp, MIB, tile=tile, cores=4) for tile in (128, 8192))
    assert small > 3 * large


def estimate_double_buffering_gain(host, shape, **options):
    single, double = (
        estimate_time_us(host, shape, buffers=buffers, **options) for buffers in (1, 2)
    )
    return single / double


def test_double_buffering_speeds_up_exp_on_few_cores():
    assert estimate_double_buffering_gain(ops.exp, MIB, tile=4096, cores=4) > 1.4


def test_double_buffering_gain_is_small_for_row_synchronous_softmax():
    options = {"method": "online", "tile": 1024, "cores": 4}
    assert estimate_double_buffering_gain(ops.softmax, (64, 1024), **options) < 1.15


def test_double_buffering_has_no_gain_when_memory_is_saturated():
    assert estimate_double_buffering_gain(ops.exp, 2**28, tile=8192) == pytest.approx(1, abs=0.03)


def test_flushed_scalar_cache_line_is_fetched_again():
    def cycles(line):
        def kernel(x):
            for _ in range(100):
                x.get_value(0)
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, x[line * 16 :])

        return launch_kernel(kernel, np.zeros(32, np.float32)).timelines[0].cycles

    assert cycles(0) - cycles(1) == pytest.approx(99 * lab.current_device().chip.l2_latency_cycles)
