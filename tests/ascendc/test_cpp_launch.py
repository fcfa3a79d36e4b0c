"""Loading kernels from files and cells, and passing arguments to them."""

import subprocess
import sys

import numpy as np
import pytest

import npu_lab as lab

SOURCE = """
enum class Mode : uint8_t { A, B };
struct Inner { bool flag; half scale; int16_t list[3]; };
struct Base { int8_t first; };
struct Plan : Base { int64_t big; Inner inner; Mode mode; uint32_t low : 3, high : 5; };
struct One { float only; };
struct Nothing {};
int launches;

__aicore__ inline void Show(const Plan& p)
{
    printf("%d %ld %d %.2f %d,%d,%d %d %d %d\\n", p.first, p.big, p.inner.flag, p.inner.scale,
           p.inner.list[0], p.inner.list[1], p.inner.list[2], p.mode, p.low, p.high);
}
__global__ __aicore__ void by_value(Plan plan) { Show(plan); }
__global__ __aicore__ void by_pointer(__gm__ Plan* plan) { Show(*plan); }
__global__ __aicore__ void by_macro(GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(Plan);
    GET_TILING_DATA(plan, tiling);
    if (TILING_KEY_IS(7)) Show(plan);
}
__global__ __aicore__ void scalars(half h, Nothing, bfloat16_t b, One one, bool yes,
                                   uint64_t in, GM_ADDR p)
{
    printf("%g %g %g %d %lu %x %s %d%%\\n", h, b, one.only, yes, in, -1, "!a !1", p == nullptr);
}
__global__ __aicore__ void count(__gm__ int32_t* x) { x[16 * GetBlockIdx()] = ++launches; }
__global__ __aicore__ void dump(GM_ADDR x)
{
    GlobalTensor<half> gm;
    gm.SetGlobalBuffer((__gm__ half*)x);
    DumpTensor(gm[1], 5, 2);
}
template <class T, int N = 2>
__global__ __aicore__ void times(__gm__ T* x) { *x *= N; }
__global__ __aicore__ void two_pipes()
{
    for (int i = 0; i < 2; i++) { TPipe pipe; TBuf<> all; pipe.InitBuffer(all, 150000); }
}
__global__ __aicore__ void keyed() { if (TILING_KEY_IS(1) || TILING_KEY_IS(2)) {} }
#if 0
__global__ __aicore__ void left_out() {}
#endif
void launch(void* s) { count<<<1, nullptr, s>>>(nullptr); aclrtSynchronizeStream(s); }
"""
INNER = {"flag": True, "scale": 1.5, "list": [-1, 2]}
PLAN = {"first": -3, "big": 2**40, "inner": INNER, "mode": 1, "low": 5, "high": 17}
SHOWN = f"-3 {2**40} 1 1.50 -1,2,0 1 5 17\n"


@pytest.fixture(scope="module")
def kernels(compiled):
    return compiled(SOURCE)


def test_dict_is_accepted_for_struct_parameter(kernels, capsys):
    kernels.by_value[1](PLAN)
    kernels.by_pointer[1](plan=PLAN)
    kernels.by_macro[1](PLAN, tiling_key=7)
    kernels.by_macro[1](PLAN)  # It has only the one key.
    lab.profile(lambda: kernels.by_macro[1](PLAN, tiling_key=8))
    assert capsys.readouterr().out == 4 * SHOWN


def test_scalars_keep_their_types(kernels, capsys):
    kernels.scalars[1](0.5, {}, -2, {"only": 3}, True, 2**64 - 1, None)
    assert capsys.readouterr().out == f"0.5 -2 3 1 {2**64 - 1} ffffffff !a !1 1%\n"


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (PLAN | {"bgi": 1}, "no field 'bgi'; its fields are first, big, inner"),
        ({key: PLAN[key] for key in PLAN if key != "mode"}, "lacks the field 'mode'"),
        (PLAN | {"first": 128}, "`plan.first` has the type int8_t, which holds -128 to 127"),
        (PLAN | {"low": 8}, "holds 0 to 7"),
        (PLAN | {"big": 2.5}, "pass an integer, not 2.5"),
        (PLAN | {"inner": INNER | {"list": [1] * 4}}, "`plan.inner.list`.* at most 3"),
        (b"abc", "of 32 bytes, and got 3"),
        (7, "a dict of its fields"),
    ],
)
def test_invalid_argument_error_names_parameter(kernels, plan, words):
    with pytest.raises(TypeError, match=words):
        kernels.by_value[1](plan)


def test_invalid_call_error_lists_parameters(kernels):
    with pytest.raises(TypeError, match=r"count\(x\): `x` is missing"):
        kernels.count[1]()
    with pytest.raises(TypeError, match="pass a NumPy array, not list"):
        kernels.count[1]([1])
    with pytest.raises(TypeError, match=r'times\["half"\]'):
        kernels.times[1]
    with pytest.raises(TypeError, match="tiling_key=, one of 1, 2"):
        kernels.keyed[1]()
    with pytest.raises(AttributeError, match="no kernel `left_out`.*by_value"):
        kernels.left_out  # noqa: B018


