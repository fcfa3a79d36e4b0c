"""pyasc and Ascend C give the same bytes, trace records, findings and diagnoses.

Each case is a line of pyasc, with its C++ where `translate_to_cpp` cannot derive that. All cases
are branches of one kernel in each language, so there is a single C++ compilation.
"""

import importlib.util
import re

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.ascendc import bindings
from npu_lab.isa.vector.registry import LANEWISE_OPCODES

# Each tensor's dtype and index in the buffer. Those named `d...` are views of the destination.
TENSOR_BYTES = 2048
TENSORS = {
    **{"a": ("float32", 0), "b": ("float32", 1), "h": ("float16", 2), "n": ("int32", 3)},
    **{"s": ("int16", 4), "offsets": ("uint32", 5), "bits": ("uint8", 6), "w": ("float32", 7)},
    **{"d": ("float32", 8), "dh": ("float16", 8), "dn": ("int32", 8), "ds": ("int16", 8)},
    **{"d8": ("int8", 8), "du": ("uint32", 8), "dbits": ("uint8", 8), "wu": ("uint32", 7)},
    "unwritten": ("float32", 9),
}
LOADED_BYTES = 9 * TENSOR_BYTES
CPP_TYPES = {"float32": "float", "float16": "half"}

LANEWISE_OPERANDS = {
    **dict.fromkeys(("abs", "exp", "ln", "reciprocal", "relu", "rsqrt", "sqrt"), "d, a"),
    **dict.fromkeys(("add", "sub", "mul", "div", "max", "min", "add_relu", "sub_relu"), "d, a, b"),
    **dict.fromkeys(("mul_add_dst", "fused_mul_add", "fused_mul_add_relu"), "d, a, b"),
    **dict.fromkeys(("adds", "muls", "maxs", "mins", "leaky_relu", "axpy"), "d, a, 1.1"),
    **dict.fromkeys(("add_relu_cast", "sub_relu_cast"), "dh, a, b"),
    **dict.fromkeys(("bitwise_and", "bitwise_or"), "ds, s, s[16:]"),
    **dict.fromkeys(("shift_left", "shift_right"), "dn, n, 3"),
    "bitwise_not": "ds, s",
    "mul_cast": "d8, h, h",
}
VALID_CASES = [
    *(
        f"asc.{name}({operands}, {extent})"
        for name, operands in LANEWISE_OPERANDS.items()
        for extent in (
            "100",
            "40, 2, asc.BinaryRepeatParams(1, 1, 0, 8, 7, 1)"
            if re.fullmatch(r"\w+, \w+, [a-z].*", operands)
            else "40, 2, asc.UnaryRepeatParams(1, 2, 8, 3)",
        )
    ),
    "asc.duplicate(d, 1.1, 9); asc.duplicate(d[64:], 2.0, 20, 2, 2, 8)",
    "asc.copy(d, a, 40, 2, asc.CopyRepeatParams(1, 2, 8, 3))",
    "asc.brcb(d, a, 2, asc.BrcbRepeatParams(2, 1))",
    *(f"asc.cast(dh, a, asc.RoundMode.{mode.name}, 100)" for mode in asc.RoundMode),
    "asc.cast(dn, a, asc.RoundMode.CAST_CEIL, 40, 2, asc.UnaryRepeatParams(1, 2, 8, 3))",
    *(f"asc.compare(dbits, a, b, asc.CMPMODE.{mode.name}, 128)" for mode in asc.CMPMODE),
    "asc.compare_scalar(dbits, a, 2.0, asc.CMPMODE.GE, 64, 2, asc.UnaryRepeatParams(1, 1, 8, 3))",
    "asc.select(d, bits, a, b, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 128)",
    "asc.select(d, bits, a, b, asc.SelMode.VSEL_CMPMASK_SPR, 128)",
    "asc.select(d, bits, a, 1.1, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 100)",
    "asc.select(d, bits.reinterpret_cast(asc.int8), a, b, asc.SelMode.VSEL_CMPMASK_SPR, 64)",
    *(f"asc.block_reduce_{kind}(d, a, 2, 40, 2, 1, 9)" for kind in ("sum", "max", "min")),
    "asc.pair_reduce_sum(d, a, 2, 40, 2, 1, 9)",
    "asc.repeat_reduce_sum(d, a, 2, 40, 0, 1, 3, 9)",
    "asc.whole_reduce_sum(d, a, 40, 2, 3, 1, 9)",
    *(
        f"asc.whole_reduce_{kind}(d, a, 40, 2, 3, 1, 9, asc.ReduceOrder.{order.name})"
        for kind in ("max", "min")
        for order in asc.ReduceOrder
    ),
    *(
        f"asc.reduce_{kind}(d, a, w, {extent}); asc.duplicate(w, 0.0, 256)"
        for kind in ("sum", "max", "min")
        for extent in ("100", "40, 2, 9", "100, True", "40, 2, 9, True")
        if kind != "sum" or "True" not in extent
    ),
    "asc.gather(d, a, offsets, 8, 100); asc.gather(d[128:], b, offsets, 0, 20, 2, 4)",
    "asc.gatherb(du, wu, offsets, 2, asc.GatherRepeatParams(2, 1))",
    "asc.transpose(dh, h)",
    "asc.transpose(dh, h, unwritten.reinterpret_cast(asc.uint8), "
    "asc.TransposeParamsExt(1, 2, 4, 8, asc.TransposeType.TRANSPOSE_NCHW2NHWC))",
    "asc.sort32(d, a, offsets, 2)",
    "asc.sync_all()",
    "asc.data_copy(d, a[8:], 16); asc.data_copy(d[64:], gm, asc.DataCopyParams(2, 1, 3, 2))",
    "asc.data_copy_pad(gm[3:], b, asc.DataCopyExtParams(2, 20, 1, 12, 0))",
    "asc.set_mask_count(); asc.set_mask_norm(); asc.reset_mask(); asc.init_soc_state()",
    r'asc.printf("%d %5.2f %x %s %u%%\\n", n.get_value(0), a.get_value(0), -2, "text", 7)',
    "asc.dump_tensor(a, 5, 3); d.set_value(1, gm.get_value(2))",
]
FULL_SORT = (
    "asc.sort(w, a, offsets, b, 2, True); asc.duplicate(b, 0.0, 256)",
    "Sort<float, true>(w, a, offsets, b, 2); Duplicate(b, 0.0f, 256)",
)
HALF_SCALE = "asc.set_deq_scale(0.3)", "SetDeqScale(half(0.3))"


