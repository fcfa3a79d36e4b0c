"""Findings in a C++ kernel name its line and its variables, and spell their repair in C++."""

import itertools
import re
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.library.unsupported import find_alternative

SOURCE = """
__aicore__ inline int Deeper(int n) { return Deeper(n + 1) + 1; }  // recursion
__aicore__ inline void Fill(LocalTensor<float> t, int n) { Duplicate(t, 0.0f, n); }  // helper
struct Op {
    TPipe pipe;
    TQue<QuePosition::VECIN, 1> inQueue, unready;
    TBuf<> scratch;
    GlobalTensor<float> xGm, unset;
    __aicore__ inline void Run(GM_ADDR x, int how, int zero)
    {
        xGm.SetGlobalBuffer((__gm__ float*)x);
        pipe.InitBuffer(this->inQueue, 1, 256);
        pipe.InitBuffer(scratch, 256);
        LocalTensor<float> tile = inQueue.AllocTensor<float>(), empty;  // leak
        auto work = scratch.Get<float>();
        int few[2] = {};
        switch (how) {
        case 1: DataCopy(tile /* a, b */, xGm[min(0, 1)], 64); Abs(work, tile, 64); break;  // race
        case 2: Duplicate(work[3], 1.0f, 8); break;  // misaligned
        case 3: DataCopy(tile, xGm, 20); break;  // truncated
        case 4: inQueue.AllocTensor<float>(); break;  // deadlock
        case 5: return;
        case 6: unready.DeQue<float>(); break;  // unready
        case 7: DataCopy(tile, unset[8], 8); break;  // unset
        case 8: Abs(work, empty, 8); break;  // empty
        case 9: ((__gm__ float*)x)[64] = 1; break;  // beyond
        case 10: Fill(work, 8); Fill(work, 72); break;
        case 11: few[0] = 1 / zero; break;  // zero
        case 12: *(float*)(x - x + zero) = 1; break;  // null
        case 13: *(float*)0x7777777777777777 = 1; break;  // wild
        case 14: few[zero + 2] = 1; break;  // index
        case 15: assert(zero > 0, "at least one"); break;  // assert
        case 16: for (uint32_t i = 1; i >= 0; i--) {} break;  // endless
        case 17: PipeBarrier<PIPE_S>(); break;  // scalar
        case 18: printf("%d and %d", 1); break;  // format
        case 19: Cast(tile, work, RoundMode::CAST_NONE, 8); break;  // rounding
        case 20: for (;;) scratch.Get<float>(); break;  // idle
        case 21: *(long*)&work = 99; Abs(work, work, 8); break;  // stray
        }
        inQueue.FreeTensor(tile);
        if (GetBlockIdx() == 0) xGm.SetValue(0, 0);
    }
};
__global__ __aicore__ void faulty(GM_ADDR x, int how) { Op op; op.Run(x, how, 0); }
__global__ __aicore__ void recursive() { Deeper(0); }
__global__ __aicore__ void hoarding(int n) { float big[1 << 20]; big[n] = 0; }  // hoard
__global__ __aicore__ void polling(GM_ADDR x) { while (*x == 0) {} *x = 1; }
__global__ __aicore__ void meeting(int zero) { SyncAll(); zero = 1 / (GetBlockIdx() - 2); }  // meet
__global__ __aicore__ void unmet() { KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY); SyncAll(); }
"""
FAULTS = {
    1: ("race", "race", "`tile`", "inQueue.EnQue(tile)"),
    2: ("misaligned", "misaligned", "`work`"),
    3: ("truncated-copy", "truncated", "DataCopyPad", "DataCopyPadExtParams<float>"),
    4: ("deadlock", "deadlock", "AllocTensor waits", "inQueue.FreeTensor"),
    5: ("leak", "leak", "`tile` is never given back to `inQueue`"),
    6: ("queue-misuse", "unready", "`unready`", "InitBuffer"),
    7: ("bad-parameter", "unset", "SetGlobalBuffer"),
    8: ("bad-parameter", "empty", "no buffer"),
    9: ("out-of-bounds", "beyond", "x[64:65]"),
    10: ("out-of-bounds", "helper", "`Fill` was called from here", "Fill(work, 72)"),
    11: ("crash", "zero", "divided by zero"),
    12: ("crash", "null", "null pointer"),
    13: ("crash", "wild", "0x7777777777777777"),
    14: ("crash", "index", "outside its array"),
    15: ("crash", "assert", "zero > 0"),
    16: ("crash", "endless", "never to end"),
    17: ("bad-parameter", "scalar", "PIPE_ALL"),
    18: ("bad-parameter", "format", "printf"),
    19: ("bad-parameter", "rounding", "RoundMode::CAST_RINT"),
    20: ("crash", "idle", "never to end"),
    21: ("crash", "stray", "stray write"),
}
X = np.zeros(64, np.float32)


