"""The TPipe's layout of UB, and the bookkeeping of its queues."""

import pytest
from bench import (
    POS,
    E,
    allocate_scratch,
    collect_finding_kinds,
    collect_findings,
    create_queue,
    launch_kernel,
)

import npu_lab as lab
import npu_lab.asc as asc

F32 = asc.float32


def test_buffers_are_block_aligned_and_contiguous():
    def kernel():
        pipe = asc.TPipe()
        ping_pong = create_queue(pipe, POS.VECOUT, 2, 33)
        assert allocate_scratch(pipe, F32, 1).get_phy_addr() == 128
        for expected in (0, 64, 0):
            tensor = ping_pong.alloc_tensor(F32)
            assert (tensor.get_phy_addr(), tensor.get_size()) == (expected, 16)
            ping_pong.free_tensor(tensor)

    assert launch_kernel(kernel).ub_peak_bytes == 160


def test_ub_holds_exactly_192_kib():
    assert (
        collect_finding_kinds(launch_kernel, lambda: create_queue(asc.TPipe(), POS.VECIN, 2, 98304))
        == []
    )
    with pytest.raises(lab.KernelError) as raised:
        launch_kernel(lambda: create_queue(asc.TPipe(), POS.VECIN, 2, 98305))
    assert raised.value.findings[0].kind == "ub-overflow"
    assert raised.value.run.ub_peak_bytes == 196608 + 64


def test_reset_restarts_allocation_at_address_zero():
    def kernel():
        pipe = asc.TPipe()
        for _ in range(10):
            large = create_queue(pipe, POS.VECIN, 1, 150_000)
            large.free_tensor(large.alloc_tensor(F32))
            pipe.reset()

    assert collect_finding_kinds(launch_kernel, kernel) == []


def test_queue_is_fifo_and_reports_its_state():
    def kernel():
        fifo = create_queue(asc.TPipe(), POS.VECIN, 2, 32, depth=2)
        assert fifo.has_idle_buffer() and fifo.vacant_in_que() and not fifo.has_tensor_in_que()
        first, second = fifo.alloc_tensor(F32), fifo.alloc_tensor(F32)
        fifo.enque(second)
        fifo.enque(first)
        assert not fifo.has_idle_buffer() and fifo.get_tensor_count_in_que() == 2
        for address in (32, 0):
            tensor = fifo.deque(F32)
            assert tensor.get_phy_addr() == address
            fifo.free_tensor(tensor)

    assert collect_finding_kinds(launch_kernel, kernel) == []


def test_depth_zero_fills_a_tensor_in_place():
    def kernel():
        in_place, tensor = (
            create_queue(asc.TPipe(), POS.VECIN, 1, 64, depth=0),
            asc.LocalTensor(F32),
        )
        in_place.alloc_tensor(tensor)
        in_place.enque(tensor)
        in_place.deque(tensor)
        assert tensor.get_size() == 16
        in_place.free_tensor(tensor)

    assert collect_finding_kinds(launch_kernel, kernel) == []


@pytest.mark.parametrize(("buffers", "expected"), [(8, []), (9, ["queue-misuse"])])
def test_input_buffers_share_eight_event_ids(buffers, expected):
    def kernel():
        many = create_queue(asc.TPipe(), POS.VECIN, buffers)
        for _ in range(20):
            many.free_tensor(many.alloc_tensor(F32))

    assert collect_finding_kinds(launch_kernel, kernel) == expected


@pytest.mark.parametrize(
    ("kind", "misuse"),
    [
        ("queue-misuse", lambda pipe, q, t: (q.free_tensor(t), asc.duplicate(t[8:], 0.0, 8))),
        ("queue-misuse", lambda pipe, q, t: (q.free_tensor(t), t.set_value(0, 1.0))),
        ("queue-misuse", lambda pipe, q, t: (q.free_tensor(t), q.enque(t))),
        ("queue-misuse", lambda pipe, q, t: (q.enque(t), q.enque(t))),
        ("queue-misuse", lambda pipe, q, t: (q.enque(t), q.free_tensor(t))),
        ("queue-misuse", lambda pipe, q, t: q.free_tensor(allocate_scratch(pipe, F32, 8))),
        ("queue-misuse", lambda pipe, q, t: q.deque(F32)),
        ("queue-misuse", lambda pipe, q, t: asc.TQue(POS.VECIN, 1).alloc_tensor(F32)),
        ("queue-misuse", lambda pipe, q, t: asc.TBuf(POS.VECCALC).get(F32)),
        ("deadlock", lambda pipe, q, t: q.alloc_tensor(F32)),
        ("deadlock", lambda pipe, q, t: (q.free_tensor(t), asc.set_flag(E.V_MTE2, 0))),
        ("leak", lambda pipe, q, t: q.enque(t)),
        ("bad-parameter", lambda pipe, q, t: asc.TPipe()),
        ("bad-parameter", lambda pipe, q, t: create_queue(pipe, POS.VECIN, 1, 0)),
        ("bad-parameter", lambda pipe, q, t: create_queue(pipe, POS.VECIN, 64, 32)),
        ("bad-parameter", lambda pipe, q, t: asc.TQue(POS.VECIN)),
        ("overlap", lambda pipe, q, t: asc.LocalTensor(F32, POS.VECCALC, 0, 8)),
    ],
)
def test_queue_misuse_is_reported_at_call_site(kind, misuse):
    def kernel():
        pipe = asc.TPipe()
        in_queue = create_queue(pipe, POS.VECIN)
        misuse(pipe, in_queue, in_queue.alloc_tensor(F32))

    [finding] = collect_findings(launch_kernel, kernel)
    assert finding.kind == kind
    assert all("npu_lab" not in site.file.rpartition("tests")[2] for site in finding.sites)


def test_wrapped_bound_queue_shares_state():
    def kernel():
        bound = asc.TQueBind(POS.VECIN, POS.VECOUT, 1)
        wrapped = asc.TQue(handle=bound.to_ir())
        asc.TPipe().init_buffer(wrapped, 1, 32)
        wrapped.free_tensor(bound.alloc_tensor(F32))

    assert collect_finding_kinds(launch_kernel, kernel) == []


def test_buffer_reallocated_after_reset_is_mapped_once():
    def kernel():
        pipe = asc.TPipe()
        for _row in range(3):
            allocate_scratch(pipe, F32, 8)
            pipe.reset()

    assert len(launch_kernel(kernel).launches[0].cores[0].buffers) == 1


def test_free_all_event_is_not_portable():
    assert collect_finding_kinds(
        launch_kernel, lambda: create_queue(asc.TPipe(), POS.VECIN).free_all_event()
    ) == ["not-portable"]
