"""The compiler reads the files that a real build would, and the cache follows them."""

import os
import sys

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.ascendc.magic import run_cell
from npu_lab.ascendc.toolchain import clang
from npu_lab.ascendc.toolchain.sources import read_source
from npu_lab.ascendc.translation_unit import TranslationUnit

KERNEL = "\n__global__ __aicore__ void answer(__gm__ int* y) { *y = VALUE; }\n"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def launch_kernel(kernel):
    kernel[1](y := np.zeros(1, np.int32))
    return y[0]


def load_and_launch(path, **options):
    return launch_kernel(lab.load_ascendc(path, **options).answer)


@pytest.mark.parametrize(
    "directive",
    [
        '#include "../common/value.inc"',
        '#include "..\\common\\value.inc"',
        '#define HEADER "../common/value.inc"\n#include HEADER',
        "#define QUOTE(name) #name\n#include QUOTE(../common/value.inc)",
        '#inc\\\nlude \\\n "../common/value.inc"',
        '/* a */ # /* b\n */ include /* c */ "../common/value.inc"',
        'const char* text = R"(" /*)";\n#include "../common/value.inc"',
    ],
)
def test_an_included_file_is_decoded_listed_and_reread(tmp_path, directive):
    main, header = tmp_path / "src" / "main.cpp", tmp_path / "common" / "value.inc"
    for value, encoding in enumerate(["gbk", "utf-16"]):
        # In GBK the second byte of 誠 is a backslash.
        text = f"// 誠\r\n#define VALUE {value}\r\n".encode(encoding)
        write_files(tmp_path, {main: directive + KERNEL, header: text})
        kernel = lab.load_ascendc(main).answer
        assert launch_kernel(kernel) == value
    for sources in (kernel.build.included_sources, TranslationUnit(read_source(main)).files):
        assert [source.file for source in sources] == [str(main.resolve()), str(header.resolve())]


def test_an_inactive_include_is_not_read(tmp_path):
    main = tmp_path / "main.cpp"
    inactive = '/*\n#include "a.bin"\n*/\n#if 0\n#include "a.bin"\n#include "b.h"\n#endif'
    write_files(tmp_path, {main: inactive + KERNEL, "a.bin": b"\xff\0", "b.h": ""})
    kernel = lab.load_ascendc(main, {"VALUE": 3}).answer
    assert launch_kernel(kernel) == 3
    assert (
        kernel.build.included_sources
        == TranslationUnit(read_source(main)).files
        == [read_source(main)]
    )
    main.write_text('#include "a.bin"')
    with pytest.raises(ValueError, match=r"a\.bin: not text"):
        lab.load_ascendc(main)


@pytest.mark.parametrize("operand", ['"lib/option.h"', "OPTION"])
def test_has_include_tracks_file_creation_and_deletion(tmp_path, operand):
    main = tmp_path / "main.cpp"
    main.write_text(
        f'#define OPTION "lib/option.h"\n#if __has_include({operand})\n#define VALUE 1\n'
        f"#else\n#define VALUE 2\n#endif{KERNEL}"
    )
    assert load_and_launch(main) == 2
    write_files(tmp_path, {"lib/option.h": ""})
    assert load_and_launch(main) == 1
    (tmp_path / "lib/option.h").unlink()
    assert load_and_launch(main) == 2


def test_headers_with_one_name_follow_the_search_order(tmp_path):
    main = tmp_path / "main.cpp"
    files = {
        main: '#include "value.h"\n#include "second/wrapper.h"' + KERNEL,
        "first/value.h": "#define TENS 10",
        "second/value.h": "#define VALUE (TENS + 1)",
        "second/wrapper.h": '#define NAME "value.h"\n#include NAME',
    }
    write_files(tmp_path, files)
    include_dirs = [tmp_path / "first", tmp_path / "second"]
    assert load_and_launch(main, include_dirs=include_dirs) == 11
    write_files(tmp_path, {"value.h": "#define TENS 20"})
    assert load_and_launch(main, include_dirs=include_dirs) == 21


def test_a_macro_may_name_a_cell_or_a_vendor_header():
    namespace = {}
    text = '#define A "value.h"\n#define B "kernel_utils.h"\n#include A\n#include B' + KERNEL
    run_cell("value.h", "#define VALUE 4", namespace)
    run_cell("", text, namespace)
    assert launch_kernel(namespace["answer"]) == 4
    run_cell("value.h", "#define VALUE 5", namespace)
    assert launch_kernel(namespace["answer"]) == 5


def test_a_moved_directory_is_not_recompiled(tmp_path, monkeypatch):
    files = {"a/main.cpp": '#include "value.h"' + KERNEL, "a/value.h": "#define VALUE 6"}
    write_files(tmp_path, files)
    assert load_and_launch(tmp_path / "a/main.cpp") == 6
    (tmp_path / "a").rename(tmp_path / "b")
    monkeypatch.delattr(clang, "run_tool")
    assert load_and_launch(tmp_path / "b/main.cpp") == 6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
@pytest.mark.parametrize("name", [os.fsdecode("作业".encode("gbk")), 'a "b"; #c $d \\e 😀'])
def test_a_directory_may_have_any_name(tmp_path, name):
    text = '#define NAME "value.h"\n#include NAME' + KERNEL
    write_files(
        tmp_path / name, {"main.cpp": text, "value.h": "// 誠\n#define VALUE 7".encode("gbk")}
    )
    assert load_and_launch(tmp_path / name / "main.cpp") == 7
