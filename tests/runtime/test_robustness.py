"""Nothing that a kernel does may wreck the notebook that launched it."""

import _thread
import signal
import threading

import numpy as np
import pytest
from bench import (
    POS,
    allocate_scratch,
    collect_findings,
    create_queue,
    create_ramp,
    launch_kernel,
    run_in_ub,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.runtime.config import KernelType

MIX = {"kernel_type": KernelType.MIX_AIV_1_0}


def spin():
    while asc.get_block_idx() >= 0:
        pass


def interrupt():
    _thread.interrupt_main()
    spin()


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and then no interrupt would arrive."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("core", [0, 2])
@pytest.mark.parametrize(
    ("accident", "error"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: asc.wait_flag(asc.HardEvent.V_S), lab.KernelError),
        (interrupt, KeyboardInterrupt),
    ],
)
def test_launch_succeeds_after_failure_between_barriers(core, accident, error):
    def kernel():
        asc.sync_all()
        if asc.get_block_idx() == core:
            accident()
        asc.sync_all()

    threads = set(threading.enumerate())
    with pytest.raises(error):
        launch_kernel(kernel, cores=4, **MIX)
    assert set(threading.enumerate()) <= threads
    assert run_in_ub(lambda x: asc.muls(x, x, 2.0, 8), create_ramp(8))[0][7] == 16


def test_a_kernel_without_a_barrier_starts_no_thread():
    seen = set()
    launch_kernel(lambda: seen.add(threading.current_thread()), cores=8)
    assert seen == {threading.current_thread()}


def barriers_for_ever():
    while True:
        asc.pipe_barrier(asc.PipeID.PIPE_V)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("kernel", [barriers_for_ever, spin])
def test_endless_kernel_stops_at_instruction_limit(kernel, strict):
    assert lab.current_device().max_instructions >= 2_000_000
    with lab.device(strict=strict, max_instructions=1000):
        message = collect_findings(launch_kernel, kernel)[0].message
    assert "1,000 instructions" in message and "max_instructions" in message


def test_endless_printf_output_is_truncated(capsys):
    def kernel():
        while True:
            asc.printf("x" * 1000)

    with lab.device(max_instructions=2000):
        collect_findings(launch_kernel, kernel)
    printed = capsys.readouterr().out
    assert len(printed) < 600_000 and printed.endswith("...\n")


def test_loop_reuses_records_of_select_and_invalid_instruction():
    def kernel():
        local = allocate_scratch(asc.TPipe(), asc.float32, 64)
        bits = local[56:].reinterpret_cast(asc.uint8)
        for _tile in range(5):
            asc.select(local, bits, local, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 8)
            asc.duplicate(local, 0.0, 8, 200, 1, 0)

    run = launch_kernel(kernel)
    assert len(set(run.launches[0].cores[0].records)) == 2
    assert [finding.count for finding in run.findings] == [5]


