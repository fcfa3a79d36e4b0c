"""A build is refused past its limits, and survives a damaged or shared cache."""

import subprocess
import sys

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.ascendc.toolchain import clang, preprocessor

KERNEL = "\n__global__ __aicore__ void k(__gm__ int* y) { BODY }"


def define_repeats(depth):
    """Return a kernel whose body expands to 2**depth statements."""
    macros = "".join(f"\n#define R{level + 1} R{level} R{level}" for level in range(depth))
    return "\n#define R0 n += 1;" + macros + KERNEL.replace("BODY", f"int n = 0; R{depth} *y = n;")


def launch_kernel(kernels):
    kernels.k[1](y := np.zeros(1, np.int32))
    return y[0]


@pytest.mark.parametrize(
    "definition",
    [
        "int table[32768][32768];",
        "struct Table { int rows[1 << 27]; } table;",
        "char other[200 << 20], table[201 << 20];",
        "int* Get() { static int table[1 << 30] = {1}; return table; }",
    ],
)
def test_global_data_over_limit_reports_line(compiled, definition):
    with pytest.raises(
        lab.CompileError, match=r"268,435,456\.\s+The\s+largest\s+is\s+`table`"
    ) as raised:
        compiled(f"\n{definition}")
    assert raised.value.line == 2


def test_input_below_limits_compiles(compiled):
    body = "static int table[1024][1024]; table[1023][1023] += 5; *y = table[1023][1023];"
    assert launch_kernel(compiled(KERNEL.replace("BODY", body))) == 5
    assert launch_kernel(compiled(define_repeats(8))) == 256


@pytest.mark.parametrize(
    ("module", "limit", "value", "depth", "expected"),
    [
        (clang, "MAX_COMPILER_BYTES", 2**20, 30, "limit of 1 MiB"),
        (clang, "MAX_COMPILER_CPU_SECONDS", 0.1, 30, "limit of 0.1 seconds"),
        (preprocessor, "MAX_KERNEL_OUTPUT_BYTES", 2**16, 11, "limit is 65,536"),
    ],
)
def test_macro_expansion_over_limit_is_rejected(
    compiled, monkeypatch, module, limit, value, depth, expected
):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(lab.CompileError) as raised:
        compiled(define_repeats(depth))
    assert expected in raised.value.errors[0].message


def test_a_damaged_cache_entry_is_rebuilt(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_CACHE", str(tmp_path))
    text = KERNEL.replace("BODY", "*y = 7;")
    assert launch_kernel(compiled(text)) == 7
    for damage in (lambda data: b"", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]):
        entries = [*tmp_path.glob("cpp/*.build"), *tmp_path.glob("cpp/*.o")]
        assert len(entries) == 4
        for entry in entries:
            entry.write_bytes(damage(entry.read_bytes()))
        damaged = [entry.read_bytes() for entry in entries]
        assert launch_kernel(compiled(text)) == 7
        assert all(entry.read_bytes() != data for entry, data in zip(entries, damaged))


WRITER = """
import sys
from npu_lab.ascendc.toolchain.cache import get_or_build
for key in range(40):
    print(get_or_build(key, ".test", lambda directory: f"{key} {sys.argv[1]}".encode()))
"""


def test_concurrent_processes_share_cache_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_CACHE", str(tmp_path))
    commands = ([sys.executable, "-c", WRITER, name] for name in "ab")
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    first, second = (process.communicate()[0] for process in processes)
    assert first == second and len(first.splitlines()) == 40
    assert len(list(tmp_path.glob("cpp/*.test"))) == 40