def add_prefix(prefix, pyasc, cpp=None):
    return f"{prefix[0]}; {pyasc}", f"{prefix[1]}; {cpp or translate_to_cpp(pyasc)}"


def translate_to_cpp(line):
    """Respell a line whose arguments are the same in both languages."""
    line = re.sub(r"reinterpret_cast\(asc\.(\w+)\)", r"ReinterpretCast<\1_t>()", line)
    line = re.sub(r"asc\.(\w+)\.(?=[A-Z])", r"\1::", line.replace("SelMode", "SELMODE"))
    line = re.sub(r"asc\.(?=[A-Z]|printf)", "", line).replace(":]", "]").replace("True", "true")
    line = re.sub(r"(?<![%\w])\d+\.\d+", r"\g<0>f", line).replace(r"\\n", r"\n")
    line = re.sub(r"asc\.(?:adv\.)?(?:bitwise_)?(\w+)", lambda name: to_camel_case(name[1]), line)
    return re.sub(r"[gs]et_value", lambda name: to_camel_case(name[0]), line)


def to_camel_case(name):
    return name.title().replace("_", "")


VALID_CASES += [
    add_prefix(HALF_SCALE, "asc.add_deq_relu(dh, n, n[8:], 100)"),
    add_prefix(HALF_SCALE, "asc.cast(dh, n, asc.RoundMode.CAST_NONE, 100)"),
    (
        "asc.set_deq_scale(0.3, -5, True); asc.cast_deq(d8, s, 100)",
        "SetDeqScale(0.3f, -5, true); CastDeq<int8_t, int16_t, false, false>(d8, s, 100)",
    ),
    *(
        (
            f"{view}.set_value(0, "
            f"asc.scalar_cast(a.get_value(0), asc.{dtype}, asc.RoundMode.{name}))",
            f"{view}.SetValue(0, ScalarCast<float, {cpp}, RoundMode::{name}>(a.GetValue(0)))",
        )
        for view, dtype, cpp in (("dn", "int32", "int32_t"), ("dh", "float16", "half"))
        for name in asc.RoundMode.__members__
    ),
    (
        "dn.set_value(0, asc.scalar_get_count_of_value(44, 0)); "
        "dn.set_value(1, asc.scalar_get_sff_value(44, 1)); "
        "dn.set_value(2, asc.scalar_count_leading_zero(44))",
        "dn.SetValue(0, ScalarGetCountOfValue<0>(44)); dn.SetValue(1, ScalarGetSFFValue<1>(44)); "
        "dn.SetValue(2, ScalarCountLeadingZero(44))",
    ),
    (
        "t = queue.alloc_tensor(asc.float32); t.set_user_tag(7); queue.free_tensor(t); "
        "t = queue.alloc_tensor(asc.float32); dn.set_value(0, t.get_user_tag()); "
        "dn.set_value(1, a.get_user_tag()); queue.free_tensor(t)",
        "auto t = queue.AllocTensor<float>(); t.SetUserTag(7); queue.FreeTensor(t); "
        "t = queue.AllocTensor<float>(); dn.SetValue(0, t.GetUserTag()); "
        "dn.SetValue(1, a.GetUserTag()); queue.FreeTensor(t)",
    ),
    (
        "asc.set_vector_mask(5, dtype=asc.float32, mode=asc.MaskMode.NORMAL); "
        "asc.adds(d, a, 1.1, 100, is_set_mask=False)",
        "SetVectorMask<float>(5); Adds<float, false>(d, a, 1.1f, 100)",
    ),
    *(
        (
            f"dn.set_value(200, asc.gather_mask(d, a, {pattern}, True, 40, "
            "asc.GatherMaskParams(1, 2, 9, 1))); asc.duplicate(d[16:], 0.0, 100)",
            f"uint64_t kept; GatherMask(d, a, {pattern}, true, 40, {{1, 2, 9, 1}}, kept); "
            "dn.SetValue(200, kept); Duplicate(d[16], 0.0f, 100)",
        )
        for pattern in ("2", "wu")
    ),
    *(
        (
            f"asc.trans_data_to_5hd([dh[16 * i :]{address} for i in asc.static_range(16)], "
            f"[h[32 * i :]{address} for i in asc.static_range(16)], asc.TransDataTo5HDParams())",
            f"{entry} to[16], from[16]; for (int i = 0; i < 16; i++) "
            f"{{ to[i] = dh[16 * i]{cpp_address}; from[i] = h[32 * i]{cpp_address}; }} "
            "TransDataTo5HD<half>(to, from, {})",
        )
        for entry, address, cpp_address in (
            ("LocalTensor<half>", "", ""),
            ("uint64_t", ".get_phy_addr()", ".GetPhyAddr()"),
        )
    ),
    add_prefix(FULL_SORT, "asc.adv.concat(b, w, b, 2); asc.adv.extract(d, du[128:], b, 2)"),
    (
        "asc.sort32(w, a, offsets, 2); asc.mrg_sort(d, asc.MrgSortSrcList(asc.float32, w, w[64:]), "
        "asc.MrgSort4Info([32, 20, 0, 0], False, 3, 1)); "
        "dn.set_value(200, asc.get_mrg_sort_result()[1])",
        "Sort32(w, a, offsets, 2); uint16_t k[] = {32, 20, 0, 0}; "
        "MrgSort(d, MrgSortSrcList<float>(w, w[64], w, w), MrgSort4Info(k, false, 3, 1)); "
        "GetMrgSortResult(k[0], k[1], k[2], k[3]); dn.SetValue(200, k[1])",
    ),
    (
        "asc.set_pad_value(1.1); asc.data_copy_pad(d, gm, asc.DataCopyExtParams(2, 20, 4, 1), "
        "asc.DataCopyPadExtParams(asc.float32, False, 1, 2))",
        "SetPadValue(1.1f); DataCopyPad(d, gm, {2, 20, 4, 1, 0}, {false, 1, 2, 0})",
    ),
    *(
        (
            f"asc.set_atomic_{kind}(asc.float32); asc.data_copy(gm, b, 64); asc.set_atomic_none()",
            f"SetAtomic{kind.title()}<float>(); DataCopy(gm, b, 64); SetAtomicNone()",
        )
        for kind in ("add", "max", "min")
    ),
    (
        "asc.set_flag(asc.HardEvent.V_MTE3, 3); asc.wait_flag(asc.HardEvent.V_MTE3, 3); "
        "asc.pipe_barrier(asc.PipeID.PIPE_V); "
        "asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm)",
        "SetFlag<HardEvent::V_MTE3>(3); WaitFlag<HardEvent::V_MTE3>(3); PipeBarrier<PIPE_V>(); "
        "DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(gm)",
    ),
    "asc.adv.tanh(d, a, 100); asc.adv.erf(d[128:], b, 100)",
    "asc.adv.xor(ds, s, s[16:], 100)",
    ("asc.adv.quant(d8, h, 2.5, 1.0, 128)", "AscendQuant(d8, h, 2.5f, 1.0f, 128)"),
    (
        "asc.adv.softmax(d, w, w[64:], a, asc.adv.SoftmaxTiling(src_m=2, src_k=64))",
        "SoftMaxTiling t{}; t.srcM = 2; t.srcK = 64; SoftMax(d, w, w[64], a, t)",
    ),
    (
        "asc.adv.rmsnorm(dh, h, h[256:], 0.1, asc.adv.RmsNormTiling(b_length=1, s_length=2, "
        "h_length=64, original_h_length=64, reciprocal_of_h_length=1 / 64))",
        "RmsNormTiling t{}; t.bLength = 1; t.sLength = 2; t.hLength = t.originalHLength = 64; "
        "t.reciprocalOfHLength = 1.0f / 64; RmsNorm(dh, h, h[256], half(0.1), t)",
    ),
]

