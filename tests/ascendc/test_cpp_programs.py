"""Whole programs, with a main() that launches the kernels."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from npu_lab.ascendc.host import limits
from npu_lab.ascendc.programs import run_program
from npu_lab.cli import main

PROGRAMS = Path(__file__).with_name("programs")
FAULTS = {
    **dict.fromkeys(("follow", "memcpy", "file"), ("crash", "device pointer")),
    "long": ("out-of-bounds", "outside `x`"),
    "room": ("bad-parameter", "destination size is 64"),
    "host": ("crash", "host's memory"),
    "blocks": ("bad-parameter", "0 blocks"),
    "call": ("bad-parameter", "like a function"),
    "short": ("out-of-bounds", "x[32:96]"),
    "throw": ("crash", "thrown: vector"),
    "divide": ("crash", "divided by zero"),
    "free": ("crash", "did not come from malloc"),
    "streams": ("race", "two streams"),
    "early": ("race", "before it has been written"),
    "async": ("race", "read `pinned`"),
    "gap": ("unwritten-output", "y[64:128]"),
    "twice": ("bad-parameter", "has been freed"),
}


def run_cli(*arguments):
    return CliRunner().invoke(main, ["run", *map(str, arguments)])


@pytest.fixture
def copied(tmp_path):
    (tmp_path / "own").mkdir()
    return lambda name: Path(shutil.copy(PROGRAMS / name, tmp_path / "own"))


def test_a_program_prints_its_own_output_and_then_a_profile(tmp_path):
    result = run_cli(PROGRAMS / "blend.asc", "--report", tmp_path / "report.html")
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith("the last value is 33.25, and 0 of 6144 are wrong")
    assert "blend[8]" in result.stdout and (tmp_path / "report.html").exists()


def test_streams_synchronized_by_event_report_no_findings(capsys):
    outcome = run_program(PROGRAMS / "mistakes.asc")
    assert (outcome.findings, outcome.status) == ([], 0)
    assert capsys.readouterr().out == "6.0 on Ascend910B3\n"


def test_a_kernel_may_read_to_the_end_of_a_buffers_last_block():
    assert not run_program(PROGRAMS / "mistakes.asc", ["ragged"]).findings


@pytest.mark.parametrize("fault", FAULTS)
def test_host_fault_reports_lines(fault, copied):
    [finding] = run_program(copied("mistakes.asc"), [fault]).findings
    kind, words = FAULTS[fault]
    assert finding.kind == kind and words in " ".join(finding.message.split())
    assert all(fault in site.text.partition("// blame:")[2].split() for site in finding.sites)


def test_exit_status_reflects_program_status_or_error():
    assert run_cli(PROGRAMS / "mistakes.asc", "status").exit_code == 7
    result = run_cli(PROGRAMS / "mistakes.asc", "early")
    assert result.exit_code == 1 and "aclrtSynchronizeStream" in result.stderr


def test_a_program_may_fill_a_tiling_struct(tmp_path):
    path = tmp_path / "main.cpp"
    path.write_text(
        """#include "register/tilingdata_base.h"
        BEGIN_TILING_DATA_DEF(Plan) TILING_DATA_FIELD_DEF(uint32_t, tile); END_TILING_DATA_DEF;
        int main() {
            Plan plan;
            uint32_t saved = 0;
            plan.set_tile(7);
            plan.SaveToBuffer(&saved, sizeof(saved));
            return saved;
        }""",
        encoding="utf-8",
    )
    assert run_program(path).status == 7


def test_launch_accepts_any_kernel_name(tmp_path):
    path = tmp_path / "main.asc"
    path.write_text(
        """#include "kernel_operator.h"
        #include "acl/acl.h"
        __global__ __aicore__ void ShowStruct(int n) { AscendC::printf("%d", n); }
        int main() { aclInit(nullptr); aclrtSetDevice(0); ShowStruct<<<3, nullptr, nullptr>>>(7); }
        """,
        encoding="utf-8",
    )
    assert [launch.blocks for launch in run_program(path).run.launches] == [3]


def test_the_standard_library_reads_writes_and_prints(copied, capsys):
    path = copied("library.cpp")
    (path.parent / "input").mkdir()
    x = np.random.default_rng(0).normal(size=3000).astype(np.float32)
    x.tofile(path.parent / "input" / "x.bin")
    assert run_program(path).status == 0
    x = np.sort(x).astype(np.float64)
    expected = np.tanh(x) + 2**x + np.vectorize(math.erf)(x)
    got = np.fromfile(path.parent / "output" / "y.bin", np.float32)
    np.testing.assert_allclose(got, expected, atol=1e-6, rtol=1e-6)
    # The C++ standard fixes the 10,000th number of a default mt19937.
    printed = "3|  -12|2.5e-01|rows|8|0xff|A|-1\n4123659995 中文\n   6 42 1.500000\n"
    assert capsys.readouterr().out == printed


def test_program_cannot_open_file_outside_root_directory(copied, tmp_path):
    path = copied("library.cpp")
    for name in ("../out.txt", tmp_path / "out.txt"):
        result = run_cli(path, name)
        assert result.stdout == "refused\n" and "may use only the files in" in result.stderr
    assert not (tmp_path / "out.txt").exists()
    assert run_cli(path, "in.txt").stdout == "opened\n"


def test_kernel_in_sibling_file_launches_by_name(tmp_path):
    plan = "struct Plan { int count; float step; };\nstatic int shared = 0;\n"
    (tmp_path / "unrelated.cpp").write_text("int got() { return nonsense; }")
    (tmp_path / "folder.cpp").mkdir()
    (tmp_path / "ramp.cpp").write_text(
        f'#include "kernel_operator.h"\n{plan}'
        'extern "C" __global__ __aicore__ void ramp(GM_ADDR y, float first, Plan plan) {\n'
        "    for (int i = 0; i < plan.count; i++) ((__gm__ float*)y)[i] = first + i * plan.step;\n"
        '    printf("%d values\\n", plan.count);\n}'
    )
    (tmp_path / "main.cpp").write_text(
        f'#include <cstdio>\n#include "aclrtlaunch_ramp.h"\n{plan}'
        "int main() { void* y; float got[4]; Plan plan{4, STEP}; aclrtSetDevice(0);\n"
        "    aclrtMalloc(&y, 16, ACL_MEM_MALLOC_HUGE_FIRST);\n"
        "    ACLRT_LAUNCH_KERNEL(ramp)(1, nullptr, y, 10, &plan);\n"
        "    aclrtSynchronizeStream(nullptr);\n"
        "    aclrtMemcpy(got, 16, y, 16, ACL_MEMCPY_DEVICE_TO_HOST);\n"
        '    printf("%g\\n", got[3]); }'
    )
    result = run_cli(tmp_path / "main.cpp", "-DSTEP=0.5f")
    assert result.stdout.startswith("4 values\n11.5\n"), result.output
    result = run_cli(tmp_path / "ramp.cpp")
    assert result.exit_code == 1 and "has no main()" in result.stderr


def get_loop_line(loop):
    lines = (PROGRAMS / "loops.asc").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f'== "{loop}"' in line)


@pytest.mark.parametrize("loop", ["bare", "math", "wrap"])
def test_an_endless_host_loop_is_stopped_at_the_timeout(loop, copied):
    [finding] = run_program(copied("loops.asc"), [loop], timeout_seconds=0.2).findings
    assert "timeout of 0.2 s" in finding.title and "--host-timeout 2" in finding.advice
    assert finding.sites[0].line == get_loop_line(loop)


def test_host_loop_with_progress_does_not_time_out(copied):
    result = run_cli(copied("loops.asc"), "--host-timeout", 0.05, "finite", 10_000_000)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("loop", "limit", "unit"),
    [
        ("printf", "MAX_PRINTED_LINES", "printed lines"),
        ("cout", "MAX_PRINTED_LINES", "printed lines"),
        ("kernel-printf", "MAX_PRINTED_LINES", "printed lines"),
        ("putchar", "MAX_PRINTED_BYTES", "printed bytes"),
        ("putchar", "MAX_PRINT_CALLS", "calls that print"),
        ("fputc", "MAX_WRITE_CALLS", "calls that write to files"),
        ("list", "MAX_ALLOCATIONS", "allocations in use"),
        ("fwrite", "MAX_FILE_BYTES", "bytes written to files"),
        ("launch", "MAX_LAUNCHES", "launches"),
    ],
)
def test_endless_output_or_allocation_is_stopped_at_its_limit(
    loop, limit, unit, copied, monkeypatch
):
    monkeypatch.setattr(limits, limit, 50)
    outcome = run_program(copied("loops.asc"), [loop])
    [finding] = outcome.findings
    assert outcome.status == 1 and finding.title.endswith(f"limit of 50 {unit}")
    assert finding.sites[0].line == get_loop_line(loop)


@pytest.mark.parametrize(
    ("loop", "limit", "expected"),
    [
        ("push_back", "MAX_GROWN_BYTES", "or 1 MiB"),
        ("string", "MAX_GROWN_BYTES", "or 1 MiB"),
        ("bytes", "MAX_GROWN_ELEMENTS", "1,048,576 elements"),
    ],
)
def test_endless_appending_is_stopped_at_its_limit(loop, limit, expected, copied, monkeypatch):
    monkeypatch.setattr(limits, limit, 2**20)
    [finding] = run_program(copied("loops.asc"), [loop]).findings
    assert expected in finding.title and "`reserve`" in finding.advice
    assert finding.sites[0].line == get_loop_line(loop)


def test_reserved_or_resized_container_may_exceed_the_growth_limit(copied, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GROWN_BYTES", 2**22)
    outcome = run_program(copied("loops.asc"), ["few-steps"])
    assert outcome.status == 0 and not outcome.findings


def test_a_printf_field_wider_than_the_output_limit_is_refused(copied):
    [finding] = run_program(copied("loops.asc"), ["width"]).findings
    assert finding.title.endswith("limit of 16,777,216 printed bytes")


def test_allocation_past_the_memory_limit_names_the_limit(tmp_path):
    (tmp_path / "main.cpp").write_text("int main() {\n    return *new char[3000000000];\n}")
    [finding] = run_program(tmp_path / "main.cpp").findings
    assert "limit of 2,147,483,648 bytes" in finding.title and finding.sites[0].line == 2


def test_sibling_sources_are_selected_after_preprocessing(tmp_path):
    (tmp_path / "a_old.cpp").write_text("#if 0\nint Answer() { return 1; }\n#endif\nnonsense")
    (tmp_path / "b_new.cpp").write_text(
        "int Answer() { return 42; }\n#ifdef STANDALONE\nint main() {}\n#endif"
    )
    (tmp_path / "main.cpp").write_text(
        '#if 0\n#include "aclnn_add.h"\n#endif\n#define ENTRY main\n'
        "int Answer();\nint ENTRY() { return Answer(); }"
    )
    assert run_cli(tmp_path / "main.cpp").exit_code == 42
    (tmp_path / "a_old.cpp").write_text("int Answer() { return 1; }")
    result = run_cli(tmp_path / "main.cpp")
    assert result.exit_code == 1 and "main.cpp, a_old.cpp, b_new.cpp" in result.stderr


def test_an_exit_status_of_256_is_a_failure(tmp_path):
    (tmp_path / "main.cpp").write_text("int main() { return 256; }")
    assert run_cli(tmp_path / "main.cpp").exit_code == 1


def test_a_launch_on_a_missing_input_file_is_a_failure(tmp_path):
    (tmp_path / "main.asc").write_text(
        '#include <cstdio>\n#include "kernel_operator.h"\n'
        '__global__ __aicore__ void greet() { AscendC::printf("hello"); }\n'
        'int main() { remove("old.bin"); fopen("x.bin", "rb"); greet<<<1, nullptr, nullptr>>>(); }'
    )
    result = run_cli(tmp_path / "main.asc")
    assert result.exit_code == 1 and "x.bin, which does not exist" in result.stderr
    (tmp_path / "x.bin").touch()
    assert run_cli(tmp_path / "main.asc").exit_code == 0


@pytest.mark.parametrize("ending", ["return 0", "exit(0)"])
def test_a_global_stream_is_flushed_at_exit(tmp_path, ending):
    (tmp_path / "main.cpp").write_text(
        '#include <cstdlib>\n#include <fstream>\nstd::ofstream log_file("log.txt");\n'
        f'int main() {{ atexit([] {{ log_file << "b"; }}); log_file << "a"; {ending}; }}'
    )
    assert run_program(tmp_path / "main.cpp").status == 0
    assert (tmp_path / "log.txt").read_text() == "ab"


def test_a_pointer_stored_in_gm_does_not_reach_another_buffer(tmp_path):
    (tmp_path / "main.asc").write_text(
        '#include "acl/acl.h"\n#include "kernel_operator.h"\n'
        "__global__ __aicore__ void fill(GM_ADDR table) { **(__gm__ int64_t* __gm__*)table = 1; }\n"
        "int main() { void *y, *table; aclrtSetDevice(0);\n"
        "    aclrtMalloc(&y, 8, ACL_MEM_MALLOC_HUGE_FIRST);\n"
        "    aclrtMalloc(&table, 8, ACL_MEM_MALLOC_HUGE_FIRST);\n"
        "    aclrtMemcpy(table, 8, &y, 8, ACL_MEMCPY_HOST_TO_DEVICE);\n"
        "    fill<<<1, nullptr, nullptr>>>((GM_ADDR)table); }"
    )
    assert [finding.kind for finding in run_program(tmp_path / "main.asc").findings] == ["crash"]
