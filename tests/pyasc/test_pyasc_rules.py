"""Each portability rule, against what the real pyasc does.

To show that code is wrong, its Ascend C is compiled for this computer and run. The kernels
concerned use only scalars, so a few lines stand in for the vendor's header.
"""

import re
import subprocess

import pytest
from portability_cases import BAD, CASES, launch_case, load_module

import npu_lab as lab
from npu_lab.project.export.serialization import serialize_launch
from npu_lab.project.export.translation import translate_launches
from npu_lab.project.pyasc import PyascError

pytestmark = pytest.mark.pyasc

HEADER = """#include <cstdint>
#include <cstdio>
#include <cstdlib>
#define __global__
#define __aicore__
#define __gm__
namespace AscendC {
template <class T> struct GlobalTensor {
  T* data;
  void SetGlobalBuffer(T* start) { data = start; }
  T GetValue(uint64_t i) { if (i >= 8) abort(); return data[i]; }
  void SetValue(uint64_t i, T value) { data[i] = value; }
};
}
inline void set_ffts_base_addr(uint64_t) {}
"""
MAIN = """
int main() {
  float x[] = {1, 2, 3, 4, 5, 6, 7, 8}, y[] = {0};
  uint64_t sync_address = 0;
  kernel(x, y, 5, 3, 2.5f, &sync_address);
  printf("%.9g", y[0]);
}
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Map each kernel's source to the emulator's output and pyasc's translation."""
    directory = tmp_path_factory.mktemp("cases")
    texts = [case.bad for case in BAD] + [case.good for case in CASES]
    modules = [
        load_module(text, directory / f"case{number}.py") for number, text in enumerate(texts)
    ]
    runs = [lab.profile(launch_case, module.kernel) for module in modules]
    sources = translate_launches([serialize_launch(run.launches[0]) for run in runs])
    return {text: (run.output, source) for text, run, source in zip(texts, runs, sources)}


def compile_and_run(source, directory):
    """Return the kernel's result, or None if it hangs or reads outside its input."""
    (directory / "kernel_operator.h").write_text(HEADER)
    (directory / "main.cpp").write_text(source + MAIN)
    subprocess.run(["c++", "-std=c++17", "-fwrapv", "-w", "main.cpp"], cwd=directory, check=True)
    try:
        process = subprocess.run([directory / "a.out"], capture_output=True, timeout=3)
    except subprocess.TimeoutExpired:
        return None
    return None if process.returncode else float(process.stdout)


def parametrize_cases(verdict):
    selected = [case for case in CASES if verdict in (case.verdict, "any")]
    return pytest.mark.parametrize("case", selected, ids=lambda case: case.name)


@parametrize_cases("any")
def test_pyasc_translates_portable_case(case, outcomes):
    assert isinstance(outcomes[case.good][1], str), outcomes[case.good][1]


@parametrize_cases("rejected")
def test_pyasc_rejects_rejected_case(case, outcomes):
    error = outcomes[case.bad][1]
    assert isinstance(error, PyascError)
    assert "crashed" not in str(error)
    assert re.search(r"case\d+.py, line \d+", str(error))


@parametrize_cases("crashes")
def test_pyasc_crashes_on_crash_case(case, outcomes):
    assert "pyasc crashed" in str(outcomes[case.bad][1])


@parametrize_cases("wrong")
def test_miscompiled_case_differs_from_emulator(case, outcomes, tmp_path):
    expected, good = outcomes[case.good]
    assert compile_and_run(good, tmp_path) == pytest.approx(expected)
    assert compile_and_run(outcomes[case.bad][1], tmp_path) != pytest.approx(expected)


@parametrize_cases("accepted")
def test_accepted_case_matches_emulator(case, outcomes, tmp_path):
    expected, source = outcomes[case.good]
    if "TPipe" in source:
        assert "AscendC::Add(" in source
    else:
        assert compile_and_run(source, tmp_path) == pytest.approx(expected)


@parametrize_cases("emitted")
def test_emitted_code_contains_defect(case, outcomes):
    evidence = {
        "assigning to a params field": "c32_i32",
        "a runtime value in an f-string": "PlainValue",
        "arithmetic on a half scalar": r"half \w+ = \w+ \* \w+;",
    }[case.name]
    assert re.search(evidence, outcomes[case.bad][1])
    assert not re.search(evidence, outcomes[case.good][1])