INVALID_CASES = [
    "asc.exp(d[1:], a, 8)",
    "asc.add(d, a, b, 4000)",
    "asc.exp(d, unwritten, 8)",
    "asc.adds(a[8:], a, 1.0, 64)",
    "asc.exp(dn, n, 8)",
    "asc.abs(d, a, 65, 1, asc.UnaryRepeatParams(1, 1, 8, 8))",
    "asc.shift_left(dn, n, 33, 8)",
    "asc.cast(dn, a, asc.RoundMode.CAST_NONE, 8)",
    "asc.cast(d8, a, asc.RoundMode.CAST_RINT, 8)",
    "asc.add_deq_relu(dh, n, n, 8)",
    "asc.cast_deq(d8, s, 16)",
    "asc.compare(dbits, a, b, asc.CMPMODE.LT, 100)",
    "asc.select(d, bits, a, b, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)",
    "asc.select(d, bits, a, 1.0, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64)",
    "asc.gather(d, a, offsets, 2, 64)",
    "asc.data_copy(d, gm, 9)",
    "asc.data_copy(d, gm, 8); asc.exp(w, d, 8)",
    "asc.set_mask_count()",
    'asc.printf("%d", a.get_value(0))',
    'asc.printf("%d")',
    'asc.printf("", 1)',
    ("asc.set_atomic_add(asc.uint8)", "SetAtomicAdd<uint8_t>()"),
    (
        "asc.trans_data_to_5hd([0] * 16, [0] * 16, asc.TransDataTo5HDParams())",
        "uint64_t zeros[16] = {}; TransDataTo5HD<half>(zeros, zeros, {})",
    ),
    *(
        f"asc.{name}(d, a)"
        for name in ("mrg_sort4", "rp_sort16", "proposal_concat", "proposal_extract", "scatter")
    ),
]
CASES = [
    (case, translate_to_cpp(case)) if isinstance(case, str) else case
    for case in VALID_CASES + INVALID_CASES
]
# pyasc has no counterpart of these, which tests/ascendc compares with NumPy.
CPP_ONLY = {"CreateVecIndex", "MulAddRelu", "Park", "assert", "Sigmoid", "Silu", "SwiGLU", "Gelu"}
CPP_ONLY |= {"FasterGelu", "Broadcast", "LayerNorm", "TopK"}

