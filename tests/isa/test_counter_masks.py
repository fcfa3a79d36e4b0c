"""Counter mode, in which the mask is the total element count."""

import numpy as np
import pytest
from bench import create_ramp, run_in_ub
from isa_bench import collect_body_finding_kinds, collect_body_findings, create_zeros

import npu_lab.asc as asc

DENSE = asc.UnaryRepeatParams()


def enter_counter_mode(total):
    asc.set_mask_count()
    asc.set_vector_mask(total, dtype=asc.float32, mode=asc.MaskMode.COUNTER)


def leave_counter_mode():
    asc.set_mask_norm()
    asc.reset_mask()


@pytest.mark.parametrize("total", [0, 5, 64, 70, 128])
def test_counter_mode_derives_repeats_and_applies_strides(total):
    def body(dst, src):
        enter_counter_mode(total)
        asc.adds(dst, src, 0.5, 0, 1, asc.UnaryRepeatParams(1, 1, 8, 16), is_set_mask=False)
        leave_counter_mode()

    out, x = run_in_ub(body, create_zeros(128), create_ramp(192))
    assert (out[:total] == np.r_[x[:64], x[128:]][:total] + 0.5).all() and not out[total:].any()


def test_counter_mode_allows_more_than_255_repeats():
    def body(x):
        asc.set_mask_count()
        asc.abs(x, x, [17000, 0], 1, DENSE)
        leave_counter_mode()

    [out] = run_in_ub(body, -create_ramp(17008))
    assert (out > 0).sum() == 17000


def test_call_site_is_decoded_per_mask_mode():
    def body(x):
        for counts in (False, True, False):
            if counts:
                asc.set_mask_count()
            asc.adds(x, x, 1.0, [3, 0], 1, DENSE)
            leave_counter_mode()

    assert run_in_ub(body, create_zeros(8))[0][:4].tolist() == [3, 3, 1, 0]


def test_counter_mode_sum_writes_result_for_partial_repeat():
    def body(whole, blocks, src):
        enter_counter_mode(70)
        asc.repeat_reduce_sum(whole, src, 1, 0, 1, 1, 1, 8, is_set_mask=False)
        asc.block_reduce_sum(blocks, src, 1, [70, 0], 1, 1, 8)
        leave_counter_mode()

    whole, blocks, x = run_in_ub(body, create_zeros(8), create_zeros(16), create_ramp(72))
    assert whole[:3].tolist() == [x[:64].sum(), x[64:70].sum(), 0]
    assert blocks[7:10].tolist() == [x[56:64].sum(), x[64:70].sum(), 0]


def test_copy_applies_element_count_to_each_repeat():
    def body(dst, src):
        enter_counter_mode(72)
        asc.copy(dst, src, 0, 2, asc.CopyRepeatParams(1, 1, 9, 0), is_set_mask=False)
        leave_counter_mode()

    out, x = run_in_ub(body, create_zeros(144), create_ramp(72))
    assert (out.reshape(2, 72) == x).all()


@pytest.mark.parametrize(("ends", "expected"), [(False, ["leak"]), (True, [])])
def test_counter_mode_at_exit_is_reported_unless_count_form_resets_it(ends, expected):
    def body(_fresh, x):
        enter_counter_mode(8)
        asc.adds(x, x, 1.0, 999, is_set_mask=False)
        if ends:
            asc.abs(x, x, 8)

    assert collect_body_finding_kinds(body, create_ramp(8)) == expected


@pytest.mark.parametrize(("total", "expected"), [(70, []), (71, ["uninitialized-read"])])
def test_lanes_past_element_count_are_not_read(total, expected):
    def body(fresh, dst):
        src = fresh(asc.float32, 72)
        asc.duplicate(src, 1.0, 70)
        enter_counter_mode(total)
        asc.abs(dst, src, 0, 1, DENSE, is_set_mask=False)
        leave_counter_mode()

    assert collect_body_finding_kinds(body, create_zeros(72)) == expected


@pytest.mark.parametrize(
    ("sets_mask", "words"), [(False, "no count of elements"), (True, "number of lanes")]
)
def test_lane_mask_in_counter_mode_is_reported(sets_mask, words):
    def body(_fresh, x):
        asc.set_mask_count()
        asc.abs(x, x, 8, 1, DENSE, is_set_mask=sets_mask)
        leave_counter_mode()

    [finding] = collect_body_findings(body, create_ramp(8))
    assert words in finding.title
