"""Every call of the header, in each of its forms, against NumPy.

Each case is a few statements in one kernel. They find 128 floats in each of `a`, `b` and `d`, and
whatever they leave in `d` is compared.
"""

import numpy as np
import pytest

import npu_lab as lab

rng = np.random.default_rng(0)
A, B, D = (rng.uniform(0.5, 4, 128).astype(np.float32).astype(np.float64) for _ in range(3))
LANE = np.arange(128) % 64

LANEWISE = {
    "Abs(d, a": A,
    "Exp(d, a": np.exp(A),
    "Ln(d, a": np.log(A),
    "Reciprocal(d, a": 1 / A,
    "Relu(d, a": A,
    "Rsqrt(d, a": A**-0.5,
    "Sqrt(d, a": A**0.5,
    "Add(d, a, b": A + B,
    "Sub(d, a, b": A - B,
    "Mul(d, a, b": A * B,
    "Div(d, a, b": A / B,
    "Max(d, a, b": np.maximum(A, B),
    "Min(d, a, b": np.minimum(A, B),
    "MulAddDst(d, a, b": A * B + D,
    "FusedMulAdd(d, a, b": A * D + B,
    "AddRelu(d, a, b": A + B,
    "SubRelu(d, a, b": np.maximum(A - B, 0),
    "FusedMulAddRelu(d, a, b": A * D + B,
    "MulAddRelu(d, a, b": A * D + B,
    "Adds(d, a, 2.0f": A + 2,
    "Muls(d, a, 2.0f": A * 2,
    "Maxs(d, a, 2.0f": np.maximum(A, 2),
    "Mins(d, a, 2.0f": np.minimum(A, 2),
    "LeakyRelu(d, a, 2.0f": A,
    "Axpy(d, a, 2.0f": 2 * A + D,
    "Cast(d, a, RoundMode::CAST_FLOOR": np.floor(A),
    "Compare(bits, a, b, CMPMODE::LT, 128); "
    "Select(d, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE": np.minimum(A, B),
    "CompareScalar(bits, a, 2.0f, CMPMODE::GT, 64, 2, {}); "
    "Select(d, bits, a, 9.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE": np.where(A > 2, A, 9),
}
FORMS = {", 100)": np.arange(128) < 100, ", 40, 2, {})": LANE < 40, ", odd, 2, {})": LANE % 2 == 1}
CASES = {
    call + form: np.where(lanes, result, D)
    for call, result in LANEWISE.items()
    for form, lanes in FORMS.items()
}


def pad(*values):
    values = np.hstack(values)
    return np.append(values, D[len(values) :])


def reinterpret_as_float(index):
    return np.uint32(index).view(np.float32)


