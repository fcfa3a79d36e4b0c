"""The checker accepts valid answers, rejects wrong ones, and reports the reason."""

import dataclasses
import functools

import numpy as np
import pytest
from answers import launch_rows, numpy_softmax, row_kernel, softmax

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.budgets import Time
from npu_lab.cases import Inputs, exactly, uniform
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance

NAME = "softmax-stable"
KEPT, OUTPUTS = {}, {}


def check_answer(host, **options):
    return lab.check(NAME, host, **options)


def run_padded(x):
    wide = np.pad(x, [(0, 0), (0, -x.shape[1] % 16)], constant_values=-np.inf)
    return softmax(wide)[:, : x.shape[1]]


def run_padded_with_empty_rows(x):
    tall = np.empty((len(x) + 1, x.shape[1]), x.dtype)
    tall[:-1] = x
    return softmax(tall)[:-1]


def launch_per_row(x):
    staging = np.zeros_like(x[:1])
    rows = []
    for row in x:
        staging[0] = row
        rows.append(launch_rows("softmax", staging, cores=1))
    return np.concatenate(rows)


def run_in_place_on_copy(x):
    y = x[::-1].copy()
    return launch_rows("softmax", y, y)[::-1]


def reuse_output_array(x):
    return launch_rows("softmax", x, OUTPUTS.setdefault((x.shape, x.dtype), np.zeros_like(x)))


def run_on_custom_device(x):
    with lab.device("910B4", cores=2, strict=True):
        return lab.profile(softmax, x).output


@pytest.mark.parametrize(
    "host",
    [
        softmax,
        run_padded,
        run_padded_with_empty_rows,
        pytest.param(launch_per_row, marks=pytest.mark.thorough),
        run_in_place_on_copy,
        reuse_output_array,
        run_on_custom_device,
        functools.partial(launch_rows, "softmax", cores=50),
    ],
)
def test_valid_answer_passes(host):
    verdict = check_answer(host)
    assert (verdict.passed, verdict.correct, verdict.clean, verdict.lean) == (True,) * 4, verdict


def test_global_named_like_instruction_is_ignored(monkeypatch):
    def host(x):
        monkeypatch.setattr("answers.exp", x, raising=False)
        return softmax(x)

    assert check_answer(host).passed


def test_passing_through_a_workspace_is_correct_but_not_lean():
    def host(x):
        first = x.copy()
        second = launch_rows("copy", first)
        return launch_rows("softmax", second, first)

    verdict = check_answer(host)
    assert (verdict.passed, verdict.correct, verdict.clean, verdict.lean) == (
        False,
        True,
        True,
        False,
    )
    assert "reads 2.00 times the tensor" in repr(verdict)


def compute_with_unused_launch(x):
    launch_rows("copy", x)
    return numpy_softmax(x)


def overwrite_kernel_output(x):
    y = launch_rows("copy", x)
    y[:] = numpy_softmax(x)
    return y


def compute_then_copy_in_place(x):
    y = numpy_softmax(x)
    return launch_rows("copy", y, y)


def pass_maximum_as_scalar(x):
    return np.concatenate([launch_rows("naive", row[None], shift=-float(row.max())) for row in x])


def use_numpy_for_extremes(x):
    return launch_rows("naive", x) if np.abs(x).max() < 20 else compute_with_unused_launch(x)


def pass_result_in_global(x):
    KEPT["x"] = x
    y = np.empty_like(x)
    global_kernel[1](y, x.size)
    return y


@asc.jit
def global_kernel(y, count: int):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    for index in range(count):
        y_gm.set_value(index, float(numpy_softmax(KEPT["x"]).ravel()[index]))


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        (numpy_softmax, "No kernel was launched"),
        (compute_with_unused_launch, "no kernel wrote"),
        (overwrite_kernel_output, "no kernel wrote"),
        (lambda x: launch_rows("copy", numpy_softmax(x)), "`x` that the host computed"),
        (compute_then_copy_in_place, "`x` that the host computed"),
        (lambda x: launch_rows("naive", x - x.max(axis=1, keepdims=True)), "host computed"),
        (lambda x: softmax(np.maximum(x, -6e4)), "host computed"),
        (pass_maximum_as_scalar, "`shift` that the host computed"),
        (use_numpy_for_extremes, "no kernel wrote"),
        (pass_result_in_global, "`KEPT`, not from GM"),
        (lambda x: softmax(x.astype(np.float32)).astype(x.dtype), "A cast on the host"),
        (lambda x: lab.ops.softmax(x), "ships with npu-lab"),
        (lambda x: launch_rows("copy", lab.ops.softmax(x)), "ships with npu-lab"),
    ],
)
def test_computation_outside_learner_kernels_is_rejected(host, reason):
    verdict = check_answer(host)
    assert verdict.correct is False and not verdict.passed
    assert reason in repr(verdict)


def create_modified_host(edit):
    def host(x):
        y = softmax(x)
        edit(x, y)
        return y

    return host


