"""Diagnoses of real mistakes, in pyasc and in Ascend C."""

import threading

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.checking.host_call import call_host

CPP_KERNEL = """
#include "kernel_operator.h"
using namespace AscendC;
extern "C" __global__ __aicore__ void apply(GM_ADDR x, GM_ADDR y) {
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 256);
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    yGm.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> tile = buffer.Get<float>();
    DataCopy(tile, xGm, 64);
    PipeBarrier<PIPE_ALL>();
    BODY
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, tile, 64);
}
"""


@asc.jit
def apply(x, y, formula: asc.ConstExpr[object]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 64)
    asc.data_copy(tile, x_gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    formula(tile)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, tile, 64)


@asc.jit
def rough_reciprocal(tile):
    asc.reciprocal(tile, tile, 64)


@asc.jit
def log_of_exp(tile):
    asc.exp(tile, tile, 64)
    asc.ln(tile, tile, 64)


def check_answer(launch, reference, values):
    def host(x):
        y = np.empty_like(x)
        launch(x, y)
        return y

    inputs = [lab.cases.Inputs([(64,)], values, [np.float32])]
    exercise = lab.Exercise("diagnosed", "A formula.", inputs, reference, lab.Tolerance(1e-5, 1e-6))
    return repr(lab.check(exercise, host))


@pytest.fixture(params=["pyasc", "cpp"])
def create_launch(request, tmp_path):
    """Return a function that gives a launch and the spelling of a call, in one language."""

    def create(formula, cpp_body, call_name):
        if request.param == "pyasc":
            return lambda x, y: apply[1](x, y, formula), call_name
        (tmp_path / "apply.cpp").write_text(CPP_KERNEL.replace("BODY", cpp_body))
        kernel = lab.load_ascendc(tmp_path / "apply.cpp").apply
        return lambda x, y: kernel[1](x, y), call_name.capitalize()

    return create


def test_estimate_is_named_in_the_kernels_language(create_launch):
    launch, name = create_launch(rough_reciprocal, "Reciprocal(tile, tile, 64);", "reciprocal")
    verdict = check_answer(launch, lambda x: 1 / x, lab.cases.uniform(1, 2))
    assert f"`{name}`, which is only an estimate" in verdict


def test_exp_is_reported_only_if_it_overflows(create_launch):
    body = "Exp(tile, tile, 64); PipeBarrier<PIPE_V>(); Ln(tile, tile, 64);"
    launch, name = create_launch(log_of_exp, body, "exp")
    overflowed = check_answer(launch, lambda x: x, lab.cases.exactly([100, 200, 300]))
    assert f"`{name}` overflows on 300: its limit in float32 is 88.72" in overflowed
    underflowed = check_answer(launch, lambda x: x, lab.cases.exactly([-100, -200, 20]))
    assert "logarithm of a number that is not positive" in underflowed
    assert f"`{name}` overflows" not in underflowed


def test_uninitialized_memory_is_not_called_an_overflow():
    def launch(x, y):
        apply[1](np.empty_like(x), y, log_of_exp)

    verdict = check_answer(launch, lambda x: x, lab.cases.uniform(1, 2))
    assert "is nan" in verdict and "overflow" not in verdict


def test_call_host_poisons_empty_arrays_without_patching_numpy():
    original, seen = np.empty, []

    def record_numpy():
        import numpy

        seen.append(numpy.empty)

    def host():
        thread = threading.Thread(target=record_numpy)
        thread.start()
        thread.join()
        return np.empty(2**20, np.float32)

    assert np.isnan(call_host(host, (), {}, {}).outputs[0]).all()
    assert seen == [original] and np.empty is original