@pytest.fixture(scope="module")
def kernels(compiled):
    return compiled(SOURCE)


def get_first_finding(launch, *args):
    try:
        return lab.profile(launch, *args).findings[0]
    except lab.KernelError as error:
        return error.findings[0]


@pytest.mark.parametrize("how", FAULTS)
def test_finding_uses_cpp_names_and_next_launch_is_clean(kernels, how):
    kind, line, *words = FAULTS[how]
    finding = get_first_finding(kernels.faulty[2], X, how)
    message = " ".join(finding.message.split())
    assert finding.kind == kind
    assert finding.sites[0].text.endswith(f"// {line}")
    assert finding.sites[0].file.endswith("kernel.cpp")
    assert [word for word in words if word not in message] == []
    assert not lab.profile(kernels.faulty[2], X[:1], 0).findings


def test_chinese_finding_uses_cpp_names(kernels):
    lab.set_language("zh")
    try:
        race, crash = (get_first_finding(kernels.faulty[1], X, how).message for how in (1, 11))
    finally:
        lab.set_language("en")
    assert "inQueue.EnQue(tile)" in race and "enque" not in race
    assert "除以了零" in crash and "divisor" not in crash


def test_every_term_of_every_message_has_a_cpp_spelling(kernels):
    """A term that is spelled as a call is in our header, or is known to be left out of it."""
    package = Path(lab.__file__).parent
    header = "".join(path.read_text("utf-8") for path in package.glob("ascendc/include/**/*.h"))
    code = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    terms = set(re.findall(r"\{(?:say|api)\.(\w+)\}", code))
    spellings = {term: kernels.faulty.language.spell_term(term) for term in terms}
    assert len(terms) > 30
    calls = [name for name in spellings.values() if name.isidentifier() and name[0].isupper()]
    assert [name for name in calls if name not in header and not find_alternative(name)] == []
    assert not re.search(r"\basc\.", "".join(spellings.values()))


@pytest.mark.parametrize(
    ("name", "args", "line"), [("recursive", (), "recursion"), ("hoarding", (5,), "hoard")]
)
def test_stack_overflow_reports_line(kernels, name, args, line):
    finding = get_first_finding(kernels[name][1], *args)
    assert (finding.kind, finding.title) == ("crash", "the stack overflows")
    assert finding.sites[0].text.endswith(f"// {line}")


def test_crash_after_barrier_reports_core(kernels):
    finding = get_first_finding(kernels.meeting[4], 0)
    assert (finding.kind, finding.cores) == ("crash", [2])
    assert not lab.profile(kernels.meeting[2], 0).findings


def test_aiv_only_kernel_disables_hardware_barrier(kernels):
    assert "KERNEL_TYPE_MIX_AIV_1_0" in get_first_finding(kernels.unmet[2]).advice


def test_infinite_polling_stops_at_limit_or_ctrl_c(kernels):
    with lab.device(max_instructions=1000):
        assert "1,000 instructions" in get_first_finding(kernels.polling[1], X).title
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            kernels.polling[1](X)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not lab.profile(kernels.polling[1], np.ones(1, np.uint8)).findings


def test_array_dtype_mismatch_reports_warning(kernels):
    with lab.device(strict=False):
        findings = lab.profile(kernels.faulty[1], X.astype(np.float64), 3).findings
        as_bytes = lab.profile(kernels.faulty[1], X.view(np.uint8), 3).findings
    [finding] = [finding for finding in findings if finding.kind == "dtype-mismatch"]
    assert finding.severity == "warning" and "np.float32" in finding.advice
    assert "dtype-mismatch" not in [finding.kind for finding in as_bytes]