def test_each_block_has_its_own_global_variables_and_raw_stores_are_traced(kernels):
    x = np.zeros(48, np.int32)
    with lab.device(strict=False):
        [launch] = lab.profile(kernels.count[3], x).launches
    assert list(x[::16]) == [1, 1, 1]
    assert [[each.start for each in core.transfers] for core in launch.cores] == [[0], [64], [128]]


def test_a_template_is_compiled_for_each_instance(kernels):
    x = np.ones(1, np.float32)
    kernels["times<float>"][1](x)
    kernels.times["float", 5][1](x)
    assert x[0] == 10
    assert kernels["times<float>"] is kernels.times["float"]


def test_dump_tensor_prints_elements(kernels, capsys):
    kernels.dump[1](np.float16([1, 2.5, 3, 4]))
    assert "[2.5, 3.0]" in capsys.readouterr().out


def test_pipe_releases_ub_at_scope_exit(kernels):
    assert not lab.profile(kernels.two_pipes[1]).findings


def test_kernel_uses_tiling_struct_from_op_host(tmp_path):
    for side in ("op_host", "op_kernel"):
        (tmp_path / side).mkdir()
    (tmp_path / "op_host" / "fill_tiling.h").write_text(
        '#ifndef GUARD\n#define GUARD\n#include "register/tilingdata_base.h"\n'
        '#include "error/ops_error.h"\n#define ONE 1\nnamespace optiling {\n'
        "constexpr int DIMS = 2 * ONE;\nvoid Tile(gert::TilingContext* context);\n"
        "#if 0\nBEGIN_TILING_DATA_DEF(FillData)\nEND_TILING_DATA_DEF;\n#endif\n"
        "BEGIN_TILING_DATA_DEF(FillData)\nTILING_DATA_FIELD_DEF_ARR(int32_t, DIMS, shape);\n"
        "END_TILING_DATA_DEF;\nREGISTER_TILING_DATA_CLASS(Fill, FillData)\n}\n#endif\n"
    )
    (tmp_path / "op_kernel" / "fill.cpp").write_bytes(
        '#include "kernel_operator.h"\r\n#include "kernel_tiling/kernel_tiling.h"\r\n'
        "__global__ __aicore__ void fill(GM_ADDR y, GM_ADDR tiling) {\r\n"
        "    GET_TILING_DATA(data, tiling);  // 读取切分参数\r\n#if ORIG_DTYPE_Y == DT_INT32\r\n"
        "    *(__gm__ DTYPE_Y*)y = 12 / data.shape[1];  // 除法\r\n#endif\r\n}".encode("gbk")
    )
    fill = lab.load_ascendc(tmp_path / "op_kernel" / "fill.cpp", {"DTYPE_Y": "int32_t"}).fill
    y = np.zeros(1, np.int32)
    fill[1](y, {"shape": [2, 3]})
    assert y[0] == 4
    with pytest.raises(lab.KernelError, match=r"op_kernel/fill\.cpp, fill\n *6 \| .*// 除法"):
        fill[1](y, {"shape": [2, 0]})


def test_the_compiler_evaluates_the_hosts_tiling_fields(tmp_path):
    for side in ("op_host", "op_kernel"):
        (tmp_path / side).mkdir()
    header = """#include "register/tilingdata_base.h"
#define FIELD(name) TILING_DATA_FIELD_DEF(Index, name);
namespace optiling {
enum { RANK = 0x2 };
constexpr int Twice(int n) { return 2 * n; }
using Index = uint16_t;
BEGIN_TILING_DATA_DEF(Inner) FIELD(step) END_TILING_DATA_DEF;
BEGIN_TILING_DATA_DEF(Used)
TILING_DATA_FIELD_DEF_ARR(Index, Twice(RANK), shape);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
FIELD(last)
END_TILING_DATA_DEF;
BEGIN_TILING_DATA_DEF(Unused) END_TILING_DATA_DEF;
#if 0
REGISTER_TILING_DATA_CLASS(Fill, Unused)
#endif
REGISTER_TILING_DATA_CLASS(Fill, Used)
}"""
    (tmp_path / "op_host" / "fill_tiling.h").write_text(header)
    (path := tmp_path / "op_kernel" / "fill.cpp").write_text(
        '#include "kernel_operator.h"\n#include "../op_host/fill_tiling.h"\n'
        "__global__ __aicore__ void fill(__gm__ int* y, GM_ADDR tiling) {\n"
        "#if 0\nREGISTER_TILING_DEFAULT(Other);\n#endif\nGET_TILING_DATA(data, tiling);\n"
        "y[0] = sizeof data; y[1] = data.shape[3] + data.inner.step + data.last; }"
    )
    tiling = {"shape": [0, 0, 0, 100], "inner": {"step": 20}, "last": 3}
    lab.load_ascendc(path).fill[1](y := np.zeros(2, np.int32), tiling)
    assert list(y) == [12, 123]
    (tmp_path / "op_host" / "fill_tiling.h").write_text(header.replace("(RANK)", "(DIMS)"))
    with pytest.raises(lab.CompileError, match=r"^op_host/fill_tiling\.h:9: .*DIMS"):
        lab.load_ascendc(path)