ROWS, BLOCKS, HALF = A.reshape(2, 64), A.reshape(16, 8), A.astype(np.float16)
VALUE = "ReduceOrder::ORDER_ONLY_VALUE"
CASES |= {
    "Duplicate(d, 3.0f, 9)": pad([3] * 9),
    "Duplicate(d, 3.0f, odd, 2, 1, 8)": np.where(LANE % 2, 3, D),
    "Copy(d, a, 64, 2, {1, 1, 8, 0})": np.tile(A[:64], 2),
    "Brcb(d, a, 2, {1, 8})": A[:16].repeat(8),
    "Add(d, a, b, 64, 2, {1, 1, 0, 8, 8, 1})": A
    + np.append(np.tile(B[:8], 8), np.tile(B[8:16], 8)),
    "Exp(d, a, 64, 1, {1, 2, 8, 8})": pad(np.exp(BLOCKS[::2].ravel())),
    "SetVectorMask<float>(5); Abs<float, false>(d, a, MASK_PLACEHOLDER, 1, {})": pad(A[:5]),
    "SetVectorMask<float>(0, 3); Abs<float, false>(d, a, MASK_PLACEHOLDER, 1, {})": pad(A[:2]),
    "SetVectorMask<float>(5); ResetMask(); Abs<float, false>(d, a, 0, 1, {})": pad(A[:64]),
    "Compares(bits, a, 2.0f, CMPMODE::LE, 128); Compare(bits, a, b, CMPMODE::GE, odd, 1, {}); "
    "Select(d, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128)": np.where(
        np.append(A[:64] >= B[:64], A[64:] <= 2), A, B
    ),
    "d = a * b": A * B,
    "auto h = d[64].ReinterpretCast<half>(); AddReluCast(h, a, b, 64); "
    "Cast(d, h, RoundMode::CAST_NONE, 64); Duplicate(d[64], 0.0f, 64)": np.append(
        (A + B)[:64].astype(np.float16), np.zeros(64)
    ),
    "auto signs = bits.ReinterpretCast<int8_t>(); Compare(signs, a, b, CMPMODE::GT, 128); "
    "Select(d, signs, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128)": np.maximum(A, B),
    # Reductions
    "WholeReduceSum(d, a, 64, 2, 1, 1, 8)": pad(ROWS.sum(1)),
    "WholeReduceSum(d, a, odd, 2, 1, 1, 8)": pad(ROWS[:, 1::2].sum(1)),
    "RepeatReduceSum(d, a, 2, 40, 0, 1, 1, 8)": pad(ROWS[:, :40].sum(1)),
    "WholeReduceMax(d, a, 64, 1, 1, 1, 8)": pad(
        ROWS[0].max(), reinterpret_as_float(ROWS[0].argmax())
    ),
    f"WholeReduceMin(d, a, 64, 2, 1, 1, 8, {VALUE})": pad(ROWS.min(1)),
    "BlockReduceSum(d, a, 2, 64, 1, 1, 8)": pad(BLOCKS.sum(1)),
    "BlockReduceMax(d, a, 2, odd, 1, 1, 8)": pad(BLOCKS[:, 1::2].max(1)),
    "BlockReduceMin(d, a, 2, 64, 1, 1, 8)": pad(BLOCKS.min(1)),
    "PairReduceSum(d, a, 2, 64, 1, 1, 8)": pad(A.reshape(64, 2).sum(1)),
    "ReduceRepeat<ReduceType::SUM>(d, a, 64, 2, 1, 1, 8)": pad(ROWS.sum(1)),
    f"ReduceRepeat<ReduceType::MAX>(d, a, 64, 2, 1, 1, 8, {VALUE})": pad(ROWS.max(1)),
    "ReduceDataBlock<ReduceType::MIN>(d, a, 64, 2, 1, 1, 8)": pad(BLOCKS.min(1)),
    "ReducePairElem<ReduceType::SUM>(d, a, 64, 2, 1, 1, 8)": pad(A.reshape(64, 2).sum(1)),
    "ReduceSum(d, a, b, 100)": pad(A[:100].sum()),
    "ReduceSum(d, a, b, odd, 2, 8)": pad(A[1::2].sum()),
    "ReduceMax(d, a, b, 100, true)": pad(A[:100].max(), reinterpret_as_float(A[:100].argmax())),
    "ReduceMin(d, a, b, 40, 2, 8)": pad(ROWS[:, :40].min()),
    # Copies
    "DataCopy(d, a[8], 16)": pad(A[8:24]),
    "DataCopy(d, a, {2, 1, 1, 0})": pad(A[:8], A[16:24]),
    "DataCopy(d, gm[3], DataCopyParams(2, 1, 1, 0))": pad(A[3:11], A[19:27]),
    "DataCopyPad(d, gm, {1, 20, 0, 0, 0}, {true, 1, 2, 7.0f})": pad(7, A[:5], 7, 7),
    "DataCopyPad(d, gm, {1, 24, 0, 0}, {true, 0, 2, 0x40000000})": pad(A[:6], 2, 2),
    "SetPadValue(5.0f); DataCopyPad(d, gm, {1, 24, 0, 0, 0}, {false, 0, 2, 0})": pad(A[:6], 5, 5),
    # Other types
    "auto h = b.ReinterpretCast<half>(); Cast(h, a, RoundMode::CAST_NONE, 128); "
    "Muls(h, h, half(0.1), 128); Cast(d, h, RoundMode::CAST_NONE, 128)": HALF * np.float16(0.1),
    "auto h = b.ReinterpretCast<bfloat16_t>(); Duplicate(h, bfloat16_t(1.5f), 16); "
    "d.SetValue(0, ToFloat(h.GetValue(3))); h(1) = ToBfloat16(3.01f); d(1) = ToFloat(h(1))": pad(
        1.5, 3.015625
    ),
    "auto n = b.ReinterpretCast<int32_t>(); auto h = a.ReinterpretCast<half>(); "
    "Duplicate(n, -6, 8); SetDeqScale(half(0.5)); Cast(h, n, RoundMode::CAST_NONE, 8); "
    "d(0) = h(7); d(1) = n.GetValue(0)": pad(-3, -6),
    # The scalar unit
    "d(0) = a(5); d(1) += gm(2); d.SetValue(2, gm.GetValue(7))": pad(A[5], D[1] + A[2], A[7]),
    "((__ubuf__ float*)d.GetPhyAddr())[0] = gm.GetPhyAddr(2)[1]": pad(A[3]),
    "d(0) = sqrt(a(0)); d(1) = max(a(1), 9); d(2) = min(3, 4u) + abs(-2)": pad(A[0] ** 0.5, 9, 5),
    "d(0) = ScalarCast<float, int32_t, RoundMode::CAST_CEIL>(a(0))": pad(np.ceil(A[0])),
    "d(0) = ScalarGetCountOfValue<1>(7) + 10 * GetSFFValue<1>(8) + 100 * CountLeadingZero(1)": pad(
        6333
    ),
    "d(0) = int(a[8].GetSize()); a.SetSize(16); d(1) = int(a.GetLength()); "
    "d(2) = int(gm[28].GetSize()); d(3) = int(b.GetPhyAddr())": pad(120, 64, 100, 512),
    "d(0) = buf.GetWithOffset<float>(8, 512).GetValue(1); "
    "a.SetUserTag(4); d(1) = a.GetUserTag()": pad(B[1], 4),
    # Queues and flags
    "TQue<QuePosition::VECIN, 2> q; pipe.InitBuffer(q, 2, 32); auto t = q.AllocTensor<float>(); "
    "DataCopy(t, gm, 8); q.EnQue(t); d(0) = q.GetTensorCountInQue(); "
    "d(1) = q.VacantInQue() ? 1 : 0; d(2) = q.HasIdleBuffer() ? 1 : 0; "
    "q.DeQue(t); d(3) = t(4); q.FreeTensor(t); q.FreeAllEvent()": pad(1, 1, 1, A[4]),
    "TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 1, 32); "
    "auto t = q.AllocTensor<float>(); DataCopy(t, gm, 8); "
    "q.EnQue<TPosition::GM, TPosition::VECIN>(t); "
    "t = q.DeQue<TPosition::GM, TPosition::VECIN, float>(); "
    "Abs(d, t, 8); q.FreeTensor(t)": pad(A[:8]),
    "DataCopy(b, gm, 8); set_flag(PIPE_MTE2, PIPE_V, EVENT_ID3); "
    "wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID3); Abs(d, b, 8)": pad(A[:8]),
    "auto id = pipe.AllocEventID<HardEvent::S_V>(); d(0) = pipe.FetchEventID(HardEvent::S_V); "
    "pipe.ReleaseEventID<HardEvent::S_V>(id); d(1) = pipe.FetchEventID<HardEvent::S_V>()": pad(
        1, 0
    ),
}

