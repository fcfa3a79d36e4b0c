"""Setting pyasc up, and what lab.to_ascendc says when it cannot translate. See also tests/pyasc."""

import platform
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16
from portability_cases import create_module_source, launch_case

import npu_lab as lab
from npu_lab import ops
from npu_lab.project import pyasc
from npu_lab.project.pyasc import PyascError

X = np.ones(64, np.float16)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A Linux that pyasc supports, where it has not been installed."""
    monkeypatch.delenv(pyasc.OVERRIDE_VARIABLE, raising=False)
    monkeypatch.setattr(pyasc, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    return tmp_path / "npu-lab"


@pytest.fixture
def python_without_pyasc(monkeypatch):
    monkeypatch.setenv(pyasc.OVERRIDE_VARIABLE, sys.executable)


def test_missing_pyasc_reports_install_command_without_download(home):
    with pytest.raises(PyascError, match="npu-lab doctor --install-pyasc"):
        lab.to_ascendc(ops.exp, X)
    assert not home.exists()


@pytest.mark.parametrize(
    ("fact", "value", "named"),
    [
        ("system", "Windows", "Windows"),
        ("system", "Darwin", "macOS"),
        ("machine", "riscv64", "riscv64"),
        ("libc_ver", ("glibc", "2.28"), "glibc 2.28"),
        ("libc_ver", ("", ""), "another C library"),
    ],
)
def test_unsupported_platform_is_reported(fact, value, named, home, monkeypatch):
    monkeypatch.setattr(platform, fact, lambda: value)
    with pytest.raises(PyascError, match=f"wheels only for Linux.*{named}"):
        pyasc.install_environment()
    assert not home.exists()


def test_unsupported_python_version_is_reported(home, monkeypatch):
    monkeypatch.setattr(pyasc, "PYTHONS", ((3, 0),))
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(PyascError, match="no wheel for Python 3.*Install Python 3.12 or uv"):
        pyasc.install_environment()


@pytest.mark.parametrize("interrupted", [False, True])
def test_failed_install_removes_partial_environment(interrupted, home, monkeypatch):
    def run(command, **options):
        if "venv" in command:
            (home / command[-1] / "bin").mkdir(parents=True)
        if "install" in command and interrupted:
            raise KeyboardInterrupt
        return subprocess.CompletedProcess(command, "install" in command, "", "no network")

    monkeypatch.setattr(pyasc, "PYTHONS", (sys.version_info[:2],))
    monkeypatch.setattr(subprocess, "run", run)
    steps = []
    with pytest.raises(KeyboardInterrupt if interrupted else PyascError) as raised:
        pyasc.install_environment(steps.append)
    assert interrupted or "no network" in str(raised.value)
    assert steps[-1].startswith("Downloading")
    assert [path for path in home.iterdir() if path.suffix != ".lock"] == []


def test_missing_override_interpreter_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv(pyasc.OVERRIDE_VARIABLE, str(tmp_path / "nothing"))
    with pytest.raises(PyascError, match="NPU_LAB_PYASC names .*nothing, which does not exist"):
        lab.to_ascendc(ops.exp, X)


def test_override_without_pyasc_reports_import_error(python_without_pyasc):
    with pytest.raises(PyascError, match="NPU_LAB_PYASC names .* cannot import pyasc"):
        lab.to_ascendc(ops.exp, X)


def test_export_rejects_bfloat16(python_without_pyasc):
    with pytest.raises(PyascError, match="no bfloat16"):
        lab.to_ascendc(ops.exp, X.astype(bfloat16))


def test_export_rejects_kernel_without_source(python_without_pyasc):
    namespace = {"__name__": "piped"}
    exec(compile(create_module_source("pass"), "<stdin>", "exec"), namespace)
    with pytest.raises(PyascError, match="kernel is in no file or notebook cell"):
        lab.to_ascendc(launch_case, namespace["kernel"])


def test_a_host_that_launches_nothing_is_an_error(python_without_pyasc):
    with pytest.raises(ValueError, match="launched no kernel"):
        lab.to_ascendc(np.exp, X)
