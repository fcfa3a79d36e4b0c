"""Launching, arguments, runtime scalars, the device and the Run."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from bench import (
    ALL,
    allocate_scratch,
    collect_finding_kinds,
    collect_findings,
    create_global_tensor,
    create_ramp,
    launch_kernel,
)

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.language.core.struct import Field, Struct, StructField


@asc.jit
def fill(y: asc.GlobalAddress, value: float, count: asc.ConstExpr[int]):
    local = allocate_scratch(asc.TPipe(), y.dtype, count)
    asc.duplicate(local, value, count)
    asc.pipe_barrier(ALL)
    asc.data_copy(create_global_tensor(y + asc.get_block_idx() * count), local, count)


def run_fill(blocks, size=None):
    y = np.zeros(size or blocks * 8, np.float32)
    assert fill[blocks](y, 2.0, 8) is None
    return y


def test_blocks_beyond_the_core_count_run_in_waves():
    with lab.device(cores=4):
        one_wave, three_waves = lab.profile(run_fill, 4), lab.profile(run_fill, 9)
    assert (three_waves.output == 2).all()
    assert three_waves.time_us > one_wave.time_us


def test_run_collects_launches_of_nested_profile():
    run = lab.profile(lambda: (run_fill(1), lab.profile(run_fill, 2)))
    assert (run.gm_read_bytes, run.gm_write_bytes, run.ub_peak_bytes) == (0, 96, 32)
    assert run.time_us > run.output[1].time_us > 0
    assert list(run.pipe_busy_us) == ["S", "V", "MTE2", "MTE3"]
    assert "estimate" in repr(run) and "estimate" in run._repr_html_()


def test_warning_is_shown_once_per_site_unless_collected():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert collect_finding_kinds(lab.profile, run_fill, 1, 16) == ["unwritten-output"]
        assert not shown
        run_fill(1, 16), run_fill(1, 16)
    assert [warning.category for warning in shown] == [lab.KernelWarning]
    assert "y[8:16]" in str(shown[0].message)


def test_failed_launch_preserves_arrays_and_hides_traceback():
    y = np.zeros(12, np.float32)
    with pytest.raises(lab.KernelError) as raised:
        fill[2](y, 2.0, 8)
    assert not y.any() and raised.value.run.gm_write_bytes == 32
    assert "Traceback" not in "".join(raised.value._render_traceback_())


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "between 1 and 65535", lambda y: fill[0](y, 1.0, 8)),
        (TypeError, "an integer", lambda y: fill[2.5](y, 1.0, 8)),
        (TypeError, "count", lambda y: fill[1](y, 1.0)),
        (TypeError, r"ConstExpr\[int\]", lambda y: fill[1](y, 1.0, 8.0)),
        (TypeError, "is a list", lambda y: fill[1]([0.0] * 8, 1.0, 8)),
        (TypeError, "dtype bool", lambda y: fill[1](y > 0, 1.0, 8)),
        (ValueError, "read-only", lambda y: fill[1](np.frombuffer(bytes(32), np.float32), 1.0, 8)),
        (RuntimeError, "square brackets", lambda y: fill(y, 1.0, 8)),
        (TypeError, "host function", lambda y: lab.profile(fill, y, 1.0, 8)),
        (TypeError, "auto_sync", lambda y: asc.jit(autosync=False)(lambda: None)),
        (ValueError, "910B1, 910B2", lambda y: lab.device("910C").__enter__()),
        (TypeError, "ub_bytes", lambda y: lab.device(ub=768).__enter__()),
        (ValueError, "positive", lambda y: lab.device(cores=0).__enter__()),
        (AttributeError, "try asc.data_copy", lambda y: asc.DataCopy),
    ],
)
def test_invalid_launch_error_states_valid_values(error, words, call):
    with pytest.raises(error, match=words):
        call(create_ramp(8))


def test_devices_nest_and_are_restored():
    with lab.device("910B1", strict=False), lab.device(clock_mhz=1650) as inner:
        assert (inner.chip.cores, inner.chip.clock_mhz, inner.strict) == (48, 1650, False)
    assert (lab.current_device().chip.name, lab.current_device().strict) == ("910B3", True)


def test_importing_the_lab_loads_no_plotting_library():
    code = "import sys, npu_lab.asc, npu_lab.ops, npu_lab as lab; lab.profile;"
    code += "print({'matplotlib', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_non_contiguous_output_is_correct_and_warns():
    y = np.zeros(16, np.float32)
    assert collect_finding_kinds(lab.profile, lambda: fill[1](y[::2], 1.0, 8)) == ["not-portable"]
    assert y.tolist() == [1, 0] * 8


@pytest.mark.parametrize(
    ("expression", "expected", "kind"),
    [
        (lambda n, f: n // 2, -3, None),
        (lambda n, f: n / 2, -3, None),
        (lambda n, f: n % 4, -3, None),
        (lambda n, f: asc.ceildiv(-n, 2), 4, None),
        (lambda n, f: f // 2.0, 1.25, None),
        (lambda n, f: f / n, float(np.float32(2.5) / np.float32(-7)), None),
        (lambda n, f: f + 1e-9, 2.5, None),
        (lambda n, f: f * 1e38 * 10.0, np.inf, None),
        (lambda n, f: 1.0 / (f - f), np.inf, None),
        (lambda n, f: f.cast(asc.int32), 2, None),
        (lambda n, f: asc.scalar_cast(f, asc.int32, asc.RoundMode.CAST_ROUND), 3, None),
        (lambda n, f: n.cast(asc.int64) * 2**30, -7 * 2**30, None),
        (lambda n, f: 1.0 / n, 0, "not-portable"),
        (lambda n, f: 1 / n, 0, "not-portable"),
        (lambda n, f: n * 0.5, 0, "not-portable"),
        (lambda n, f: n / f, -3, "not-portable"),
        (lambda n, f: n * 2**30, 2**30, "bad-parameter"),
    ],
)
def test_runtime_scalars_follow_c(expression, expected, kind):
    results = []

    def kernel():
        results.append(expression(asc.number(-7, asc.int32), asc.number(2.5, asc.float32)))

    with lab.device(strict=False):
        assert collect_finding_kinds(launch_kernel, kernel) == [kind] * bool(kind)
    assert results[0].value == expected


def test_loop_variables_and_helper_arguments_are_runtime_values():
    @asc.jit
    def halve(n):
        return n * 0.5

    @asc.jit
    def kernel():
        for i in range(1, 2):
            asc.printf("%d", 1.0 / i + halve(3))

    found = collect_findings(lab.profile, lambda: kernel[1]())
    assert {finding.sites[0].function for finding in found if "integer" in finding.title} == {
        "halve",
        "kernel",
    }


class Share(Struct):
    rows = Field(dtype=asc.int32, default=3)


class Tiling(Struct):
    share = StructField(Share)
    scale = Field(dtype=asc.float32)


@asc.jit
def talk(x: asc.GlobalAddress, tiling: Tiling):
    share = tiling.share
    share.rows = share.rows + asc.get_block_idx() + 1
    asc.printf("%d %.1f\\n", share.rows // 2, tiling.scale)
    if asc.get_block_idx() == 1:
        asc.dump_tensor(create_global_tensor(x), 7, 2)


def test_each_core_has_its_own_struct_and_prints_after_the_launch(capsys):
    tiling = Tiling(scale=0.5)
    talk[2](create_ramp(4), tiling)
    assert tiling.share.rows == 3
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["2 0.5", "2 0.5"] and "desc=7" in lines[2] and lines[3] == "[1.0, 2.0]"


def test_a_launch_that_relies_on_a_default_argument_is_not_portable():
    @asc.jit
    def kernel(n: int = 3):
        pass

    assert collect_finding_kinds(lab.profile, lambda: kernel[1]()) == ["not-portable"]
    assert collect_finding_kinds(lab.profile, lambda: kernel[1](n=3)) == []


def test_finding_in_helper_shows_call_site():
    @asc.jit
    def kernel(y):
        fill(y + 1, 1.0, 8)

    [finding] = collect_findings(lambda: kernel[1](create_ramp(8)))
    assert [site.function for site in finding.sites] == ["fill"]
    assert "| fill(y + 1, 1.0, 8)" in finding.message
    assert "called from" not in collect_findings(lambda: fill[2](create_ramp(8), 1.0, 8))[0].message
