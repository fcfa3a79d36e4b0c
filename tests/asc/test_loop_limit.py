"""A loop with no bound is stopped if it makes no progress, whatever it runs."""

import itertools

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setattr("npu_lab.runtime.progress.MIN_TIMEOUT_SECONDS", 0.2)


@asc.jit
def does_nothing(x):
    while True:
        pass


@asc.jit
def forgets_to_count(x):
    done, total = 0, asc.number(0.0, asc.float32)
    while done < 64:
        total = total + 1.0


@asc.jit
def counts_for_ever(x):
    for _ in itertools.count():
        pass


def run_infinite_loop(done):
    while done < 1:
        done *= 2


@asc.jit
def spins_in_a_helper(x):
    run_infinite_loop(0)


@asc.jit(kernel_type=asc.runtime.config.KernelType.MIX_AIV_1_0)
def spins_while_another_core_waits(x):
    if asc.get_block_idx() == 2:
        run_infinite_loop(0)
    asc.sync_all()


@pytest.mark.parametrize(
    "kernel, line",
    [
        (does_nothing, "while True:"),
        (forgets_to_count, "while done < 64:"),
        (counts_for_ever, "for _ in itertools.count():"),
        (spins_in_a_helper, "while done < 1:"),
        (spins_while_another_core_waits, "while done < 1:"),
    ],
)
def test_infinite_loop_reports_deadlock_with_line(kernel, line):
    with lab.device(max_instructions=1000), pytest.raises(lab.KernelError) as raised:
        kernel[4](np.zeros(8, np.float32))
    finding = raised.value.findings[0]
    assert (finding.kind, finding.sites[0].text) == ("deadlock", line)
    assert lab.ops.exp(np.zeros(8, np.float32)).tolist() == [1] * 8


def run_slow_finite_loop():
    count = 0
    while count < 3:
        count += sum(range(20_000)) > 0


@asc.jit
def bounded(x):
    for _ in range(700):
        run_slow_finite_loop()
    asc.printf("done")


def test_bounded_loop_around_short_while_loops_may_exceed_timeout():
    with lab.device(max_instructions=1000):
        assert lab.profile(lambda: bounded[1](np.zeros(8, np.float32))).findings == []


def fill_gm_slowly(x_gm):
    index = 0
    while index < 900:
        run_slow_finite_loop()
        x_gm.set_value(index, 1.0)
        index += 1


@asc.jit
def walks_through_gm(x):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    fill_gm_slowly(x_gm)


def test_while_loop_accessing_new_addresses_may_exceed_timeout():
    x = np.zeros(900, np.float32)
    with lab.device(max_instructions=1000):
        lab.profile(walks_through_gm[1], x)
    assert x.all()
