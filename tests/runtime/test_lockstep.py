"""Cores that run together leave exactly what they would have left one by one."""

import logging
import random

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops
from npu_lab.runtime.lockstep import FallbackReason, LockstepGroup
from npu_lab.runtime.recording import record_tapes

N, ALL = 64, asc.PipeID.PIPE_ALL
RIGHT = """exp add fill scale_by_data add_index sum max select strided accumulate cast
    skip_odd_blocks skip_late skip_by_data lookup count_by_block""".split()  # noqa: SIM905
WRONG = ["no_barrier", "garbage", "outside_ub", "outside_gm", "shared_output", "divide_by_block"]
SERIAL = ["atomic", "printf", "clean_one_line"]


@asc.jit
def work(steps: asc.ConstExpr[tuple], a, b, bits, x_gm, y_gm, start):
    block = asc.get_block_idx()
    for index in asc.static_range(len(steps)):
        step = steps[index]
        if step == "exp":
            asc.mins(a, a, 3.0, N)
            asc.exp(a, a, N)
        if step == "add":
            asc.add(a, a, b, N)
        if step == "fill":
            asc.duplicate(b, start.cast(asc.float32), N)
        if step == "scale_by_data":
            asc.muls(a, a, 1.0 / (b.get_value(3) * b.get_value(3) + 1.0), N)
        if step == "add_index":
            a.set_value(5, asc.ceildiv(start, 7).cast(asc.float32) - a.get_value(5))
        if step == "sum":
            asc.whole_reduce_sum(b, a, 37, 1, 1, 1, 8)
        if step == "max":
            asc.reduce_max(b, a, b[N:], N)
        if step == "select":
            asc.compare(bits, a, b, asc.CMPMODE.GT, N)
            asc.select(a, bits, b, 0.5, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, N)
        if step == "strided":
            asc.mul(a, a, b, [0x00FF00FF0F, 0], 1, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))
        if step == "accumulate":
            asc.add(b, a, b, 8, 8, asc.BinaryRepeatParams(1, 1, 1, 0, 1, 0))
        if step == "cast":
            asc.cast(b, a, asc.RoundMode.CAST_FLOOR, N)
        if step == "skip_odd_blocks":
            if block % 2 == 0:
                asc.abs(a, a, N)
        if step == "skip_late":
            if start < 11 * N:
                asc.relu(a, a, N)
        if step == "skip_by_data":
            if a.get_value(0) > 1.5:
                asc.adds(a, a, 1.0, N)
        if step == "lookup":
            asc.adds(a, a, x_gm.get_value(block * 3), N)
        if step == "count_by_block":
            asc.muls(a, a, 2.0, N - block // 3 * 8)
        if step == "garbage":
            asc.add(a, a, a[N:], N)
        if step == "outside_ub":
            asc.abs(a, a, N + block // 4 * 200)
        if step == "outside_gm":
            asc.adds(a, a, x_gm.get_value(start + 2 * N), N)
        if step == "shared_output":
            y_gm.set_value(0, 1.0)
        if step == "divide_by_block":
            asc.adds(a, a, (8 // (block - 2)).cast(asc.float32), N)
        if step == "printf":
            asc.printf("%d ", start)
        if step == "clean_one_line":
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, x_gm[start:])


@asc.jit
def kernel(x, y, total, in_place: asc.ConstExpr[bool], steps: asc.ConstExpr[tuple]):
    x_gm, y_gm, pipe = asc.GlobalTensor(), asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x)
    if in_place:
        x_gm.set_global_buffer(y)
    y_gm.set_global_buffer(y)
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 5 * N * 4)
    a = buffer.get_with_offset(2 * N, 0, asc.float32)
    b = buffer.get_with_offset(2 * N, 2 * N * 4, asc.float32)
    bits = buffer.get_with_offset(32, 4 * N * 4, asc.uint8)
    asc.duplicate(a, 1.0, N)
    asc.duplicate(b, 0.25, N)
    for start in range(asc.get_block_idx() * N, total, asc.get_block_num() * N):
        left = total - start
        size = asc.DataCopyExtParams(1, (N if left > N else left) * 4)
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(a, x_gm[start:], size, asc.DataCopyPadExtParams(asc.float32))
        if steps.count("no_barrier") == 0:
            asc.pipe_barrier(ALL)
        work(steps, a, b, bits, x_gm, y_gm, start)
        asc.pipe_barrier(ALL)
        if steps.count("atomic") > 0:
            asc.set_atomic_add(asc.float32)
        asc.data_copy_pad(y_gm[start:], a, size)
        asc.set_atomic_none()


def launch_kernel(x, blocks, in_place, steps):
    y = x.copy()
    kernel[blocks](x, y, x.size, in_place, steps)
    return y


def run_serially(*args, **kwargs):
    """A tape needs every instruction of every block, so it never takes the fast path."""
    return record_tapes(*args, **kwargs)[0]


def capture_outcome(call, *args, **kwargs):
    try:
        run = call(*args, **kwargs)
    except lab.KernelError as error:
        run = error.run
    cores = [core for launch in run.launches for core in launch.cores]
    facts = {
        "output": None if run.output is None else run.output.tobytes(),
        "findings": [finding.message for finding in run.findings],
        "printed": [launch.printed for launch in run.launches],
        "time": run.time_us,
        "records": [[(r.site, r.action, r.flag, r.repeats) for r in c.records] for c in cores],
        "transfers": [[t._replace(array=t.array.name) for t in c.transfers] for c in cores],
        "rest": [(core.block, core.buffers, core.control_data) for core in cores],
    }
    return facts, len({id(core.records) for core in cores}) < len(cores)


def create_random_case(seed):
    choose = random.Random(seed)
    steps = choose.choices(RIGHT, k=choose.randint(1, 5))
    if seed % 3 == 0:
        steps.insert(choose.randrange(len(steps)), choose.choice(WRONG + SERIAL))
    size = choose.randrange(6, 30) * N - choose.choice([0, 0, 8, 24])
    x = np.random.default_rng(seed).standard_normal(size).astype(np.float32)
    return x, choose.choice([4, 5, 7, 12, 70]), seed % 4 == 1, tuple(steps)


def test_random_kernels_match_serial_path():
    together = wrong = 0
    for seed in range(90):
        with lab.device(strict=seed % 2 == 0):
            fast, was_together = capture_outcome(
                lab.profile, launch_kernel, *create_random_case(seed)
            )
            slow, _ = capture_outcome(run_serially, launch_kernel, *create_random_case(seed))
        assert fast == slow, (seed, create_random_case(seed)[1:])
        together, wrong = together + was_together, wrong + bool(slow["findings"])
    assert together > 35 and wrong > 12


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("shape", [(130, 100), (41, 768)])
def test_operators_run_in_lockstep_and_match_serial_path(shape, dtype):
    x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    for operator, args in (ops.exp, [x]), (ops.softmax, [x]), (ops.layer_norm, [x, x[0], x[1]]):
        fast, was_together = capture_outcome(lab.profile, operator, *args, cores=8)
        assert was_together and fast == capture_outcome(run_serially, operator, *args, cores=8)[0]


@pytest.mark.parametrize(
    "step, reason",
    [
        ("atomic", FallbackReason.ATOMIC_STORE),
        ("printf", FallbackReason.PER_CORE_VALUE),
        ("clean_one_line", FallbackReason.PER_CORE_VALUE),
        ("garbage", FallbackReason.FINDING),
        ("exp", None),
    ],
)
def test_a_fallback_logs_its_reason(step, reason, caplog):
    with caplog.at_level(logging.DEBUG, "npu_lab.runtime.lockstep"), lab.device(strict=False):
        lab.profile(launch_kernel, np.ones(8 * N, np.float32), 4, False, (step,))
    assert caplog.messages == ([f"kernel runs serially: {reason.value}"] if reason else [])


def test_a_bug_in_the_fast_path_warns_and_keeps_the_result(monkeypatch):
    monkeypatch.setattr(LockstepGroup, "trace_transfer", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="(?s)fast path failed.*ZeroDivisionError"):
        y = launch_kernel(np.zeros(8 * N, np.float32), 4, False, ("exp",))
    assert (y == 1).all()


SEEN = []


class Counts:
    calls = 0


def append(block):
    SEEN.append(block)


def count(block):
    Counts.calls += 1


def show(block):
    print("a block")


@pytest.mark.parametrize("side_effect", [append, count, show])
def test_python_side_effects_run_once_per_block(side_effect, capsys):
    @asc.jit
    def noting(note: asc.ConstExpr[object]):
        note(1)

    SEEN.clear()
    Counts.calls = 0
    lab.profile(lambda: noting[8](side_effect))
    assert len(SEEN) + Counts.calls + capsys.readouterr().out.count("a block") == 8


def test_the_instruction_limit_counts_every_core():
    x = np.ones(40 * N, np.float32)
    needed = lab.profile(launch_kernel, x, 8, False, ("skip_odd_blocks",)).instructions
    with lab.device(max_instructions=needed):
        launch_kernel(x, 8, False, ("skip_odd_blocks",))
    with lab.device(max_instructions=needed - 1), pytest.raises(lab.KernelError, match="its limit"):
        launch_kernel(x, 8, False, ("skip_odd_blocks",))
