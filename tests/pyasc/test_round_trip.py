"""The real pyasc translates every kernel that we ship, and its Ascend C runs as the Python did.

So the two front ends check each other, and the vendor's translator checks both.
"""

import pytest
from round_trip import compile_sources, find_differences
from shipped_calls import BROKEN, CORRECT

import npu_lab as lab
from npu_lab.project.export.translation import translate_launches

pytestmark = pytest.mark.pyasc
CALLS = CORRECT | BROKEN


@pytest.fixture(scope="module")
def launches(request):
    """The launches of each selected call, by name."""
    tests = [item for item in request.session.items if item.path == request.path]
    return {name: list(CALLS[name]()) for name in {t.callspec.params["name"] for t in tests}}


@pytest.fixture(scope="module")
def sources(launches):
    """The Ascend C for each job, translated in one pyasc process."""
    jobs = list(dict.fromkeys(launch.job for name in sorted(launches) for launch in launches[name]))
    return dict(zip(jobs, translate_launches(jobs)))


@pytest.fixture(scope="module")
def kernels(sources, tmp_path_factory):
    texts = dict.fromkeys(text for text in sources.values() if isinstance(text, str))
    return compile_sources(list(texts), tmp_path_factory.mktemp("ascendc"))


def assert_replay_matches(launch, kernel):
    if isinstance(kernel, lab.CompileError):
        pytest.fail(f"{launch.trace.name}: {kernel}", pytrace=False)
    if mismatches := list(find_differences(launch, kernel)):
        pytest.fail("\n".join([launch.trace.name, *mismatches]), pytrace=False)


@pytest.mark.parametrize("name", CORRECT)
def test_emitted_ascend_c_matches_bits_and_trace(name, launches, sources, kernels):
    assert launches[name]
    for launch in launches[name]:
        assert launch.trace.finished and not launch.trace.findings
        assert isinstance(sources[launch.job], str), sources[launch.job]
        assert_replay_matches(launch, kernels[sources[launch.job]])


@pytest.mark.parametrize("name", BROKEN)
def test_broken_kernel_reports_same_finding_kinds_in_cpp(name, launches, sources, kernels):
    kinds = {finding.kind for launch in launches[name] for finding in launch.trace.findings}
    assert kinds
    for launch in launches[name]:
        if not isinstance(source := sources[launch.job], str):
            pytest.skip(f"pyasc does not translate it: {source}")
        if kinds == {"dtype-mismatch"} and isinstance(kernels[source], lab.CompileError):
            assert "must have one type" in str(kernels[source])  # C++ finds it before it runs.
        else:
            assert_replay_matches(launch, kernels[source])
