"""Each rule fires on a slow kernel, and following it saves about what it promised."""

import numpy as np
import pytest
from sample_kernels import add_rms_norm, floats, in_gm, run_top_k
from slow_kernels import run_in_chunks, run_on_slow_memory, run_twice, run_variant

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops
from npu_lab.profiler.advice import RULES

# kind: host, elements, slow settings, the change, a word of the message, a word of the first line
CASES = {
    "small-copies": (run_variant, 2**16, {"tile": 64}, {"tile": 4096}, "256 B", "data_copy"),
    "one-buffer": (
        run_variant,
        2**18,
        {"buffers": 1, "habit": "exp"},
        {"buffers": 2},
        "`in_queue`",
        "init_buffer",
    ),
    "barriers": (
        run_variant,
        2**18,
        {"habit": "barrier"},
        {"habit": ""},
        "16 times",
        "pipe_barrier",
    ),
    "scalar-loop": (
        run_variant,
        2**12,
        {"habit": "scalar loop", "tile": 1024},
        {"habit": ""},
        "8,192",
        "get_value",
    ),
    "scalar-stalls": (
        run_variant,
        2**16,
        {"habit": "get_value"},
        {"habit": "brcb"},
        "`get_value`",
        "reduce_sum",
    ),
    "repeated-passes": (run_top_k, 32000, {}, {"chunk": 1280}, "48 times", "reduce_max"),
    "tiny-instructions": (
        run_variant,
        2**17,
        {"habit": "tiny"},
        {"habit": ""},
        "64 vector",
        "muls",
    ),
    "bank-conflicts": (
        run_variant,
        2**17,
        {"habit": "same banks"},
        {"habit": "other banks"},
        "`add`",
        "asc.add",
    ),
    "repeated-reads": (
        run_variant,
        2**18,
        {"habit": "three reads"},
        {"habit": ""},
        "2 MiB",
        "x_gm",
    ),
    "unaligned-bursts": (
        run_on_slow_memory,
        40 * 2**13,
        {"habit": "offset", "tile": 512, "cores": 40},
        {"habit": ""},
        "80%",
        "data_copy",
    ),
    "idle-cores": (
        run_variant,
        40 * 2**13,
        {"cores": 2},
        {"cores": 40},
        "2 of the 40",
        "kernel[cores]",
    ),
    "imbalance": (run_variant, 2**18, {"share": 4096}, {"share": None}, "Core 3", "kernel[cores]"),
    "extra-waves": (
        run_variant,
        200 * 4096,
        {"cores": 200},
        {"cores": 40},
        "5 waves",
        "kernel[cores]",
    ),
    "round-trip": (run_twice, 2**18, {}, {"fused": True}, "`half_done`", "x_gm"),
    "many-launches": (run_in_chunks, 2**17, {"parts": 8}, {"parts": 1}, "8 times", "kernel[cores]"),
}


def get_advice_by_kind(run):
    return {advice.kind: advice for advice in run.advice}


def test_every_rule_has_a_case():
    assert set(RULES) == set(CASES)


@pytest.mark.parametrize("kind", CASES)
def test_actual_saving_is_near_estimated_saving(kind):
    host, size, slow, change, word, line = CASES[kind]
    x = np.ones(size + 8, np.float32)
    before, after = lab.profile(host, x, **slow), lab.profile(host, x, **slow | change)
    advice = get_advice_by_kind(before)[kind]
    assert word in advice.message
    assert line in advice.sites[0].text
    assert kind not in get_advice_by_kind(after)
    # Doing all rows at once also spares their instructions, which the stall's price leaves out.
    most = 2.5 if kind == "scalar-stalls" else 1.7
    assert 0.6 < (before.time_us - after.time_us) / advice.saving_us < most


def test_single_long_row_gets_split_advice():
    x = np.random.default_rng(0).random(32000, np.float32)
    before, after = lab.profile(run_top_k, x), lab.profile(run_top_k, x, cores=25)
    np.testing.assert_array_equal(after.output, np.sort(x)[:-49:-1])
    saving_us = get_advice_by_kind(before)["idle-cores"].saving_us
    assert 0.6 < (before.time_us - after.time_us) / saving_us < 1.7


