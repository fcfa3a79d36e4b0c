"""State that is undefined or persists between launches. Each faulty kernel has a fixed variant."""

import numpy as np
import pytest
from bench import ALL, allocate_scratch, collect_findings, create_queue, create_ramp, launch_kernel

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.runtime.config import KernelType

F, POS = asc.float32, asc.TPosition


def load_padded(local, source, count, *padding):
    asc.pipe_barrier(ALL)
    size = asc.DataCopyExtParams(1, count * 4)
    asc.data_copy_pad(local, source, size, asc.DataCopyPadExtParams(source.dtype, *padding))
    asc.pipe_barrier(ALL)


def store_tensor(target, local):
    asc.pipe_barrier(ALL)
    asc.data_copy_pad(target, local, asc.DataCopyExtParams(1, 4))
    asc.pipe_barrier(ALL)


def leave_atomic_mode_enabled(broken, x, y):
    a = allocate_scratch(asc.TPipe(), F, 64)
    load_padded(a, x, 64)
    asc.set_atomic_max(F)
    store_tensor(y, a)
    if not broken:
        asc.set_atomic_none()


def use_unset_mask(broken, x, y):
    a = asc.LocalTensor(F, POS.VECCALC, 0, 64)
    if not broken:
        asc.init_soc_state()
    load_padded(a, x, 64)
    asc.exp(a, a, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
    store_tensor(y, a)


def read_unset_size(broken, x, y):
    sized, a = asc.GlobalTensor(), allocate_scratch(asc.TPipe(), F, 64)
    sized.set_global_buffer(x.get_phy_addr(), None if broken else 64)
    asc.duplicate(a, sized[8:].get_size().cast(asc.int32).cast(F), 1)
    store_tensor(y, a)


def overlap_select_scratch(broken, x, y):
    pipe = asc.TPipe()
    a, bits = allocate_scratch(pipe, F, 64), allocate_scratch(pipe, asc.uint8, 32)
    load_padded(a, x, 64)
    asc.compare(bits, a, a, asc.CMPMODE.EQ, 64)
    asc.select(a, bits, a, a, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)
    allocate_scratch(pipe, asc.uint8, (184 if broken else 183) * 1024)
    store_tensor(y, a)


def sum_filler(broken, x, y):
    pipe = asc.TPipe()
    a, b = allocate_scratch(pipe, F, 64), allocate_scratch(pipe, F, 64)
    load_padded(a, x, 5, True, 0, 0 if broken else 3, 0.0)
    asc.mul(b, a, a, 8)
    asc.block_reduce_sum(a, b, 1, 8, 1, 1, 8)
    store_tensor(y, a)


def reduce_filler_with_maximum(broken, x, y):
    a = allocate_scratch(asc.TPipe(), F, 64)
    load_padded(a, x, 5)
    asc.reduce_max(a[8:], a, a[16:], 8)
    asc.reduce_sum(a[8:], a, a[16:], 8 if broken else 5)
    store_tensor(y, a[8:])


def read_new_buffer_after_reset(broken, x, y):
    pipe = asc.TPipe()
    load_padded(allocate_scratch(pipe, F, 64), x, 64)
    pipe.reset()
    fresh = allocate_scratch(pipe, F, 64)
    if not broken:
        load_padded(fresh, x, 64)
    asc.abs(fresh, fresh, 64)
    store_tensor(y, fresh)


def use_buffer_after_destroy(broken, x, y):
    pipe = asc.TPipe()
    a = allocate_scratch(pipe, F, 64)
    pipe.destroy()
    fresh = allocate_scratch(asc.TPipe(), F, 64)
    load_padded(a if broken else fresh, x, 64)
    store_tensor(y, fresh)


def write_no_output(broken, x, y):
    a = allocate_scratch(asc.TPipe(), F, 64)
    load_padded(a, x, 64)
    if not broken:
        store_tensor(y, a)


def truncate_fraction(broken, x, y):
    a = allocate_scratch(asc.TPipe(), F, 64)
    load_padded(a, x, 64)
    asc.muls(a[8:].reinterpret_cast(asc.int32), a.reinterpret_cast(asc.int32), 2 - broken / 2, 8)
    store_tensor(y, a)


CASES = {
    leave_atomic_mode_enabled: ("leak", "set_atomic_max"),
    use_unset_mask: ("bad-parameter", "exp"),
    read_unset_size: ("bad-parameter", "get_size"),
    overlap_select_scratch: ("overlap", "select"),
    sum_filler: ("uninitialized-read", "block_reduce_sum"),
    reduce_filler_with_maximum: ("uninitialized-read", "reduce_sum"),
    read_new_buffer_after_reset: ("uninitialized-read", "data_copy_pad"),
    use_buffer_after_destroy: ("queue-misuse", "data_copy_pad"),
    write_no_output: ("unwritten-output", "kernel"),
    truncate_fraction: ("not-portable", "muls"),
}


def collect_case_findings(body, broken, **options):
    arrays = (
        create_ramp(64),
        create_ramp(1),
        np.zeros(16, np.float32),
    )  # the last is a workspace that is not used
    return collect_findings(
        launch_kernel, lambda x, y, _unused: body(broken, x, y), *arrays, **options
    )


@pytest.mark.parametrize("body", CASES)
def test_broken_kernel_reports_one_warning_with_line(body):
    [finding] = collect_case_findings(body, broken=True)
    assert (finding.kind, finding.sites[-1].call) == CASES[body]
    assert finding.severity == "warning"


@pytest.mark.parametrize("body", CASES)
def test_repaired_kernel_reports_no_findings(body):
    assert collect_case_findings(body, broken=False) == []


@pytest.mark.parametrize("kind", KernelType)
def test_kernel_type_with_cube_cores_is_reported(kind):
    kinds = [
        finding.kind for finding in collect_case_findings(write_no_output, False, kernel_type=kind)
    ]
    assert kinds == (["not-portable"] if "AIC" in kind.name else [])


def test_launch_on_empty_array_reports_no_unwritten_output():
    assert collect_findings(launch_kernel, lambda x, y: None, create_ramp(0), create_ramp(0)) == []


def test_queues_created_in_helper_use_caller_names():
    def kernel(y):
        pipe = asc.TPipe()
        first = create_queue(pipe, POS.VECIN)
        second = create_queue(pipe, POS.VECOUT, buffers=2)
        others = [create_queue(pipe, POS.VECIN) for _ in range(2)]
        asc.printf("%s", [first, second, others])

    buffers = launch_kernel(kernel, create_ramp(1)).launches[0].cores[0].buffers
    assert [buffer.name for buffer in buffers] == [
        "first",
        "second",
        "second",
        "result",
        "result (2)",
    ]


def test_overflow_message_distinguishes_required_size_from_capacity():
    with lab.device(ub_bytes=1120):
        [finding] = collect_findings(
            launch_kernel, lambda y: allocate_scratch(asc.TPipe(), asc.uint8, 1152), create_ramp(1)
        )
    assert "at least 1,152 B of UB, and a core has 1,120 B" in finding.title
