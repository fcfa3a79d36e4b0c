"""`npu-lab build` exports files that work without the project, or names the missing file."""

import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.project import pyasc
from npu_lab.project.export.build_directory import MANIFEST, lock_build_directory

KERNEL = "op_kernel/my_op.cpp"


def prepend_text(path, text):
    path.write_text(f"{text}\n{path.read_text('utf-8')}", "utf-8")


def write_file(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


@pytest.fixture
def cpp_project(new):
    tensors = {side: [{"name": side[0], "dtype": "float"}] for side in ("inputs", "outputs")}
    return new({"op": "MyOp"} | tensors, "--language", "cpp")


@pytest.fixture
def pyasc_project(new, monkeypatch, tmp_path):
    monkeypatch.setenv(pyasc.OVERRIDE_VARIABLE, str(tmp_path / "no-pyasc"))
    tensors = {side: [{"name": side[0], "dtype": "float"}] for side in ("inputs", "outputs")}
    directory = new({"op": "MyOp"} | tensors)
    with (directory / "cases.py").open("a", encoding="utf-8") as file:
        file.write("\nSHAPES = [(7, 83)]\n")
    return directory


def test_the_archive_runs_without_the_project(cli, cpp_project, tmp_path):
    write_file(cpp_project / "op_kernel/table.def", "// 表\nconstexpr int TABLE = 1;", "utf-16")
    write_file(cpp_project / "common/shared.h", "constexpr int SHARED = 2;")
    write_file(cpp_project / "helper.cpp", "int Help() { return 0; }")
    prepend_text(cpp_project / KERNEL, '#define FILE_NAME "table.def"\n#include FILE_NAME')
    prepend_text(cpp_project / "op_host/my_op.cpp", '#include "../common/shared.h"')
    prepend_text(cpp_project / "main.cpp", "int Help();\nint helped = Help();")
    cli("build", cpp_project)
    with zipfile.ZipFile(cpp_project / "build/MyOp.zip") as archive:
        archive.extractall(tmp_path / "board")
    shutil.rmtree(cpp_project)
    unpacked = tmp_path / "board/MyOp"
    assert "表" in (unpacked / "op_kernel/table.def").read_text("utf-8")
    assert lab.load_project(unpacked)(np.float32([3])).tolist() == [9]
    cli("run", unpacked / "main.cpp", "--project", unpacked)


@pytest.mark.parametrize("name", ["../../outside.h", "{project}/op_kernel/inside.h"])
def test_build_rejects_include_outside_project(cli, cpp_project, name):
    (cpp_project / "main.cpp").unlink()
    write_file(cpp_project.parent / "outside.h", "")
    write_file(cpp_project / "op_kernel/inside.h", "")
    prepend_text(cpp_project / KERNEL, f'#include "{name.format(project=cpp_project.as_posix())}"')
    output = cli("build", cpp_project, code=1)
    assert "would lack a file" in output and name.rpartition("/")[2] in output
    assert not list(cpp_project.glob("build/*.zip"))


def test_a_build_that_does_not_compile_removes_the_previous_archive(cli, cpp_project):
    (cpp_project / "main.cpp").unlink()
    cli("build", cpp_project)
    prepend_text(cpp_project / "op_host/my_op.cpp", "nonsense")
    cli("build", cpp_project, code=1)
    assert not list(cpp_project.glob("build/*.zip"))


@pytest.mark.parametrize(
    ("old", "replacement"),
    [
        ("aclnn_my_op.h", "aclnn_other.h"),
        ("aclnnMyOpGetWorkspaceSize(", "aclnnOtherGetWorkspaceSize("),
        ("aclnnMyOpGetWorkspaceSize(", "aclnnMyOpGetWorkspaceSize(1.5, "),
    ],
)
def test_mismatched_main_reports_expected_interface(cli, cpp_project, edit, old, replacement):
    edit(cpp_project / "main.cpp", old, replacement)
    for command in (
        ["run", "--project", cpp_project, cpp_project / "main.cpp"],
        ["build", cpp_project],
    ):
        output = " ".join(cli(*command, code=1).split())
        assert "`aclnn_my_op.h`" in output and "Name the project" not in output
        assert (
            "aclnnMyOpGetWorkspaceSize(const aclTensor* i, const aclTensor* o, uint64_t*" in output
        )


def test_a_pyasc_export_has_the_packages_and_data_that_it_uses(cli, pyasc_project, tmp_path):
    write_file(
        pyasc_project / "helpers/types.py", "from npu_lab import asc  # 类型\nT = asc.float32"
    )
    write_file(pyasc_project / "data/tile.txt", "64")
    write_file(pyasc_project / "unused.bin", "")
    prepend_text(
        pyasc_project / "host.py",
        "import pathlib, helpers.types\n"
        "(pathlib.Path(__file__).parent / 'data/tile.txt').read_text()",
    )
    assert "--install-pyasc" in cli("build", pyasc_project, code=1)
    board = shutil.move(pyasc_project / "build", tmp_path / "board")
    shutil.rmtree(pyasc_project)
    assert not (board / "unused.bin").exists()
    assert (board / "helpers/types.py").read_text("utf-8").startswith("import asc ")
    assert "ok   float32 (7, 83)" in cli("run", board / "run_on_board.py")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("open({outside!r}).close()", "outside.txt"),
        ("open(__file__[:-7] + '../outside.txt').close()", "outside.txt"),
        ("import os, npu_lab", "host.py has `import os, npu_lab`"),
    ],
)
def test_pyasc_export_rejects_external_dependency(cli, pyasc_project, statement, message):
    write_file(outside := pyasc_project.parent / "outside.txt", "")
    prepend_text(pyasc_project / "host.py", statement.format(outside=str(outside)))
    assert message in cli("build", pyasc_project, code=1)
    assert not list(pyasc_project.glob("build/*.py"))


def test_a_build_keeps_edited_files_and_removes_stale_ones(cli, pyasc_project):
    write_file(pyasc_project / "obsolete.py", "")
    cli("build", pyasc_project, code=1)
    (pyasc_project / "obsolete.py").unlink()
    write_file(pyasc_project / "build/kernel.py", "# my edit")
    assert "kernel.py.1.bak" in cli("build", pyasc_project, code=1)
    assert [path.read_text() for path in pyasc_project.glob("build/*.bak")] == ["# my edit"]
    assert "@asc.jit" in (pyasc_project / "build/kernel.py").read_text("utf-8")
    assert not (pyasc_project / "build/obsolete.py").exists()


def test_concurrent_builds_lose_no_manifest_entry(tmp_path):
    def build_operator(op):
        with lock_build_directory(tmp_path, print) as directory:
            directory.remove_outputs(op)
            directory.write_outputs(op, {f"{op}.zip": op.encode()})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(build_operator, "ABCDEFGH"))
    assert json.loads((tmp_path / MANIFEST).read_bytes())["sha256"].keys() == set("ABCDEFGH")
    assert len(list(tmp_path.glob("*.zip"))) == 8


def test_loading_a_project_again_reads_its_edited_package(pyasc_project, edit):
    edit(pyasc_project / "host.py", "return outputs[0]", "return outputs[0] * FACTOR")
    prepend_text(pyasc_project / "host.py", "from helpers.scale import FACTOR")
    for factor in (2, 3):
        write_file(pyasc_project / "helpers/scale.py", f"FACTOR = {factor}")
        assert lab.load_project(pyasc_project)(np.float32([1])).tolist() == [factor]