PYASC_KERNEL = """import npu_lab.asc as asc
from npu_lab.helpers import buffer, in_gm

def run_case(index, gm, queue, {names}):
{cases}

@asc.jit(kernel_type=asc.runtime.config.KernelType.MIX_AIV_1_0)
def kernel(data, result, index: asc.ConstExpr[int]):
    gm, out = asc.GlobalTensor(), asc.GlobalTensor()
    gm.set_global_buffer(data)
    out.set_global_buffer(result)
    pipe, buf, queue = asc.TPipe(), asc.TBuf(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(buf, {size} + 2048)
    pipe.init_buffer(queue, 1, 32)
    asc.data_copy(buf.get(asc.float32), gm, {size} // 4)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    run_case(index, gm, queue, {tensors})
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out, buf.get(asc.float32), {size} // 4)

@asc.jit
def unary(x, y, index: asc.ConstExpr[int]):
    a = buffer(asc.TPipe(), 128)
    asc.data_copy(a, in_gm(x), 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    [asc.reciprocal, asc.rsqrt, asc.exp][index](a, a, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(in_gm(y), a, 128)
"""
CPP_KERNEL = """#include "kernel_operator.h"
using namespace AscendC;
extern "C" __global__ __aicore__ void kernel(GM_ADDR data, GM_ADDR result, int index)
{{
    GlobalTensor<float> gm, out;
    gm.SetGlobalBuffer((__gm__ float*)data);
    out.SetGlobalBuffer((__gm__ float*)result);
    TPipe pipe;
    TBuf<> buf;
    TQue<TPosition::VECIN, 1> queue;
    pipe.InitBuffer(buf, {size} + 2048);
    pipe.InitBuffer(queue, 1, 32);
    DataCopy(buf.Get<float>(), gm, {size} / 4);
    PipeBarrier<PIPE_ALL>();
    {tensors}
    switch (index) {{
    {cases}
    }}
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, buf.Get<float>(), {size} / 4);
}}
extern "C" __global__ __aicore__ void unary(GM_ADDR x, GM_ADDR y, int index)
{{
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float*)x);
    out.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> a(TPosition::VECCALC, 0, 128);
    DataCopy(a, in, 128);
    PipeBarrier<PIPE_ALL>();
    index == 0 ? Reciprocal(a, a, 128) : index == 1 ? Rsqrt(a, a, 128) : Exp(a, a, 128);
    PipeBarrier<PIPE_ALL>();
    DataCopy(out, a, 128);
}}
"""


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Return the pyasc module and the C++ module."""
    directory = tmp_path_factory.mktemp("parity")
    views = {
        name: (dtype, f"{TENSOR_BYTES // np.dtype(dtype).itemsize}, {index * TENSOR_BYTES}")
        for name, (dtype, index) in TENSORS.items()
    }
    pyasc_source = PYASC_KERNEL.format(
        names=", ".join(views),
        size=LOADED_BYTES,
        tensors=", ".join(f"buf.get_with_offset({span}, asc.{t})" for t, span in views.values()),
        cases="\n".join(f"    if index == {i}: {case[0]}" for i, case in enumerate(CASES)),
    )
    cpp_source = CPP_KERNEL.format(
        size=LOADED_BYTES,
        tensors="\n".join(
            f"auto {name} = buf.GetWithOffset<{CPP_TYPES.get(dtype, f'{dtype}_t')}>({span});"
            for name, (dtype, span) in views.items()
        ),
        cases="\n".join(f"case {i}: {{ {case[1]}; break; }}" for i, case in enumerate(CASES)),
    )
    (directory / "kernel.py").write_text(pyasc_source, "utf-8")
    (directory / "kernel.cpp").write_text(cpp_source, "utf-8")
    spec = importlib.util.spec_from_file_location("parity_kernel", directory / "kernel.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module, lab.load_ascendc(directory / "kernel.cpp")


def create_input():
    rng = np.random.default_rng(0)
    tensors = [
        *rng.uniform(0.5, 4, (2, 512)).astype(np.float32),
        rng.uniform(-4, 4, 1024).astype(np.float16),
        rng.integers(-500, 500, 512, np.int32),
        rng.integers(-500, 500, 1024, np.int16),
        32 * rng.integers(0, 30, 512, np.uint32),
        rng.integers(0, 256, 2048, np.uint8),
        *rng.uniform(0.5, 4, (2, 512)).astype(np.float32),
    ]
    return np.concatenate([tensor.view(np.float32) for tensor in tensors])


def normalize_spelling(text):
    text = re.sub(r"\bfloat\b", "float32", re.sub(r"\bhalf\b", "float16", text))
    return re.sub(r"_t\b|_|f(?=`)", "", text).lower()


def observe_case(kernel, index):
    """Return what a user can observe of case `index`, in a form that suits both languages."""
    data, result = create_input(), np.zeros(LOADED_BYTES // 4, np.float32)
    try:
        run = lab.profile(kernel[1], data, result, index)
        findings, trace = run.findings, run.launches[0]
        records = [
            (
                each.action,
                each.cost_class,
                each.repeats,
                [a.spans for a in each.reads + each.writes],
            )
            for each in trace.cores[0].records
        ]
        outcome = {"records": records, "time": run.time_us, "printed": trace.printed}
    except lab.KernelError as error:
        findings, outcome = error.findings, {}
    return outcome | {
        "memory": (data.tobytes(), result.tobytes()),
        "findings": [(f.kind, f.severity, normalize_spelling(f.title)) for f in findings],
    }


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case[0][-60:] for case in CASES])
def test_front_ends_agree(modules, index):
    pyasc, cpp = (observe_case(module.kernel, index) for module in modules)
    assert pyasc == cpp
    assert bool(pyasc["findings"]) == (index >= len(VALID_CASES))


@pytest.mark.parametrize(
    ("index", "reference", "low", "phrase"),
    [
        (0, np.reciprocal, 1, "only an estimate"),
        (1, lambda x: x**-0.5, 1, "only an estimate"),
        (2, np.square, 100, "overflows on"),
    ],
)
def test_front_ends_get_same_diagnosis(modules, index, reference, low, phrase):
    inputs = lab.cases.Inputs([(128,)], lab.cases.uniform(low, 2 * low), [np.float32])
    tolerance = lab.Tolerance(relative=1e-6, absolute=0)
    exercise = lab.Exercise("parity", "f(x)", [inputs], reference, tolerance)

    def get_verdict(module):
        def host(x):
            y = np.empty_like(x)
            module.unary[1](x, y, index)
            return y

        return re.sub(r"line \d+", "line", " ".join(str(lab.check(exercise, host)).split())).lower()

    pyasc, cpp = map(get_verdict, modules)
    assert phrase in pyasc
    assert pyasc == cpp


def test_user_tag_survives_free_and_reallocation(modules):
    [index] = [index for index, case in enumerate(CASES) if "set_user_tag" in case[0]]
    _data, result = observe_case(modules[0].kernel, index)["memory"]
    assert np.frombuffer(result, np.int32, 2, 8 * TENSOR_BYTES).tolist() == [7, 0]


def test_every_pyasc_instruction_has_a_case():
    instructions = {
        name
        for name, function in (vars(asc) | vars(asc.adv)).items()
        if re.match(r"npu_lab\.asc\.(bindings|adv)", str(getattr(function, "__module__", "")))
        and name in asc.__all__ + asc.adv.__all__
        and name.islower()
    }
    called = set(re.findall(r"(\w+)\(", " ".join(case[0] for case in CASES)))
    assert instructions > set(LANEWISE_OPCODES)
    assert instructions - called == set()


def test_every_cpp_instruction_has_a_case():
    names = {name.partition(".")[0] for name in bindings.HANDLERS.keys() - bindings.memory.HANDLERS}
    called = set(re.findall(r"\w+", " ".join(case[1] for case in CASES)))
    assert names - called == CPP_ONLY
