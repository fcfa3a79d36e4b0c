"""What the unit tests and the notebooks share: cores, private files, moving sliders."""

import compileall
import os
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell
from nbval.plugin import IPyNbCell, IPyNbFile

SWEEP = Path(__file__).with_name("tests") / "sweep_sliders.py"
SCRATCH = pytest.StashKey[str]()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """A bare `pytest` uses up to four cores. A notebook's cells stay together, in order."""
    is_bare = config.args_source is not config.ArgsSource.ARGS
    is_unset = getattr(config.option, "numprocesses", 0) is None  # 0: no pytest-xdist
    if is_bare and is_unset and not config.option.usepdb and not hasattr(config, "workerinput"):
        config.option.numprocesses, config.option.dist = min(os.cpu_count() or 1, 4), "loadscope"


def pytest_configure(config):
    # Hundreds of kernels and commands import the package. Where Python is set not to save
    # bytecode, each of them would compile it again.
    compileall.compile_dir(Path(__file__).with_name("npu_lab"), quiet=2)
    # Set for the whole process, as nbval's kernels inherit it and use no fixtures.
    directory = tempfile.TemporaryDirectory()
    config.add_cleanup(directory.cleanup)
    config.stash[SCRATCH] = directory.name
    os.environ["NPU_LAB_PROGRESS"] = str(Path(directory.name, "progress.json"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Give nbval's notebooks two cells of ours, before and after their own.

    Lessons keep the files that they write, so the first leaves the checkout for an empty folder.
    nbval moves no slider, so in a source lesson the last moves them all.
    """
    report = yield
    if isinstance(collector, IPyNbFile):
        directory = tempfile.mkdtemp(dir=collector.config.stash[SCRATCH])
        count = len(report.result)
        leave = f"__import__('os').chdir({directory!r})"
        report.result.insert(0, create_cell(collector, "folder", -1, leave))
        if collector.path.match("notebooks/[0-9][0-9]_*.ipynb"):
            sweep = SWEEP.read_text(encoding="utf-8")
            report.result.append(create_cell(collector, "sliders", count, sweep))
    return report


def create_cell(notebook, name, number, source):
    cell, options = new_code_cell(source, execution_count=0), defaultdict(bool, check=False)
    return IPyNbCell.from_parent(notebook, name=name, cell_num=number, cell=cell, options=options)


@pytest.fixture
def progress_file(tmp_path, monkeypatch):
    """A progress file of this test's own, which does not exist yet."""
    path = tmp_path / "progress.json"
    monkeypatch.setenv("NPU_LAB_PROGRESS", str(path))
    return path
