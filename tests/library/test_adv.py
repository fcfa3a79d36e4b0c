"""The routines that pyasc wraps, against float64 NumPy. The rest are tested from C++."""

import math

import numpy as np
import pytest
from bench import ALL, allocate_scratch, collect_findings, launch_kernel, sample_normal

import npu_lab as lab
import npu_lab.asc as asc

FLOAT_DTYPES = pytest.mark.parametrize("dtype", [np.float16, np.float32])


def run_routine(body, outputs, inputs, room=0, cores=1, **options):
    """`body(*outputs, *inputs, tmp)` on unwritten outputs. Each core has a row of every array."""

    def kernel(*tensors):
        pipe, arrays = asc.TPipe(), [*outputs, *inputs]
        sizes = [array.size // cores for array in arrays]
        local = [allocate_scratch(pipe, gm.dtype, size) for gm, size in zip(tensors, sizes)]
        own = [gm[asc.get_block_idx() * size :] for gm, size in zip(tensors, sizes)]
        for tensor, gm, size in list(zip(local, own, sizes))[len(outputs) :]:
            asc.data_copy(tensor, gm, size)
        asc.pipe_barrier(ALL)
        body(*local, allocate_scratch(pipe, asc.uint8, room) if room else None)
        asc.pipe_barrier(ALL)
        for tensor, gm, size in list(zip(local, own, sizes))[: len(outputs)]:
            asc.data_copy(gm, tensor, size)

    return launch_kernel(kernel, *outputs, *inputs, cores=cores, **options)


def assert_close(actual, expected):
    step = 1e-3 if actual.dtype == np.float16 else 2e-6
    np.testing.assert_allclose(actual.reshape(np.shape(expected)), expected, rtol=step, atol=step)


@FLOAT_DTYPES
@pytest.mark.parametrize(
    ("routine", "exact", "least"),
    [(asc.adv.tanh, np.tanh, (1024, 256)), (asc.adv.erf, np.vectorize(math.erf), (2048, 768))],
)
def test_scratch_size_changes_time_but_not_result(dtype, routine, exact, least):
    x, least = 3 * sample_normal(1008, dtype), least[dtype is np.float32]
    results, times = [np.empty_like(x), np.empty_like(x)], []
    for y, room in zip(results, (least, 0)):
        done = run_routine(
            lambda y, x, tmp: routine(y, x, 1008, tmp), [y], [x], room, auto_sync=False
        )
        assert not done.findings
        times.append(len(done.launches[0].cores[0].records))
    assert_close(results[0], exact(x.astype(np.float64)))
    assert results[0].tobytes() == results[1].tobytes() and times[0] > 3 * times[1]
    [finding] = collect_findings(
        run_routine, lambda y, x, tmp: routine(y, x, None, tmp), [y], [x], least - 32
    )
    assert f"needs {least:,} bytes of scratch" in finding.title


def test_tanh_cancels_for_tiny_inputs_and_records_call_site():
    x, y = np.float32([1e-8, 1e-5, *[0] * 6]), np.empty(8, np.float32)
    records = run_routine(lambda y, x, _: asc.adv.tanh(y, x), [y], [x]).launches[0].cores[0].records
    assert y[0] == 0 and y[1] == pytest.approx(1.0013e-5, rel=1e-4)
    steps = [record for record in records if record.api == "Tanh"]
    assert len(steps) == 7 and all("asc.adv.tanh(y, x)" in step.site.text for step in steps)


def test_routine_without_scratch_requires_free_ub():
    x = sample_normal(64)
    spare = lab.current_device().chip.ub_bytes - 512 - 256
    assert not run_routine(lambda y, x, _: asc.adv.tanh(y, x), [x + 0], [x], spare).findings
    [finding] = collect_findings(
        run_routine, lambda y, x, _: asc.adv.tanh(y, x), [x + 0], [x], spare + 32
    )
    assert finding.kind == "ub-overflow" and "leave 224 free" in finding.title


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (lambda y, x, _: asc.adv.tanh(y, x, 64, x.reinterpret_cast(asc.uint8)), "overlap"),
        (
            lambda y, x, tmp: asc.adv.tanh(y, x, 64, tmp.reinterpret_cast(asc.half)),
            "dtype-mismatch",
        ),
        (lambda y, x, tmp: asc.adv.tanh(y, x, 72, tmp), "out-of-bounds"),
        (lambda y, x, tmp: asc.adv.tanh(y, x, 56, tmp), "uninitialized-read"),
        (lambda y, x, tmp: (asc.adv.tanh(y, x, 64, tmp), tmp.get_value(0)), "uninitialized-read"),
        (lambda y, x, tmp: (asc.abs(y, x, 64), asc.adv.tanh(y, y, 64, tmp)), "overlap"),
    ],
)
def test_routine_validates_operands(body, expected):
    assert (
        collect_findings(run_routine, body, [sample_normal(64)], [sample_normal(64)], 256)[0].kind
        == expected
    )


