"""The environment variables and caches of a worker. No submission can write to another's."""

import contextlib
import functools
import os
import pickle
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

import matplotlib.font_manager  # Importing it writes the font cache, if there is none.

from npu_lab.ascendc.toolchain import build, cache, clang
from npu_lab.course.verdict import Verdict
from npu_lab.grading import sandbox
from npu_lab.grading.execution import Launch, Limits, NotebookExecution
from npu_lab.grading.notebook import Cell, read_cells
from npu_lab.machine.resources import get_resource_path

WORKER_MODULE = "npu_lab.grading.worker"
WORKER_COMMAND = [sys.executable, "-P", "-m", WORKER_MODULE]
_CPP_CELL = re.compile(r"%%ascendc|%%writefile .*\.(cpp|h)\b")
_INHERITED_VARIABLES = re.compile(
    r"LANG|LC_\w+|TZ|LD_LIBRARY_PATH|PYTHON(HOME|UTF8|PYCACHEPREFIX)|\w+_NUM_THREADS"
)


def create_environment(scratch: Path, is_isolated: bool) -> dict[str, str]:
    """Create `home` and `lib` in `scratch`, and return the variables of a worker that uses them."""
    (home := scratch / "home").mkdir()
    for font_list in Path(matplotlib.get_cachedir()).glob("fontlist*.json"):
        shutil.copy(font_list, home)
    variables = dict.fromkeys(["IPYTHONDIR", "MPLCONFIGDIR", "TMPDIR"], str(home)) | {
        "NPU_LAB_PROGRESS": str(home / "progress.json"),
        "MPLBACKEND": "agg",
        "PYTHONBREAKPOINT": "0",
    }
    scripts = sysconfig.get_path("scripts")  # for cells such as `!npu-lab test`
    if not is_isolated:
        # A relative entry would mean the submission's directory.
        entries = filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).resolve()) for entry in entries)
        return os.environ | variables | {"PATH": os.pathsep.join([scripts, *os.get_exec_path()])}
    # A command in a cell cannot list a checkout, so it finds the package through these links.
    (links := scratch / "lib").mkdir()
    for directory in (sandbox.PACKAGE, get_resource_path("data")):
        (links / directory.name).symlink_to(directory)
    import_paths = [*sandbox.list_import_paths(), links]
    variables |= {
        "HOME": str(home),
        "NPU_LAB_CACHE": str(home / "cache"),
        "PATH": os.pathsep.join([scripts, os.defpath]),
        "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
    }
    return {k: v for k, v in os.environ.items() if _INHERITED_VARIABLES.fullmatch(k)} | variables


def fill_build_cache(environment: Mapping[str, str], cells: Iterable[Cell], limits: Limits) -> None:
    """Start a worker's C++ cache with our libraries, and the builds of the lessons in `cells`.

    No other entry is shared: it might be poisoned, or hold an instructor's solution.
    """
    sources = {cell.code for cell in cells}
    with contextlib.suppress(clang.ToolchainMissing):  # The submission's own cells will say so.
        target = _copy_libraries(environment)
        for lesson, cpp_sources in _read_cpp_lessons().items():
            if 2 * len(cpp_sources & sources) > len(cpp_sources):
                payload = cache.get_or_build(
                    lesson.read_bytes(),
                    ".lesson",
                    functools.partial(_build_lesson, lesson, limits),
                    is_cacheable=lambda: not limits.cancelled.is_set(),
                )
                for name, entry in pickle.loads(payload).items():
                    (target / name).write_bytes(entry)


def _copy_libraries(environment: Mapping[str, str]) -> Path:
    """Create the cache directory of `environment` with the library objects, and return it."""
    build.build_libraries()
    source = cache.get_directory()
    (target := Path(environment["NPU_LAB_CACHE"], source.name)).mkdir(parents=True)
    for path in [*source.glob("*.o"), *source.glob("*.libcxx")]:
        shutil.copyfile(path, target / path.name)
    return target


@functools.cache
def _read_cpp_lessons() -> dict[Path, set[str]]:
    """Return the C++ cells of each shipped lesson."""
    lessons = get_resource_path("notebooks").rglob("[0-9][0-9]_*.ipynb")
    return {path: {c.code for c in read_cells(path) if _CPP_CELL.match(c.code)} for path in lessons}


def _build_lesson(lesson: Path, limits: Limits, scratch: Path) -> bytes:
    """Run the shipped `lesson`, which is trusted, and return the cache entries that it adds."""
    environment = create_environment(scratch, is_isolated=True)
    cache_directory = _copy_libraries(environment)
    (directory := scratch / "work").mkdir()
    launch = Launch(WORKER_COMMAND, environment, directory, ("en", {}, str(directory)))
    NotebookExecution(read_cells(lesson), launch, limits, lambda name, _: Verdict(name)).run_cells()
    entries = [*cache_directory.glob("*.build"), *cache_directory.glob("*.i")]
    return pickle.dumps({path.name: path.read_bytes() for path in entries})
