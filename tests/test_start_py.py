"""`python start.py`, on a tiny project that pip installs with no network."""

import ast
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PYPROJECT = """
build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
[project]
name = "npu-lab"
dependencies = []
optional-dependencies = {cpp = [], test = []}
"""
# Like the real backend, this one names the checkout in a .pth file, in UTF-8.
BACKEND = """
import os, zipfile

def build_editable(directory, *_, **__):
    name, info = "npu_lab-1-py3-none-any.whl", "npu_lab-1.dist-info"
    with zipfile.ZipFile(os.path.join(directory, name), "w") as wheel:
        wheel.writestr("_npu_lab.pth", os.getcwd())
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: npu-lab\\nVersion: 1")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
REPORT = "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]])); sys.exit({})"


def create_checkout(directory):
    (directory / "scripts").mkdir(parents=True)
    for name in ("start.py", "scripts/bootstrap.py"):
        shutil.copy(CHECKOUT / name, directory / name)
    for name, text in {
        "pyproject.toml": PYPROJECT,
        "constraints.txt": "",
        "backend.py": BACKEND,
        "npu_lab.py": REPORT.format(7),
        "pytest.py": REPORT.format(5),
    }.items():
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def run_start(checkout, *arguments, cwd=None, **variables):
    environment = os.environ | {"PIP_NO_INDEX": "1", "PYTHONPATH": ""} | variables
    command = [sys.executable, checkout / "start.py", *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, errors="replace"
    )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    checkout = create_checkout(tmp_path_factory.mktemp("start") / "昇腾 course")
    first = run_start(checkout)
    assert first.returncode == 7 and "Installed." in first.stdout, first.stdout + first.stderr
    return checkout


@pytest.fixture
def bootstrap(tmp_path):
    """The script as a module, in a checkout of its own."""
    path = create_checkout(tmp_path) / "scripts" / "bootstrap.py"
    spec = importlib.util.spec_from_file_location("bootstrap", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_second_start_skips_install_and_forwards_arguments(installed, tmp_path):
    result = run_start(installed, "我的 lessons", "--lang", "zh", cwd=tmp_path)
    assert result.returncode == 7
    assert json.loads(result.stdout) == [str(tmp_path), "start", "我的 lessons", "--lang", "zh"]


def test_a_locale_without_utf8_finds_the_same_installation(installed):
    result = run_start(installed, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert result.returncode == 7 and json.loads(result.stdout)[1:] == ["start"]


def test_pytest_runs_in_checkout_unless_path_is_relative_to_cwd(installed, tmp_path):
    (tmp_path / "mine").touch()
    for arguments, directory in [
        ([], installed),
        (["-k", "mine"], installed),
        (["tests/x.py"], installed),
        (["mine::test_it", "-q"], tmp_path),
    ]:
        result = run_start(installed, "--test", *arguments, cwd=tmp_path)
        assert result.returncode == 5, result.stderr
        assert json.loads(result.stdout) == [str(directory), *arguments]


def test_a_change_of_the_project_installs_again_and_keeps_the_environment(installed):
    (mine := installed / ".venv" / "added by me").touch()
    (installed / "pyproject.toml").write_text(PYPROJECT + "[tool.other]", encoding="utf-8")
    assert "Installing" not in run_start(installed).stdout
    (installed / "pyproject.toml").write_text(PYPROJECT + "version = '1'", encoding="utf-8")
    assert "Installed." in run_start(installed).stdout
    assert mine.exists()


def test_old_python_gets_install_instructions():
    text = (CHECKOUT / "start.py").read_text(encoding="ascii")
    ast.parse(text, feature_version=(3, 4))
    pretend = (
        "import sys, runpy; sys.version_info = (3, 10); runpy.run_path({!r}, {{}}, '__main__')"
    )
    command = [sys.executable, "-c", pretend.format(str(CHECKOUT / "start.py"))]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 1 and result.stderr.startswith("npu-lab needs Python 3.11 or later")


def test_missing_ensurepip_gets_install_instructions(bootstrap, monkeypatch):
    monkeypatch.setitem(sys.modules, "ensurepip", None)
    with pytest.raises(SystemExit, match=r"apt install python3\.\d+-venv"):
        bootstrap.main([])
    assert not bootstrap.VENV.exists()


@pytest.mark.parametrize("name", [".venv", ".venv/notes.txt"])
def test_non_venv_directory_is_not_modified(bootstrap, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(SystemExit, match="is not a virtual environment"):
        bootstrap.main([])
    assert (tmp_path / name).read_bytes() == b"mine"


def test_concurrent_installation_is_rejected(bootstrap, tmp_path):
    with (tmp_path / ".npu-lab-install.lock").open("w") as lock:
        bootstrap.acquire_lock(lock)
        assert "Another start.py" in run_start(tmp_path).stderr


def test_partial_installation_metadata_is_removed(bootstrap, tmp_path):
    for name, listed in {
        "pip": "backend.py,,\ngone.pyc,,\npip-1.dist-info/INSTALLER,,",
        "unfinished": "backend.py,,",
        "half_removed": "gone.py,,\nhalf_removed-1.dist-info/INSTALLER,,",
        "just_begun": None,
    }.items():
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "INSTALLER").touch()
        if listed:
            (info / "RECORD").write_text(listed, encoding="utf-8")
    bootstrap.remove_incomplete_metadata(tmp_path)
    assert [path.name for path in tmp_path.glob("*.dist-info")] == ["pip-1.dist-info"]


def test_changed_constraints_are_passed_to_pip(installed):
    constraints = installed / "constraints.txt"
    constraints.write_text("npu-lab==2\n", encoding="utf-8")
    result = run_start(installed)
    assert result.returncode == 1
    assert "was not installed" in result.stderr and "global.index-url" in result.stderr
    constraints.write_text("npu-lab==1\n", encoding="utf-8")
    assert "Installed." in run_start(installed).stdout


def test_checkout_moved_without_network_works_when_moved_back(installed):
    moved = installed.rename(installed.with_name("moved"))
    try:
        result = run_start(moved)
    finally:
        moved.rename(installed)
    assert result.returncode == 1 and "was not installed" in result.stderr
    result = run_start(installed)
    assert result.returncode == 7 and "Installing" not in result.stdout
