"""Building C++ and running it as a guest, apart from the emulator."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from npu_lab.ascendc.toolchain import clang
from npu_lab.ascendc.toolchain.build import build_module
from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.ascendc.toolchain.guest import Crash, Guest
from npu_lab.ascendc.toolchain.sources import Source, read_source

PROGRAM = Source(
    "<cell>",
    """#include "npu_lab/import.h"
NPU_LAB_IMPORT("twice") double twice(double);
int calls;
int deeper(int n) { return deeper(n + 1) + 1; }  // stack-overflow
int forgetful(int n) { if (n) return 1; }  // missing-return
NPU_LAB_EXPORT("count") int count() { return ++calls; }
NPU_LAB_EXPORT("ask") double ask(double x) { return twice(x) + 1; }
NPU_LAB_EXPORT("round") float round(double x) { __fp16 h = x; return h; }
NPU_LAB_EXPORT("peek") int peek(int* p) { p[1] = p[0] + 1; return p[0]; }  // bad-pointer
NPU_LAB_EXPORT("crash") int crash(int how, int zero) {
    int few[4] = {};
    if (how == 0) return 1 / zero;  // division-by-zero
    if (how == 1) return few[zero + 4];  // array-bounds
    if (how == 2) return deeper(0);
    if (how == 3) return forgetful(zero);
    if (how == 4) return peek(nullptr);
    while (zero == 0) {}  // endless-loop
    return 0;
}
""",
)
REASONS = "division-by-zero array-bounds stack-overflow missing-return bad-pointer endless-loop"


@pytest.fixture(scope="module")
def program():
    return build_module([PROGRAM])


def build_and_run(path, **options):
    with Guest(build_module([read_source(path)], **options), {}) as guest:
        return guest.call_export("answer")


def test_guest_calls_imports_and_resets_globals(program):
    with Guest(program, {"twice": lambda x: 2 * x}) as guest:
        assert guest.call_export("ask", 1.25) == 3.5
        assert [guest.call_export("count"), guest.call_export("count")] == [1, 2]
        guest.reset_globals()
        assert guest.call_export("count") == 1


def test_import_exception_propagates_to_caller(program):
    with Guest(program, {"twice": lambda x: 1 / 0}) as guest, pytest.raises(ZeroDivisionError):
        guest.call_export("ask", 1.0)


@pytest.mark.parametrize(("how", "reason"), list(enumerate(REASONS.split())))
def test_a_crash_has_a_reason_and_a_line(program, how, reason):
    with Guest(program, {"twice": abs}, fuel=10**7) as guest, pytest.raises(Crash) as raised:
        guest.call_export("crash", how, 0)
    assert raised.value.reason == reason
    assert PROGRAM.get_line(raised.value.mark.location.line).endswith(f"// {reason}")


def test_external_memory_access_calls_imports(program):
    written = {}

    def read(address, size, into):
        guest.write_bytes(into, (41).to_bytes(size, "little"))

    def write(address, size, source):
        written[address] = int.from_bytes(guest.read_bytes(source, size), "little")

    with Guest(program, {"twice": abs, "read": read, "write": write}) as guest:
        assert guest.call_export("peek", 2**40) == 41
    assert written == {2**40 + 4: 42}


def test_half_rounding_matches_numpy(program):
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, 65504, 65519.99, 65520, np.inf, 2.0**-24, 2.0**-25, 1.5 * 2.0**-24, 2049]
    values = np.append(rng.normal(size=500) * 2.0 ** rng.integers(-28, 18, 500), edges)
    with Guest(program, {"twice": abs}) as guest, np.errstate(over="ignore"):
        got = np.array([guest.call_export("round", float(value)) for value in values], np.float16)
        assert got.tobytes() == values.astype(np.float16).tobytes()
        assert np.isnan(guest.call_export("round", float("nan")))


def test_ctrl_c_stops_loop_without_import_calls(program):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Guest(program, {"twice": abs}, fuel=2**62) as guest:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            guest.call_export("crash", 5, 0)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("comment", ["搬入一行", "這個結果不能為誠", "长度"])
def test_read_source_decodes_editor_encodings(tmp_path, encoding, comment):
    # In GBK the second byte of 誠 is a backslash, which would join the next line to the comment.
    text = f"// {comment}\nint x;\n"
    (tmp_path / "a.cpp").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_source(tmp_path / "a.cpp").text == text


def test_build_is_cached_until_included_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_CACHE", str(tmp_path / "缓存 cache"))
    tools, run = [], clang.run_tool
    monkeypatch.setattr(
        clang,
        "run_tool",
        lambda tool, *args, **kwargs: tools.append(tool) or run(tool, *args, **kwargs),
    )
    (tmp_path / "头 文件").mkdir()
    header, main = tmp_path / "头 文件" / "value.h", tmp_path / "main.cpp"
    header.write_text("#define VALUE 1\n")
    main.write_text(
        '#include "npu_lab/import.h"\n#include <value.h>\n'
        'NPU_LAB_EXPORT("answer") int answer() { return VALUE + MORE; }'
    )
    options = {"include_dirs": [header.parent], "defines": {"MORE": 10}}
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: build_and_run(main, **options), range(3))) == [11] * 3
    assert tools.count("wasm-ld") == 1
    header.write_text("#define VALUE 2\n")
    assert build_and_run(main, **options) == 12


def test_an_error_in_an_included_file_names_that_file(tmp_path):
    (tmp_path / "helper.h").write_text("\nint f() { return missing; }\n")
    (tmp_path / "main.cpp").write_text('#include "helper.h"\n')
    with pytest.raises(CompileError, match=r"^helper\.h:2: .*missing") as raised:
        build_module([read_source(tmp_path / "main.cpp")])
    assert (raised.value.file, raised.value.line) == (str(tmp_path.resolve() / "helper.h"), 2)


def test_a_function_without_a_body_is_reported_where_it_is_called():
    text = '#include "npu_lab/import.h"\nint f();\nNPU_LAB_EXPORT("g") int g() { return f(); }'
    with pytest.raises(CompileError, match="never defined") as raised:
        build_module([Source("<cell>", text)])
    assert raised.value.line == 3