def skip_last_row(x):
    numpy_softmax(x)  # freed at once, so the next array of its size may get its bytes
    y = np.empty_like(x)
    row_kernel[1](x, y, max(len(x) - 1, 1), x.shape[1], 0.0, "softmax")
    return y


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        (lambda x: launch_rows("naive", x), "a step overflowed"),
        (
            create_modified_host(
                lambda x, y: y.reshape(-1).view(np.uint8)[-32:].fill(0) if y.size > 99 else 0
            ),
            "tail",
        ),
        (create_modified_host(lambda x, y: np.putmask(y, y < 1e-6, 0)), "tiny values"),
        (create_modified_host(lambda x, y: x.fill(0)), "input was changed"),
        (lambda x: softmax(x).astype(np.float64), "returned float64 (1, 1), not float16 (1, 1)"),
        (lambda x: softmax(x).ravel(), "returned float16 (1,), not float16 (1, 1)"),
        (create_modified_host(lambda x, y: y[255:].fill(0)), "Element [255, 0]"),
        (lambda x: softmax(x).tolist(), "returned list"),
        (skip_last_row, "Element [1, 0] is nan"),
        (lambda x: softmax(x)[7], "`<lambda>`, line"),
        (lambda x: exit(), "SystemExit"),
        (lambda x, y: x, "missing 1 required positional argument"),
    ],
)
def test_wrong_answer_verdict_states_reason(host, reason):
    verdict = check_answer(host)
    assert verdict.attempted and verdict.correct is False
    assert reason in repr(verdict)


def test_verdict_text_is_deterministic():
    assert len({repr(check_answer(skip_last_row)) for _ in range(2)}) == 1


def test_another_seed_draws_other_inputs():
    def inputs(seed):
        return check_answer(lambda x: launch_rows("copy", x), seed=seed).inputs[0].tolist()

    assert inputs(0) == inputs(0) != inputs(1)


@pytest.fixture
def toy():
    """An exercise named "toy": Exp of a 2-D array, on a chip of four small cores."""
    chip = {"cores": 4, "ub_bytes": 4096}
    return Exercise(
        name="toy",
        specification="",
        cases=[
            Inputs([(1, 4)], exactly([0, -np.inf, np.nan, 100]), device=chip),
            Inputs([(64, 256)], uniform(-4, 4), [np.float32], device=chip, budgeted=True),
        ],
        reference=np.exp,
        tolerance={np.float16: Tolerance(1e-3), np.float32: Tolerance(1e-6)},
        budgets=[Time(1.1)],
        solution=lambda x: launch_rows("exp", x, cores=4),
    )


def test_time_budget_uses_exercise_chip(toy):
    def overclocked(x):
        with lab.device(clock_mhz=1e6):
            return launch_rows("exp", x, cores=1)

    assert lab.check("toy", lambda x: launch_rows("exp", x, cores=4)).passed
    verdict = lab.check("toy", overclocked)
    assert (verdict.correct, verdict.lean) == (True, False)


def test_host_ub_override_does_not_hide_overflow(toy):
    def host(x):
        with lab.device(ub_bytes=2**20, strict=False):
            return launch_rows("exp", x.reshape(1, -1)).reshape(x.shape)

    verdict = lab.check("toy", host)
    assert verdict.clean is False and verdict.findings[0].kind == "ub-overflow"


@asc.jit
def stub_kernel(x, y): ...  # your code


def stub(x):
    y = np.empty_like(x)
    stub_kernel[1](x, y)
    return y


def stub_in_a_comprehension(x):
    return [stub(row) for row in x]


def stub_in_the_host(x):
    cores = ...
    return launch_rows("softmax", x, cores=cores)


def stub_to_be_tuned(x):
    ...  # delete this line when you begin
    return softmax(launch_rows("copy", x))


def stub_that_raises(x):
    raise NotImplementedError


@pytest.mark.parametrize(
    "host",
    [
        stub,
        stub_in_a_comprehension,
        stub_in_the_host,
        stub_to_be_tuned,
        stub_that_raises,
        lambda x: None,
    ],
)
def test_unmodified_stub_is_not_attempted_and_writes_no_file(host, progress_file):
    verdict = check_answer(host)
    assert not verdict.attempted and not verdict.passed
    assert repr(verdict).startswith("softmax-stable: not attempted")
    assert not list(progress_file.parent.iterdir())


def test_correct_answer_with_ellipsis_passes():
    def host(x):
        ...
        return softmax(x[...])

    assert check_answer(host).passed


def test_invalid_arguments_report_expected_usage():
    with pytest.raises(ValueError, match="did you mean 'softmax-stable'"):
        lab.check("softmax_stable", softmax)
    with pytest.raises(TypeError, match="name first"):
        lab.check(softmax, NAME)
    with pytest.raises(TypeError, match="host function itself"):
        check_answer(np.ones(3))


def test_numpy_is_restored_after_interrupt():
    def host(x):
        raise KeyboardInterrupt

    empty = np.empty
    with pytest.raises(KeyboardInterrupt):
        check_answer(host)
    assert np.empty is empty


def test_verdict_shows_time_only_with_time_budget(toy):
    verdict = lab.check(toy, toy.solution)
    assert f"inputs: {verdict.time_us:.2f} µs." in repr(verdict) and not verdict.reasons
    untimed = lab.check(dataclasses.replace(toy, budgets=[]), toy.solution)
    assert untimed.passed and "Estimated time" not in repr(untimed)


def test_quoted_function_name_is_not_attempted():
    verdict = lab.check("sinh", "my_sinh")
    assert not verdict.attempted and "without quotes" in repr(verdict)