KERNEL = """
extern "C" __global__ __aicore__ void each(GM_ADDR given, GM_ADDR result, int which)
{
    GlobalTensor<float> gm, out;
    gm.SetGlobalBuffer((__gm__ float*)given, 128);
    out.SetGlobalBuffer((__gm__ float*)result);
    TPipe pipe;
    TBuf<> buf, bitsBuf;
    pipe.InitBuffer(buf, 3 * 512);
    pipe.InitBuffer(bitsBuf, 32);
    auto a = buf.Get<float>(128), b = buf.Get<float>()[128], d = buf.Get<float>()[256];
    auto bits = bitsBuf.Get<uint8_t>();
    uint64_t odd[2] = {0xaaaaaaaaaaaaaaaa, 0};
    DataCopy(buf.Get<float>(), gm, 3 * 128);
    pipe_barrier(PIPE_ALL);
    switch (which) {
    %s
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, d, 128);
}
"""


@pytest.fixture(scope="module")
def each(compiled):
    cases = (f"case {number}: {{ {code}; break; }}" for number, code in enumerate(CASES))
    return compiled(KERNEL % "\n".join(cases)).each


@pytest.mark.parametrize("which", range(len(CASES)), ids=[code[-60:] for code in CASES])
def test_instruction_matches_numpy(each, which):
    code, expected = list(CASES.items())[which]
    result = np.zeros(128, np.float32)
    run = lab.profile(each[1], np.float32([A, B, D]), result, which)
    assert not run.findings
    is_rough = code.startswith(("Reciprocal", "Rsqrt"))
    np.testing.assert_allclose(result, expected, rtol=4e-3 if is_rough else 1e-6, atol=0)