def test_a_tiling_key_may_be_any_constant(compiled):
    keys = {"0x10": 16, "010": 8, "1'000ULL": 1000, "MACRO": 3, "CONSTANT": 5, "Twice(3) + 1": 7}
    text = "\n#define MACRO 3\nconstexpr int CONSTANT = 5;\n"
    text += "constexpr int Twice(int n) { return 2 * n; }\n"
    for number, key in enumerate(keys):
        text += (
            f"__global__ __aicore__ void k{number}(__gm__ int* y) {{ // TILING_KEY_IS(1)\n"
            f"#if 0\nTILING_KEY_IS(2)\n#endif\nif (TILING_KEY_IS({key})) *y = TILING_KEY_VAR; }}\n"
        )
    text += "__global__ __aicore__ void variable(__gm__ int* y) { *y = TILING_KEY_IS(*y); }"
    kernels, y = compiled(text), np.zeros(1, np.int32)
    for number, expected in enumerate(keys.values()):
        kernels[f"k{number}"][1](y)
        assert y[0] == expected
    kernels.variable[1](y, tiling_key=7)
    assert y[0] == 1


def test_names_are_resolved_after_preprocessing(compiled):
    kernels = compiled("""
#define PARAMETERS(name) __gm__ int* name /* , int unused */
#define KERNEL(name) template <int N> __global__ __aicore__ void name(PARAMETERS(y)) { *y = N; }
KERNEL(constant)
#if 0
template <int N> __global__ __aicore__ void hidden() {}
#endif
__global__ __aicore__ void store(__gm__ int* declared, int);
__global__ __aicore__ void store(PARAMETERS(out), int value) { *out = value; }
""")
    assert set(kernels) == {"constant", "store"}
    kernels.store[1](out=(y := np.zeros(1, np.int32)), value=3)
    assert y[0] == 3
    kernels["constant<4>"][1](y=y)
    assert y[0] == 4


def test_workspace_parameter_is_detected_from_usage(compiled):
    kernels = compiled("""
__global__ __aicore__ void k(GM_ADDR network, GM_ADDR scratch)
{
    SetSysWorkspace(scratch);
    GlobalTensor<half> first, second;
    first.SetGlobalBuffer((__gm__ half*)GetSysWorkSpacePtr());
    second.SetGlobalBuffer((__gm__ half*)network);
    second.SetValue(0, first.GetValue(0));
}
__global__ __aicore__ void op(GM_ADDR y, GM_ADDR ws, GM_ADDR tiling)
{
    *y = GetSysWorkSpacePtr() == ws;
}""")
    for dtype, expected in [(np.float32, ["`network`"]), (np.float16, [])]:
        findings = lab.profile(kernels.k[1], np.ones(16, dtype), np.ones(16, np.float32)).findings
        mismatches = [each for each in findings if each.kind == "dtype-mismatch"]
        assert [each.title.split()[0] for each in mismatches] == expected
    kernels.op[1](y := np.zeros(1, np.uint8), np.zeros(32, np.uint8), None)
    assert y[0] == 1


def test_pointer_store_to_gm_supports_any_type(compiled):
    kernels = compiled("""
typedef int Vector __attribute__((vector_size(16)));
struct __attribute__((packed)) Bits { int low : 24; };
struct Pair { int first, second; };
__aicore__ inline int Sum(Pair pair) { return pair.first + pair.second; }
__global__ __aicore__ void k(__gm__ int* y)
{
    *(__gm__ Vector*)y += Vector{1, 2, 3, 4};
    ((__gm__ Bits*)(y + 4))->low = 5;
    y[5] = Sum(*(__gm__ Pair*)y);
}""")
    kernels.k[1](y := np.int32([10, 10, 10, 10, 1 << 24, 0]))
    assert list(y) == [11, 12, 13, 14, (1 << 24) + 5, 23]


NOTEBOOK = r"""
from IPython import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for cell in [
    "import numpy as np, npu_lab as lab",
    "%%ascendc op.h\nstruct Op { __aicore__ inline int Run(int n); };",
    '%%ascendc run.h\n#include "op.h"\n__aicore__ inline int Op::Run(int n) { return 12 / n; }',
    '%%ascendc -D MORE=1\n#include "op.h"\n#include "run.h"\n'
    "__global__ __aicore__ void twelfth(__gm__ int* x) { *x = Op().Run(*x) + MORE; }",
    "x = np.int32([3]); twelfth[1](x); print('result', x)",
    "twelfth[1](np.int32([0]))",
    "%%ascendc\nint fine;\nint broken = ;",
    "%%ascendc\nint lonely;",
]:
    shell.run_cell(cell)
"""


def test_cells_define_kernels_and_share_code_by_name():
    command = [sys.executable, "-c", NOTEBOOK]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "result [5]" in out
    assert "run.h, Run\n  3 | __aicore__ inline int Op::Run" in out
    assert "CompileError: notebook cell:3: expected expression" in out
    assert "start it with `%%ascendc name.h`" in out
    assert "Traceback" not in out