def test_xor_is_composed_of_bitwise_instructions():
    a, b, y = np.random.default_rng(0).integers(0, 2**16, (3, 400), np.uint16)
    assert not run_routine(
        lambda y, a, b, tmp: asc.adv.xor(y, a, b, 400, tmp), [y], [a, b], 256
    ).findings
    assert (y == a ^ b).all()


@FLOAT_DTYPES
@pytest.mark.parametrize(("m", "k"), [(1, 16), (300, 16), (9, 208), (2, 4112)])
def test_softmax_outputs_sums_and_maxima(dtype, m, k):
    x = 4 * sample_normal((4 * m, k), dtype)
    y, (sums, maxima) = np.empty_like(x), np.empty((2, 4 * m, 32 // x.itemsize), dtype)

    def body(y, sums, maxima, x, _tmp):
        asc.adv.softmax(y, sums, maxima, x, asc.adv.SoftmaxTiling(src_m=m, src_k=k))

    assert not run_routine(body, [y, sums, maxima], [x], cores=4).findings
    wide = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    assert_close(y, wide / wide.sum(axis=1, keepdims=True))
    assert_close(sums[:, -1], wide.sum(axis=1))
    assert (maxima == x.max(axis=1, keepdims=True)).all()


@FLOAT_DTYPES
@pytest.mark.parametrize(
    ("rows", "h", "at_once", "basic"), [(5, 16, 2, False), (3, 2064, 3, False), (16, 192, 8, True)]
)
def test_rmsnorm_pass_count_depends_on_scratch_size(dtype, rows, h, at_once, basic):
    x, gamma = sample_normal((3 * rows, h), dtype), np.tile(sample_normal(h, dtype, 1), 3)
    y, room = np.empty_like(x), 4 * (4 // x.itemsize * at_once * h + 8)

    def body(y, x, gamma, tmp):
        shape = {"b_length": 1, "s_length": rows, "h_length": h, "original_h_length": h}
        tiling = asc.adv.RmsNormTiling(
            **shape, reciprocal_of_h_length=1 / h, main_bs_length=at_once
        )
        asc.adv.rmsnorm(y, x, gamma, 0.25, tiling, tmp, basic)

    assert not run_routine(body, [y], [x, gamma], room, cores=3, auto_sync=False).findings
    wide = x.astype(np.float64)
    assert_close(y, wide / np.sqrt((wide**2).mean(axis=1, keepdims=True) + 0.25) * gamma[:h])
    assert (
        "scratch"
        in collect_findings(run_routine, body, [y], [x, gamma], room - 32, cores=3)[0].title
    )


def test_empty_tiling_is_reported():
    def body(y, x, _tmp):
        asc.adv.softmax(y, y, y, x, asc.adv.SoftmaxTiling())

    assert (
        "`src_m` of softmax is 0"
        in collect_findings(run_routine, body, [sample_normal(8)], [sample_normal(8)])[0].title
    )


@pytest.mark.parametrize(
    ("scale", "given", "expected"), [(10.0, [0.25, 0.35, 13], [2, 4, 127]), (1.0, [2.5004], [2])]
)
def test_quant_computes_in_float16(scale, given, expected):
    x, y = np.float32(given + [0] * (32 - len(given))), np.empty(32, np.int8)
    assert not run_routine(lambda y, x, _: asc.adv.quant(y, x, scale, 0.0), [y], [x]).findings
    assert y[: len(given)].tolist() == expected
    assert (
        "does not fit"
        in collect_findings(run_routine, lambda y, x, _: asc.adv.quant(y, x, 7e4, 0.0), [y], [x])[
            0
        ].title
    )


def test_exercise_rejects_high_level_api():
    def host(x):
        y = np.empty_like(x)

        @asc.jit
        def kernel():
            pipe = asc.TPipe()
            a, b = allocate_scratch(pipe, asc.float32, 8), allocate_scratch(pipe, asc.float32, 8)
            asc.adv.tanh(a, b)

        kernel[1]()
        return y

    assert "calls `tanh`, a high-level API" in str(lab.check("sigmoid", host))