PORTABILITY = """
#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
int OnHost(int n) { return n; }
constexpr int Anywhere(int n) { return n; }
__aicore__ inline int Down(int n) { return n ? Down(n - 1) : 0; }  // refused
struct Base { __aicore__ virtual int F() { return 1; } };
struct Plain { int n = 1; Plain() = default; };
__global__ __aicore__ void doubtful(half h, bfloat16_t b, float f, uint32_t u, int i)
{
    Base base, *pointer = &base;
    h = h * h;  // refused
    i = h > h;  // refused
    f = static_cast<float>(b);  // refused
    b = static_cast<bfloat16_t>(f);  // refused
    f = f * 0.1;  // refused
    f = 1 / static_cast<float>(u);  // refused
    f = 2 * (float)(u + 1);  // refused
    u = (uint32_t)f;  // refused
    i = OnHost(i);  // refused
    i = pointer->F();  // refused
    i = Down(1);
    int few[] = {2, 1};
    std::swap(few[0], few[1]);  // refused
    std::fill(few, few + 2, 0);  // refused
    f = std::floor(f);  // refused
    std::array<int, 2> both{std::numeric_limits<int>::max(), std::get<0>(std::make_tuple(i))};
    i = std::clamp(both[1], 0, std::move(i));
    GM_ADDR x = nullptr;
    __gm__ half* kept = (__gm__ half*)x + (i) * 0;
    auto* same = reinterpret_cast<const __gm__ half*>(kept);
    int* local = (int*)few;
    GlobalTensor<half> xGm;
    if (i < 0) xGm.SetGlobalBuffer((half*)x);  // refused
    half* lost = kept + 1;  // refused
    auto other = reinterpret_cast<float*>(x);  // refused
    h = static_cast<half>(static_cast<float>(h) * 2.0f);
    b = ToBfloat16(ToFloat(b)), b = bfloat16_t(0), b = bfloat16_t(-1.5f);
    f = static_cast<float>(static_cast<int32_t>(u)) * static_cast<float>(0.1) + 1.0f / 3;
    f = f / u;
    Plain plain;
    i = Anywhere(i) + std::min(i, 2) + [&] { return plain.n; }();
}
double Host(uint32_t u) { return static_cast<double>(u) * 0.5; }
"""


STALLING = """
__global__ __aicore__ void spin(__gm__ float* x, uint32_t tiles, uint32_t step)
{
    GlobalTensor<float> xGm;
    xGm.SetGlobalBuffer(x);
    LocalTensor<float> tile(TPosition::VECCALC, 0, 8);
    for (uint32_t i = 0; i < tiles; i += step) {
        DataCopy(tile, xGm[i * 8], 8);
        PipeBarrier<PIPE_ALL>();
    }
}"""


def test_slow_loop_stops_only_without_progress(compiled, monkeypatch):
    seconds = itertools.count()
    clock = SimpleNamespace(thread_time=seconds.__next__, monotonic=seconds.__next__)
    monkeypatch.setattr("npu_lab.ascendc.wire.time", clock)
    spin, x = compiled(STALLING).spin[1], np.zeros(8 * 4000, np.float32)
    assert lab.profile(spin, x, 4000, 1).gm_read_bytes == x.nbytes
    with pytest.raises(lab.KernelError, match="no new address in GM") as stopped:
        spin(x, 4000, 0)
    assert stopped.value.run.instructions < 8000


def test_nonportable_code_reports_warning_with_line(compiled):
    findings = lab.profile(compiled(PORTABILITY).doubtful[1], 1, 1, 1, 1, 1).findings
    assert {(finding.kind, finding.severity) for finding in findings} == {
        ("not-portable", "warning")
    }
    refused = [n for n, line in enumerate(PORTABILITY.split("\n"), 1) if line.endswith("refused")]
    assert sorted(finding.sites[0].line for finding in findings) == refused


def test_finding_preserves_chinese_identifiers(compiled):
    kernels = compiled("""
struct 切分 { int 总数; };
int 翻倍(int n) { return 2 * n; }
extern "C" __global__ __aicore__ void 写入(GM_ADDR 输出, 切分 参数)
{
    ((__gm__ int*)输出)[0] = 翻倍(参数.总数);
}
""")
    y = np.zeros(1, np.int32)
    [finding] = lab.profile(kernels.写入[1], y, {"总数": 3}).findings
    assert y[0] == 6 and "calls `翻倍`, which is not marked" in finding.message
