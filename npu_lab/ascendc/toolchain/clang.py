"""The compiler and the linker, which come in the `ziglang` wheel.

`zig clang` and `zig wasm-ld` are LLVM's own tools. Unlike `zig c++`, they build no runtime library
first. They are zig's internal commands, which is why its version is pinned.
"""

import importlib.util
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from npu_lab.text.i18n import _

PACKAGE_DIRECTORY = Path(__file__).parents[1]
INCLUDE_DIRECTORY = PACKAGE_DIRECTORY / "include"
LIBRARY_DIRECTORY = PACKAGE_DIRECTORY / "library"
STACK_BYTES, MEMORY_BYTES = 2**20, 2**31
HOST_STACK_BYTES = 8 * 2**20  # as on Linux
# Limits for one run of the compiler or the linker on the user's code.
MAX_COMPILER_BYTES = 768 * 2**20
MAX_COMPILER_CPU_SECONDS = 10
TIMEOUT_SECONDS = 120  # wall time, for a compiler that is blocked
_POLL_SECONDS = 0.02
STDOUT = "stdout.txt"  # the file to which `run_tool` redirects the standard output

# wasm64 has 8-byte pointers on every system. As on the chip, int64_t is to be `long`.
TARGET_FLAGS = ["--target=wasm64"]
_INTEGER_FLAGS = [
    *("-U__INT64_TYPE__", "-D__INT64_TYPE__=long"),
    *("-U__UINT64_TYPE__", "-D__UINT64_TYPE__=unsigned long"),
]
_LANGUAGE_FLAGS = [
    *("-x", "c++", "-std=c++17", "-nostdinc"),
    *("-fno-threadsafe-statics", "-fno-aligned-allocation"),
    *("-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"),
    # These two make __fp16 an arithmetic type, as the vendor's `half` is.
    *("-Xclang", "-fnative-half-type", "-Xclang", "-fnative-half-arguments-and-returns"),
]
_LIBCXX_SETTINGS = [
    *("ABI_VERSION=1", "ABI_NAMESPACE=__1", "HAS_MUSL_LIBC=1", "HAS_THREADS=0"),
    *("HAS_TERMINAL=0", "HAS_UNICODE=0", "HAS_WIDE_CHARACTERS=0", "PSTL_BACKEND_SERIAL"),
    *("HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0", "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"),
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "VERBOSE_ABORT(...)=__builtin_trap()",
]
_HOST_ONLY = ["LOCALIZATION", "FILESYSTEM", "MONOTONIC_CLOCK", "RANDOM_DEVICE"]
_KERNEL_FLAGS = [
    "-fno-c++-static-destructors",
    *("-ffreestanding", "-fno-exceptions", "-fno-rtti", "-D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES"),
    *(f"-D_LIBCPP_HAS_{part}=0" for part in _HOST_ONLY),
]
# Host code gets the full standard library. It may throw, but exceptions are never caught.
_HOST_FLAGS = [
    *("-DNPU_LAB_HOST", "-D_GNU_SOURCE", "-fno-builtin", "-fexceptions", "-fignore-exceptions"),
    *("-Xclang", "-mlong-double-64"),
    *(f"-D_LIBCPP_HAS_{part}=1" for part in _HOST_ONLY),
]
_STANDARD_HEADERS = [
    "libcxx/include",
    "include",
    "libc/include/aarch64-linux-musl",
    "libc/include/generic-musl",
]

# For the learner's code: unoptimised IR with debug information, traps for an out-of-bounds index or
# a missing `return`, and a fixed pattern in uninitialized variables.
EMIT_IR_FLAGS = [
    *("-S", "-emit-llvm", "-O0", "-g", "-Xclang", "-disable-llvm-passes", "-w"),
    *("-fsanitize=array-bounds,return", "-fsanitize-trap=all", "-ftrivial-auto-var-init=pattern"),
    *("-fno-caret-diagnostics", "-fno-color-diagnostics", "-ferror-limit=20"),
]
# The stack comes first, so that it overflows out of the memory and not into the program's data.
LINK_FLAGS = [
    *("-mwasm64", "--no-entry", "--no-demangle", "--stack-first"),
    f"--max-memory={MEMORY_BYTES}",
    *("--export=__heap_base", "--export=__wasm_call_ctors", "--export=npu_lab_mark"),
]


class ToolchainMissing(ImportError):
    """The `cpp` extra is not installed."""


class LimitExceeded(Exception):
    """The user's code exceeds a build limit, which the message names."""


def require_toolchain() -> None:
    """Raise ToolchainMissing, with the install command, unless the `cpp` extra is installed."""
    if not all(map(importlib.util.find_spec, ("ziglang", "wasmtime"))):
        raise ToolchainMissing(
            _(
                "Ascend C needs npu-lab's `cpp` extra, a download of about 110 MB. In npu-lab's "
                'folder, run `uv sync --extra cpp` or `pip install ".[cpp]"`.'
            )
        )


@cache
def get_zig_directory() -> Path:
    require_toolchain()
    return Path(importlib.import_module("ziglang").__path__[0])


def get_language_flags(for_host: bool = False) -> list[str]:
    """Return the flags for every C++ file. Our standard headers precede the wheel's."""
    directories = [
        INCLUDE_DIRECTORY / "std",
        *(get_zig_directory() / "lib" / name for name in _STANDARD_HEADERS),
    ]
    return [
        *TARGET_FLAGS,
        *_LANGUAGE_FLAGS,
        *(_HOST_FLAGS if for_host else _KERNEL_FLAGS),
        *_INTEGER_FLAGS,
        *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS),
        f"-I{INCLUDE_DIRECTORY}",
        *(f"-isystem{directory}" for directory in directories),
    ]


def run_tool(tool: str, arguments: list[str], directory: Path, is_user_code: bool = True) -> str:
    """Run "clang" or "wasm-ld" in `directory`. Return its diagnostics if it fails, or else "".

    Raises LimitExceeded if `is_user_code` and the tool exceeds a memory or time limit.
    """
    command = [str(get_zig_directory() / "zig"), tool, *arguments]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with (directory / STDOUT).open("wb") as stdout:
        process = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE
        )
    with process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=_POLL_SECONDS)[1].decode(errors="replace")
                    break
                if is_user_code:
                    _check_limits(process.pid, deadline)
        finally:
            process.kill()
    if process.returncode == 0:
        return ""
    return output.replace("\r\n", "\n") or f"{tool}: error: exit code {process.returncode}"


def _check_limits(pid: int, deadline: float) -> None:
    """Raise LimitExceeded if process `pid` exceeds a limit. Only polling is portable."""
    if time.monotonic() > deadline:
        text = _("the compiler did not finish within the timeout of {limit} seconds")
        raise LimitExceeded(text.format(limit=TIMEOUT_SECONDS))
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # It has just exited.
        process = psutil.Process(pid)
        if process.memory_info().rss > MAX_COMPILER_BYTES:
            text = _("compiling this code needs more than the limit of {limit} MiB of memory")
            raise LimitExceeded(text.format(limit=MAX_COMPILER_BYTES // 2**20))
        if sum(process.cpu_times()[:2]) > MAX_COMPILER_CPU_SECONDS:
            text = _("compiling this code needs more than the limit of {limit} seconds of CPU time")
            raise LimitExceeded(text.format(limit=MAX_COMPILER_CPU_SECONDS))
