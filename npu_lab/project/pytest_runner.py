"""Running a file of pytest tests that was written for the real pyasc."""

import ast
from collections.abc import Generator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from npu_lab.machine.device import device
from npu_lab.machine.findings import KernelError

if TYPE_CHECKING:
    from pytest import CallInfo, CollectReport, TestReport

# Files in different directories may share a name, and pytest should write no cache.
_OPTIONS: tuple[str, ...] = (
    "--import-mode=importlib",
    "-p",
    "no:cacheprovider",
    "--tb=short",
    "-rfEs",
)
_OPTIONS += ("--continue-on-collection-errors",)  # such as a file that needs the cube unit


def _parse_module(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # running the file will report it
        return ast.Module([], [])


def find_test_names(path: Path) -> set[str]:
    """Return the names in `path` that pytest would collect."""
    return {
        node.name
        for node in _parse_module(path).body
        if (isinstance(node, ast.FunctionDef) and node.name.startswith("test"))
        or (isinstance(node, ast.ClassDef) and node.name.startswith("Test"))
    }


def is_pytest_target(path: Path) -> bool:
    """Return whether `path` is a directory, or a file with tests that it does not run itself."""
    if path.is_dir():
        return True
    tree, tests = _parse_module(path), find_test_names(path)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    runs_itself = used & {*tests, "__name__"} and "pytest.main(" not in ast.unparse(tree)
    return bool(tests) and not runs_itself


def run_tests(path: Path, args: Sequence[str]) -> str:
    """Run pytest, which prints its own report. Return a failure message, or "" on success."""
    if not find_spec("pytest"):
        return f"{path.name} holds tests, and running them needs pytest: pip install pytest"
    import pytest

    outcomes: list[str] = []

    class Plugin:
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(self) -> Generator[None, object, object]:
            with device():  # so that one test's set_platform does not reach the next
                return (yield)

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(
            self, call: "CallInfo[None]"
        ) -> "Generator[None, TestReport, TestReport]":
            report = yield
            if call.when == "call" or not report.passed:
                outcomes.append(report.outcome)
            return report

        def pytest_exception_interact(
            self, call: "CallInfo[object]", report: "CollectReport | TestReport"
        ) -> None:
            if call.excinfo and isinstance(call.excinfo.value, KernelError):
                report.longrepr = str(call.excinfo.value)  # the findings, with no traceback

    status = pytest.main([*_OPTIONS, str(path), *args], plugins=[Plugin()])
    if "failed" in outcomes:
        return f"{outcomes.count('failed')} of {len(outcomes)} tests failed"
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        return f"pytest could not run all of {path.name}; its reason is above"
    return "" if "passed" in outcomes else f"no test in {path.name} ran"