def test_small_savings_are_reported_if_sum_is_significant():
    run = lab.profile(add_rms_norm, np.ones((128, 8192), np.float16))
    assert run.time_us > 1.5 * run.report().bound_us
    assert set(get_advice_by_kind(run)) == {"imbalance", "scalar-stalls"}
    assert all(advice.share < 0.1 for advice in run.advice)


def test_the_largest_saving_comes_first():
    run = lab.profile(run_variant, np.ones(2**15 + 8, np.float32), tile=64, buffers=1, cores=1)
    savings = [advice.saving_us for advice in run.advice]
    assert len(savings) >= 3
    assert savings == sorted(savings, reverse=True)
    assert savings[0] < run.time_us


def test_a_second_buffer_is_not_advised_when_memory_is_already_saturated():
    x = np.ones(40 * 2**16 + 8, np.float32)
    with lab.device(hbm_bytes_per_us=0.4e6, l2_bytes=2**20):
        run = lab.profile(run_variant, x, buffers=1, cores=40)
    assert run.report().limit == "memory"
    assert run.pipe_busy_us["V"] < 0.1 * run.time_us
    assert not run.advice


def test_a_second_buffer_is_not_advised_when_ub_has_no_room_for_it():
    run = lab.profile(run_variant, np.ones(2**18 + 8, np.float32), "exp", 2**13, 1, 2)
    with lab.device(ub_bytes=128 * 1024):
        cramped = lab.profile(run_variant, *run.args)
    assert "one-buffer" in get_advice_by_kind(run)
    assert "one-buffer" not in get_advice_by_kind(cramped)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "shape", [(1,), (7, 83), (41, 768), (32, 64, 128), (999, 999), (2048, 768)]
)
@pytest.mark.parametrize("operator", [ops.exp, ops.softmax, ops.layer_norm])
def test_our_operators_get_no_advice(operator, shape, dtype):
    parameters = [np.ones(shape[-1], dtype)] * 2 if operator is ops.layer_norm else []
    assert not lab.profile(operator, np.ones(shape, dtype), *parameters).advice


def test_a_softmax_split_over_the_cores_gets_no_advice():
    assert not lab.profile(ops.softmax, np.ones((1, 1, 32000), np.float16)).advice


def test_stall_without_reduction_gets_no_reduction_advice():
    @asc.jit
    def merges(suspends: asc.ConstExpr[bool]):
        pipe = asc.TPipe()
        runs, merged = floats(pipe, 256), floats(pipe, 256)
        asc.duplicate(runs, 0.0, 256)
        lists = asc.MrgSortSrcList(asc.float32, runs, runs[64:], runs[128:], runs[192:])
        for _ in range(200):
            asc.mrg_sort(merged, lists, asc.MrgSort4Info([32, 32, 32, 32], suspends))

    suspended, flowing = lab.profile(merges[1], True), lab.profile(merges[1], False)
    assert suspended.time_us > 1.1 * flowing.time_us
    assert "scalar-stalls" not in get_advice_by_kind(suspended)


def test_library_softmax_gets_no_repeated_passes_advice():
    @asc.jit
    def repeat_softmax(x):
        pipe, x_gm = asc.TPipe(), in_gm(x)
        rows, sums, maxima = floats(pipe, 64 * 64), floats(pipe, 64 * 8), floats(pipe, 64 * 8)
        asc.data_copy(rows, x_gm, 64 * 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for _ in range(50):
            asc.adv.softmax(rows, sums, maxima, rows, asc.adv.SoftmaxTiling(src_m=64, src_k=64))

    run = lab.profile(repeat_softmax[1], np.ones(64 * 64, np.float32))
    assert "repeated-passes" not in get_advice_by_kind(run)


@pytest.mark.parametrize(
    "kind, names",
    [("scalar-stalls", ["whole_reduce_sum", "brcb"]), ("repeated-passes", ["sort32", "mrg_sort"])],
)
def test_advice_names_functions_that_exist(kind, names):
    host, size, slow, *_rest = CASES[kind]
    advice = get_advice_by_kind(lab.profile(host, np.ones(size + 8, np.float32), **slow))[kind]
    for name in names:
        assert f"{name}`" in advice.message and callable(getattr(asc, name))
