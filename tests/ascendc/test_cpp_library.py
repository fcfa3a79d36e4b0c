"""Sorting, gathering, bits and the high-level APIs from C++, against NumPy and against pyasc.

Each case is a few statements on the tensors `a`, `b`, `c` (given) and `x`, `y`, `z` (results), and
runs for half and for float. `least` is the scratch that the host's helper asks for.
"""

import math

import numpy as np
import pytest
from bench import collect_findings, run_in_ub

import npu_lab as lab
import npu_lab.asc as asc

N = 2048  # elements of 4 bytes in each tensor
KERNEL = """
#include "tiling/library.h"
struct Dims {
    int64_t dims[4];
    __aicore__ size_t GetDimNum() const { return 4 - !dims[3] - !dims[2] - !dims[1]; }
    __aicore__ int64_t GetDim(size_t axis) const { return dims[axis]; }
};
template <class T> __aicore__ inline void Run(GM_ADDR memory, int which, uint32_t missing)
{
    GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)memory);
    TPipe pipe;
    TBuf<> buf, tmpBuf;
    constexpr uint32_t n = 8192 / sizeof(T), S = sizeof(T);
    pipe.InitBuffer(buf, 6 * 8192);
    auto a = buf.Get<T>(), b = a[n], c = a[2 * n], x = a[3 * n], y = a[4 * n], z = a[5 * n];
    auto ints = [](auto t) __aicore__ { return t.template ReinterpretCast<int32_t>(); };
    auto words = [](auto t) __aicore__ { return t.template ReinterpretCast<uint32_t>(); };
    auto shorts = [](auto t) __aicore__ { return t.template ReinterpretCast<int16_t>(); };
    auto bytes = [](auto t) __aicore__ { return t.template ReinterpretCast<int8_t>(); };
    uint32_t most = 0, least = 0;
    uint64_t kept;
    auto tmp = [&]() __aicore__ {
        pipe.InitBuffer(tmpBuf, least - missing);
        return tmpBuf.Get<uint8_t>();
    };
    DataCopy(a, gm, 6 * n);
    PipeBarrier<PIPE_ALL>();
    switch (which) {
    %s
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(gm[3 * n], x, 3 * n);
}
extern "C" __global__ __aicore__ void each(GM_ADDR memory, int which, int missing, int size)
{
    size == 2 ? Run<half>(memory, which, missing) : Run<float>(memory, which, missing);
}
"""


def compute_sigmoid(v):
    return 1 / (1 + np.exp(-v))


def compute_gelu(v):
    return v * compute_sigmoid(1.59576912 * (v + 0.044715 * v**3))


def compute_softmax(v):
    return np.exp(v) / np.exp(v).sum(axis=1, keepdims=True)


def view_matrix(v, rows, pitch, width=None):
    return v[: rows * pitch].reshape(rows, pitch)[:, :width]


def compute_layer_norm(v, gamma, beta):
    rstd = (v.var(axis=1) + 0.25) ** -0.5
    width = v.shape[1]
    return (v - v.mean(axis=1)[:, None]) * rstd[:, None] * gamma[:width] + beta[:width]


def compute_quantized(v, scale, offset):
    return np.rint(v.astype(np.float16) * np.float16(scale) + np.float16(offset)).clip(-128, 127)


def create_elementwise_case(name, exact):
    sizes = f"Get{name}MaxMinTmpSize(Dims{{1000}}, S, false, most, least);"
    return f"{sizes} {name}(x, a, tmp(), 1000)", lambda a, b, c, x, y, z: [
        (x[:1000], exact(a[:1000]))
    ]


def create_layer_norm_case(rows, h, valid_length, scratch_bytes):
    code = f"""Dims s{{1, {rows}, {h}, {valid_length}}}; LayerNormTiling t;
        GetLayerNormMaxMinTmpSize(s, S, false, most, least); least = {scratch_bytes};
        GetLayerNormNDTilingInfo(s, least, S, false, t);
        LayerNorm<T>(x, y, z, a, b, c, tmp(), T(0.25), t)"""

    def pairs(a, b, c, x, y, z):
        v = view_matrix(a, rows, h, valid_length)
        result = view_matrix(x, rows, h, valid_length), compute_layer_norm(v, b, c)
        return [result, (y[:rows], v.mean(axis=1)), (z[:rows], v.var(axis=1))]

    return code, pairs