NUMBER = st.sampled_from(
    [0, 1, 1, 2, 3, 8, 8, 8, 16, 32, 64, 64, 100, 128, 255, 300, -1, 2**31 - 1]
)
SMALL = st.sampled_from([0, 1, 1, 1, 2, 8, 8])
LOCAL = st.tuples(
    st.just("local"), st.integers(0, 5), st.sampled_from([0, 0, 0, 0, 8, 16, 64, 1, -8])
)
GLOBAL = st.tuples(st.just("global"), st.integers(0, 1), NUMBER)
JUNK = st.sampled_from([None, 1.5, float("nan"), "x", [1, 2, 3], {}, asc.float32, np.ones(2)])
MASK = NUMBER | st.lists(st.integers(0, 2**64 - 1), min_size=2, max_size=2)
EVENT, QUEUE = st.sampled_from(asc.HardEvent), st.tuples(st.just("queue"), st.integers(0, 1))
UNARY = st.builds(asc.UnaryRepeatParams, SMALL, SMALL, SMALL, SMALL)
BINARY = st.builds(asc.BinaryRepeatParams, *[SMALL] * 6)
BURSTS = st.builds(asc.DataCopyExtParams, SMALL, NUMBER, SMALL, SMALL)
PAD = st.builds(asc.DataCopyPadExtParams, st.just(asc.float32), st.booleans(), SMALL, SMALL)
ANY, DTYPE = LOCAL | GLOBAL, st.sampled_from([asc.float32, asc.float32, asc.float16, asc.uint8])
FORMS = [
    ("exp", LOCAL, LOCAL, NUMBER),
    ("rsqrt", LOCAL, LOCAL, MASK, SMALL, UNARY),
    ("add", LOCAL, LOCAL, LOCAL, NUMBER),
    ("max", LOCAL, LOCAL, LOCAL, MASK, SMALL, BINARY),
    ("axpy", LOCAL, LOCAL, NUMBER, MASK, SMALL, UNARY),
    ("duplicate", LOCAL, NUMBER, NUMBER),
    ("duplicate", LOCAL, NUMBER, MASK, SMALL, SMALL, SMALL),
    ("cast", LOCAL, LOCAL, st.sampled_from(asc.RoundMode), NUMBER),
    ("cast", LOCAL, LOCAL, st.sampled_from(asc.RoundMode), MASK, SMALL, UNARY),
    ("brcb", LOCAL, LOCAL, SMALL, st.builds(asc.BrcbRepeatParams, SMALL, SMALL)),
    ("compare", LOCAL, LOCAL, LOCAL, st.sampled_from(asc.CMPMODE), NUMBER),
    ("select", LOCAL, LOCAL, LOCAL, LOCAL, st.sampled_from(asc.SelMode), NUMBER),
    ("reduce_sum", LOCAL, LOCAL, LOCAL, MASK, SMALL, SMALL),
    ("reduce_max", LOCAL, LOCAL, LOCAL, NUMBER, st.booleans()),
    (
        "whole_reduce_min",
        LOCAL,
        LOCAL,
        MASK,
        SMALL,
        SMALL,
        SMALL,
        SMALL,
        st.sampled_from(asc.ReduceOrder),
    ),
    ("block_reduce_sum", LOCAL, LOCAL, SMALL, MASK, SMALL, SMALL, SMALL),
    ("pair_reduce_sum", LOCAL, LOCAL, SMALL, MASK, SMALL, SMALL, SMALL),
    ("data_copy", ANY, ANY, NUMBER | st.builds(asc.DataCopyParams, SMALL, SMALL, SMALL, SMALL)),
    ("data_copy_pad", LOCAL, GLOBAL, BURSTS, PAD),
    ("data_copy_pad", GLOBAL, LOCAL, BURSTS),
    ("set_atomic_add", DTYPE),
    ("set_flag", EVENT, SMALL),
    ("wait_flag", EVENT, SMALL),
    ("pipe_barrier", st.sampled_from(asc.PipeID)),
    ("sync_all",),
    ("dump_tensor", ANY, SMALL, NUMBER),
    ("data_cache_clean_and_invalid", st.sampled_from(asc.CacheLine), GLOBAL),
    (".get_value", ANY, NUMBER),
    (".set_value", ANY, NUMBER, NUMBER),
    (".alloc_tensor", QUEUE, DTYPE),
    (".deque", QUEUE, DTYPE),
    (".enque", QUEUE, LOCAL),
    (".free_tensor", QUEUE, LOCAL),
]
CALL = st.one_of([st.tuples(st.just(name), *parts) for name, *parts in FORMS])


def perform(calls, *arrays):
    pipe = asc.TPipe()
    things = {
        "global": arrays,
        "queue": [create_queue(pipe, position, 2, 1024) for position in (POS.VECIN, POS.VECOUT)],
        "local": [
            allocate_scratch(pipe, dtype, 600)
            for dtype in (asc.uint8, asc.float16, *[asc.float32] * 4)
        ],
    }

    def resolve(argument):
        if type(argument) is not tuple:
            return argument
        thing = things[argument[0]][-1 - argument[1]]
        return thing[argument[2] :] if len(argument) > 2 else thing

    for name, *args in calls:
        args = [resolve(argument) for argument in args]
        result = getattr(args.pop(0) if name[0] == "." else asc, name.lstrip("."))(*args)
        if isinstance(result, asc.LocalTensor):
            things["local"].append(result)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(CALL, min_size=1, max_size=10),
    st.none() | JUNK,
    st.sampled_from(["strict", "lenient", "replay"]),
)
def test_any_sequence_of_calls_ends_in_a_result_or_a_kernel_error(calls, junk, mode):
    if junk is not None and len(calls[-1]) > 2:
        calls[-1] = (*calls[-1][:-1], junk)

    def host():
        launch_kernel(
            lambda *arrays: perform(calls, *arrays),
            create_ramp(300),
            create_ramp(300),
            cores=2,
            **MIX,
        )

    with lab.device(strict=mode == "strict"):
        try:
            run = (lab.replay if mode == "replay" else lab.profile)(host)
        except lab.KernelError as error:
            run = error.run
    assert run.time_us > 0
    assert all("Try: " in finding.message for finding in run.findings)
