"""`%%ascendc` cells in an IPython shell, as a learner edits them and runs them again."""

import sys

import numpy as np
import pytest
from IPython import InteractiveShell
from traitlets.config import Config

import npu_lab as lab

KERNEL = "__global__ __aicore__ void {name}(__gm__ int* y) {{ *y = {value}; }}"


class Notebook:
    def __init__(self, shell):
        self.shell = shell

    def run_cell(self, cell_id, heading="%%ascendc", name="first", value="1"):
        text = f"{heading}\n{KERNEL.format(name=name, value=value)}"
        self.shell.run_cell(text, cell_id=cell_id).raise_error()

    def launch_kernel(self, name):
        self.shell.user_ns[name][1](y := np.zeros(1, np.int32))
        return y[0]


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    # The shell makes its namespace the `__main__` module, which monkeypatch restores.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    lab.load_ipython_extension(shell)
    return Notebook(shell)


def test_renamed_kernel_is_unavailable_by_old_name(notebook):
    notebook.run_cell("a")
    notebook.run_cell("b", name="copy")
    notebook.run_cell("a", name="second", value="2")
    assert (notebook.launch_kernel("second"), notebook.launch_kernel("copy")) == (2, 1)
    with pytest.raises(NameError, match="`first` is no longer defined.* second"):
        notebook.launch_kernel("first")


def test_rename_keeps_name_rebound_by_another_cell(notebook):
    notebook.run_cell("a")
    notebook.run_cell("b", value="2")
    notebook.run_cell("a", name="second")
    assert notebook.launch_kernel("first") == 2


def test_a_cell_that_fails_to_compile_disables_its_old_kernels(notebook):
    notebook.run_cell("a")
    with pytest.raises(lab.CompileError):
        notebook.run_cell("a", name="second", value="")
    for name in ("first", "second"):
        with pytest.raises(lab.CompileError, match="expected expression"):
            notebook.launch_kernel(name)


def test_a_header_cell_must_be_run_first(notebook):
    with pytest.raises(lab.CompileError) as raised:
        notebook.run_cell("b", '%%ascendc\n#include "value.h"', value="VALUE")
    assert "`%%ascendc value.h`, run that cell first" in raised.value.errors[0].hint
    notebook.shell.run_cell("%%ascendc value.h\n#define VALUE 3", cell_id="a")
    assert notebook.launch_kernel("first") == 3
    notebook.shell.run_cell("%%ascendc other.h\n#define VALUE 4", cell_id="a")
    with pytest.raises(lab.CompileError, match="'value.h' file not found"):
        notebook.launch_kernel("first")


def test_line_numbers_include_blank_lines_above_magic(notebook):
    with pytest.raises(lab.CompileError, match="notebook cell:4: "):
        notebook.run_cell("a", "\n  \n%%ascendc", value="")
    notebook.run_cell("a", "\n%%ascendc", value="1 / *y")
    with pytest.raises(lab.KernelError, match=r"3 \| __global__"):
        notebook.launch_kernel("first")


def test_defines_follow_the_compilers_rule(notebook):
    notebook.run_cell("a", "%%ascendc -D EMPTY= -D ONE", value="EMPTY 5 + ONE")
    assert notebook.launch_kernel("first") == 6