def create_broadcast_case(source, target, axis, view=""):
    code = f"""uint32_t from[] = {{{source[0]}, {source[1]}}}, to[] = {{{target[0]}, {target[1]}}};
        GetBroadCastMaxMinTmpSize(0, Dims{{from[0], from[1]}}, Dims{{to[0], to[1]}},
                                  {1 if view else "S"}, false, most, least);
        Broadcast<{"int8_t" if view else "T"}, 2, {axis}>({view}(x), {view}(a), to, from, tmp())"""

    def pairs(a, b, c, x, y, z):
        if view:
            a, x = a.astype(x.dtype).view(np.int8), x.view(np.int8)
        return [(view_matrix(x, *target), np.broadcast_to(view_matrix(a, *source), target))]

    return code, pairs


def create_top_k_case(rows, inner, n, k, is_largest, mode):
    flags = f"false, TopKMode::TOPK_{mode}, {str(is_largest).lower()}"
    code = f"""GetTopKMaxMinTmpSize(0, {inner}, {rows}, false, {flags}, S, most, least);
        TopkTiling t; TopKTilingFunc(0, {inner}, {rows}, {k}, S, {flags}, t);
        TopK<T, false, false, false, TopKMode::TOPK_{mode}>(x, ints(y), a, {{}}, {{}}, tmp(), {k},
            t, {{{rows}, {inner}, {n}}}, {str(is_largest).lower()})"""

    def pairs(a, b, c, x, y, z):
        v = view_matrix(a, rows, inner, n)
        order = np.argsort(-v if is_largest else v, kind="stable")[:, :k]
        pitches = [k if mode == "NSMALL" else -(-k // e) * e for e in (32 // x.itemsize, 8)]
        values = view_matrix(x, rows, pitches[0], k), np.take_along_axis(v, order, 1)
        return [values, (view_matrix(y.view(np.int32), rows, pitches[1], k), order)]

    return code, pairs


WITH_MINIMUM_SCRATCH = {
    "Sigmoid": create_elementwise_case("Sigmoid", compute_sigmoid),
    "Tanh": create_elementwise_case("Tanh", np.tanh),
    "Erf": create_elementwise_case("Erf", np.vectorize(math.erf)),
    "Gelu in place": (
        "least = GetGeluMinTmpSize(Dims{999}, S); Muls(x, a, T(1), 999); "
        "Gelu<T, true>(x, x, tmp(), 999)",
        lambda a, b, c, x, y, z: [(x[:999], compute_gelu(a[:999]))],
    ),
    "SoftMax with padding": (
        "Dims s{9, 208}; least = GetSoftMaxMinTmpSize(s, S, false); SoftMaxTiling t; "
        "SoftMaxTilingFunc(s, S, least, t); SoftMax<T>(x, a, tmp(), t, {9, 208, 9, 201})",
        lambda a, b, c, x, y, z: [
            (view_matrix(x, 9, 208, 201), compute_softmax(view_matrix(a, 9, 208, 201)))
        ],
    ),
    "LayerNorm, a row a pass": create_layer_norm_case(11, 144, 139, "least"),
    "LayerNorm, narrow": create_layer_norm_case(21, 16, 16, "least"),
    "LayerNorm, 3 rows a pass": create_layer_norm_case(11, 144, 144, "least + 2 * 12 * 144"),
    "LayerNorm, one pass": create_layer_norm_case(100, 16, 16, "most"),
    "RmsNorm": (
        "Dims s{1, 5, 80}; GetRmsNormMaxMinTmpSize(s, S, most, least); RmsNormTiling t; "
        "GetRmsNormTilingInfo(s, s, least, S, t); RmsNorm(x, a, b, tmp(), T(0), t)",
        lambda a, b, c, x, y, z: [
            (
                view_matrix(x, 5, 80),
                (v := view_matrix(a, 5, 80)) / np.sqrt((v * v).mean(1))[:, None] * b[:80],
            )
        ],
    ),
    "AscendQuant by channel": (
        "GetAscendQuantMaxMinTmpSize(Dims{960}, S, most, least); Muls(y, b, T(32), 320); "
        "AscendQuant(bytes(x), a, tmp(), y, c, 320, 320, 960)",
        lambda a, b, c, x, y, z: [
            (
                view_matrix(x.view(np.int8), 3, 320),
                compute_quantized(view_matrix(a, 3, 320), 32 * b[:320], c[:320]),
            )
        ],
    ),
    "Broadcast along rows": create_broadcast_case((21, 1), (21, 80), 1),
    "Broadcast, ragged": create_broadcast_case((37, 1), (37, 3), 1),
    "Broadcast of bytes": create_broadcast_case((37, 1), (37, 21), 1, "bytes"),
    "TopK": create_top_k_case(3, 544, 530, 10, True, "NORMAL"),
    "TopK, smallest": create_top_k_case(2, 32, 32, 32, False, "NORMAL"),
    "TopK of short rows": create_top_k_case(9, 32, 20, 3, True, "NSMALL"),
    "TopK of short rows, smallest": create_top_k_case(1, 32, 31, 5, False, "NSMALL"),
}
WITH_FREE_UB = {
    "Silu": ("Silu(x, a, 77)", lambda a, b, c, x, y, z: [(x[:77], (a * compute_sigmoid(a))[:77])]),
    "SwiGLU": (
        "SwiGLU(x, a, b, 1.5f, 500)",
        lambda a, b, c, x, y, z: [(x[:500], (a * b * compute_sigmoid(1.5 * b))[:500])],
    ),
    "Gelu, FasterGelu": (
        "Gelu(x, a, 64); FasterGelu(y, a, 64)",
        lambda a, b, c, x, y, z: [
            (x[:64], compute_gelu(a)[:64]),
            (y[:64], (a * compute_sigmoid(1.702 * a))[:64]),
        ],
    ),
    "LayerNorm with rstd": (
        "auto mean = y.template ReinterpretCast<float>(); "
        "auto rstd = z.template ReinterpretCast<float>();"
        "LayerNorm<T, T>(x, mean, rstd, a, b, c, 0.25f, {7, 70, 80}, {})",
        lambda a, b, c, x, y, z: [
            (view_matrix(x, 7, 80, 70), compute_layer_norm(v := view_matrix(a, 7, 80, 70), b, c)),
            (z.view(np.float32)[:7], (v.var(axis=1) + 0.25) ** -0.5),
        ],
    ),
    "Broadcast down, and of one value": (
        "uint32_t row[] = {1, 48}, to[] = {5, 48}, one[] = {1}, many[] = {99}; "
        "Broadcast<T, 2, 0>(x, a, to, row); Broadcast<T, 1, 0>(y, a, many, one)",
        lambda a, b, c, x, y, z: [(x[:240], np.tile(a[:48], 5)), (y[:99], a[[0] * 99])],
    ),
    "TopK of finished rows": (
        "CreateVecIndex(ints(b), 100, 32); auto done = c.template ReinterpretCast<bool>(); "
        "done.SetValue(0, false); done.SetValue(1, true); "
        "TopK<T, true, true>(x, ints(y), a, ints(b), done, 1, {}, {2, 32, 32})",
        lambda a, b, c, x, y, z: [(y.view(np.int32)[[0, 8]], [100 + a[:32].argmax(), 32])],
    ),
    "rounding shift": (
        "Duplicate(ints(x), -5, 8); ShiftRight(ints(x), ints(x), 1, 8, 1, {}, true)",
        lambda a, b, c, x, y, z: [(x.view(np.int32)[:8], [-2] * 8)],
    ),
    "a scale for each lane": (
        "VdeqInfo v; for (int i = 0; i < 16; i++) v.vdeqScale[i] = i, v.vdeqSignMode[i] = true; "
        "SetDeqScale(c.template ReinterpretCast<uint64_t>(), v); "
        "Duplicate(shorts(b), int16_t(-3), 16); CastDeq(bytes(x), shorts(b), 16)",
        lambda a, b, c, x, y, z: [(x.view(np.int8)[:32], np.r_[[0] * 16, -3 * np.arange(16)])],
    ),
    "blocks by address": (
        "uint64_t to[16], from[16]; for (int i = 0; i < 16; i++) "
        "to[i] = x[i * 32 / S].GetPhyAddr(), from[i] = a[i * 32 / S].GetPhyAddr(); "
        "TransDataTo5HD<T>(to, from, {})",
        lambda a, b, c, x, y, z: [
            (x[: 512 // x.itemsize], view_matrix(a, 16, 32 // x.itemsize).T.ravel())
        ],
    ),
}


def view(tensor, dtype):
    return tensor.reinterpret_cast(dtype)


def sorts(a, b, c, x, y, z):
    asc.sort(z, a, view(b, asc.uint32), c, 5, True)
    asc.sort32(y, a, view(b, asc.uint32), 2)
    lists = asc.MrgSortSrcList(a.dtype, y, y[256 // a.dtype.sizeof() :])
    asc.mrg_sort(x, lists, asc.MrgSort4Info([32, 32, 0, 0], False, 3))
    asc.adv.extract(y, view(c, asc.uint32), z, 5)


def gathers(a, b, c, x, y, z):
    offsets = view(c, asc.uint32)
    asc.shift_right(offsets, view(b, asc.uint32), 26, 64)
    asc.shift_left(offsets, offsets, 5, 64)
    asc.gather(x, a, offsets, 4, 50)
    asc.gatherb(view(y, asc.uint32), view(a, asc.uint32), offsets, 2, asc.GatherRepeatParams())
    asc.gather_mask(z, a, 2, True, 100, asc.GatherMaskParams(1, 2, 16, 0))


def bits(a, b, c, x, y, z):
    a, b, x, y = (view(each, asc.int16) for each in (a, b, x, y))
    asc.adv.xor(x, a, b, 300)
    asc.transpose(y, x)
    asc.set_deq_scale(0.003, -7, True)
    asc.cast_deq(view(z, asc.int8), y, 40)


def counts(a, b, c, x, y, z):
    asc.set_mask_count()
    asc.set_vector_mask(150, dtype=a.dtype, mode=asc.MaskMode.COUNTER)
    asc.adds(x, a, 2.0, 1, is_set_mask=False)
    asc.set_mask_norm()


def activations(a, b, c, x, y, z):
    asc.adv.tanh(x, a, 999)
    asc.adv.erf(y, a, 999)
    asc.adv.quant(view(z, asc.int8), a, 33.0, 1.0, 992)


def norms(a, b, c, x, y, z):
    asc.adv.softmax(x, z, c, a, asc.adv.SoftmaxTiling(src_m=5, src_k=208))
    shape = {"b_length": 1, "s_length": 8, "h_length": 128, "original_h_length": 128}
    asc.adv.rmsnorm(y, a, b, 0.5, asc.adv.RmsNormTiling(**shape, reciprocal_of_h_length=1 / 128))


IN_BOTH_LANGUAGES = {
    sorts: """LocalTensor<T> scores; Concat(scores, a, c, 10);
        Sort<T, true>(z, scores, words(b), c, 5);
        Sort32(y, a, words(b), 2); uint16_t lengths[4] = {32, 32}; uint32_t taken[4];
        MrgSort<T>(x, {y, y[GetSortOffset<T>(32)], {}, {}}, lengths, taken, 3, 1);
        Extract(y, words(c), z, 5)""",
    gathers: """ShiftRight(words(c), words(b), 26u, 64); ShiftLeft(words(c), words(c), 5u, 64);
        Gather(x, a, words(c), 4, 50); Gatherb(words(y), words(a), words(c), 2, {});
        GatherMask(z, a, 2, true, 100, {1, 2, 16, 0}, kept)""",
    bits: """Xor(shorts(x), shorts(a), shorts(b), 300); Transpose(shorts(y), shorts(x));
        SetDeqScale(0.003f, -7, true);
        CastDeq<int8_t, int16_t, false, false>(bytes(z), shorts(y), 40)""",
    counts: """SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(0, 150);
        Adds<T, false>(x, a, T(2), 1); SetMaskNorm()""",
    activations: "Tanh(x, a, 999); Erf(y, a, 999); AscendQuant(bytes(z), a, 33.0f, 1.0f, 992)",
    norms: """SoftMax<T>(x, z, c, a, SoftMaxTiling(), {5, 208, 5, 208});
        RmsNormTiling t; Dims s{1, 8, 128};
        GetRmsNormTilingInfo(s, s, 9999, S, t); RmsNorm(y, a, b, T(0.5), t)""",
}
FAULTS = {
    "Scatter(x, a, words(b), 0, 8)": "the 910B has no Scatter",
    "Silu(a, a, 64)": "two operands of Silu overlap",
    "SoftMax<T>(x, a, SoftMaxTiling(), {2, 10, 2, 10})": "`srcK` of SoftMax is 10",
    "TopK<T>(x, ints(y), a, {}, {}, 33, {}, {1, 32, 32})": "`k` of TopK is 33",
    "uint32_t from[] = {2, 1}, to[] = {2, 8}; Broadcast<T, 2, 0>(x, a, to, from)": "cannot stretch",
    "SetMaskCount()": "counter mode is still on",
}
CHECKED = WITH_MINIMUM_SCRATCH | WITH_FREE_UB
CODES = [code for code, _pairs in CHECKED.values()] + [*IN_BOTH_LANGUAGES.values(), *FAULTS]
BOTH = pytest.mark.parametrize("dtype", [np.float16, np.float32])


@pytest.fixture(scope="module")
def run(compiled):
    cases = (f"case {number}: {{ {code}; break; }}" for number, code in enumerate(CODES))
    kernel = compiled(KERNEL % "\n".join(cases)).each

    def run(code, memory, missing=0):
        return lab.profile(kernel[1], memory, CODES.index(code), missing, memory.itemsize)

    return run


def create_memory(dtype):
    memory = np.random.default_rng(0).standard_normal((6, 4 * N // np.dtype(dtype).itemsize))
    memory[3:] = 0
    return memory.astype(dtype)


@BOTH
@pytest.mark.parametrize("name", CHECKED)
def test_library_call_matches_numpy(run, name, dtype):
    (code, pairs), memory = CHECKED[name], create_memory(dtype)
    assert not run(code, memory).findings
    step = 3e-3 if dtype is np.float16 else 3e-6
    for actual, expected in pairs(*memory[:3].astype(np.float64), *memory[3:]):
        tolerance = step if actual.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@BOTH
@pytest.mark.parametrize("name", WITH_MINIMUM_SCRATCH)
def test_scratch_one_block_below_minimum_is_rejected(run, name, dtype):
    [finding] = collect_findings(run, CHECKED[name][0], create_memory(dtype), 32)
    assert "bytes of scratch, and `tmp()` has" in finding.title


@BOTH
@pytest.mark.parametrize("body", IN_BOTH_LANGUAGES, ids=lambda body: body.__name__)
def test_cpp_and_pyasc_results_are_bit_identical(run, body, dtype):
    def in_python(*tensors):
        body(*tensors)
        asc.duplicate(view(tensors[2], asc.int32), 0, N)  # `c` may have served as scratch

    memory = create_memory(dtype)
    expected = np.array(run_in_ub(in_python, *memory)[3:])
    assert not run(IN_BOTH_LANGUAGES[body], memory).findings
    assert memory[3:].any() and memory[3:].tobytes() == expected.tobytes()


@pytest.mark.parametrize("code", FAULTS)
def test_library_finding_uses_cpp_names(run, code):
    assert FAULTS[code] in collect_findings(run, code, create_memory(np.float32))[0].title
