"""Our names, keywords and argument order are pyasc's."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from portability_cases import create_module_source, launch_case, load_module

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.isa.unsupported import REPLACEMENTS
from npu_lab.project import pyasc
from npu_lab.project.export.serialization import serialize_launch
from npu_lab.project.export.translation import translate_launches
from npu_lab.runtime.recording import collect_launches

pytestmark = pytest.mark.pyasc


def describe_api(python, module):
    command = [python, "-P", Path(__file__).with_name("describe_api.py"), module]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.fixture(scope="module")
def real():
    return describe_api(pyasc.get_interpreter_path(), "asc")


@pytest.fixture(scope="module")
def ours():
    return describe_api(sys.executable, "npu_lab.asc")


def get_parameter_names(form):
    return [name for name, _has_default in form]


def test_bfloat16_is_only_extra_name(ours, real):
    extra = {name for name in ours.keys() - real.keys() if not name.endswith("()")}
    extra = {name for name in extra if not name.startswith("asc.lib.runtime.Platform")}  # imported
    assert {name.rpartition(".")[2] for name in extra} == {"bfloat16"}, sorted(extra)


def test_names_json_matches_pyasc():
    """tests/asc/test_unsupported.py then tries everything in it."""
    command = [pyasc.get_interpreter_path(), "-I", Path(__file__).with_name("list_names.py")]
    listed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert listed == json.loads(Path(asc.__file__).with_name("pyasc_names.json").read_bytes())


def test_missing_pyasc_name_reports_not_emulated(ours, real):
    absent = [name for name in real.keys() - ours.keys() if name.count(".") == 1]
    absent.remove("asc.lan_all")  # a leftover of pyasc's imports
    assert absent
    for name in absent:
        with pytest.raises(lab.KernelError, match="not emulated"):
            getattr(asc, name.removeprefix("asc."))


def test_parameter_names_and_order_match_pyasc(ours, real):
    differences = {}
    for name in ours.keys() & real.keys():
        is_internal = name == "asc.GlobalAddress.__init__()"  # only a launch makes one
        if ours[name] and real[name] not in (None, [[["*", False]]]) and not is_internal:
            emulator_parameters = get_parameter_names(ours[name][0])
            emulator_parameters = (
                emulator_parameters[: emulator_parameters.index("*")]
                if "*" in emulator_parameters
                else emulator_parameters
            )
            pyasc_overloads = [get_parameter_names(form) for form in real[name]]
            known = {parameter for form in pyasc_overloads for parameter in form}
            in_order = any(
                form
                and form != ["*"]
                and form[: len(emulator_parameters)] == emulator_parameters[: len(form)]
                for form in pyasc_overloads
            )
            if emulator_parameters and not (in_order and set(emulator_parameters) <= known):
                differences[name] = emulator_parameters, pyasc_overloads
    assert differences == {}


VALUES = {
    "dst": "u",
    "src|src0|src1": "t",
    "shared_tmp_buffer": "u[32:]",
    "scalar|src1_scalar": "1.0",
    "count|mask": "8",
    "repeat|repeat_times?|.*(blk|block)_stride": "1",
    ".*(rep|repeat)_stride": "8",
    "is_set_mask": "True",
    "cal_index": "False",
    "order": "asc.ReduceOrder.ORDER_ONLY_VALUE",
    "round_mode": "asc.RoundMode.CAST_RINT",
}
# The dtypes of dst and of the sources, for the instructions that take no float32.
DTYPES = {
    "asc.(bitwise|shift)_.*": ("int16", "int16"),
    "asc.(add|sub)_relu_cast": ("float16", "float32"),
    "asc.mul_cast": ("int8", "float16"),
    "asc.add_deq_relu": ("float16", "int32"),
}


def get_operand_sources(name):
    for pattern, (target, source) in DTYPES.items():
        if re.fullmatch(pattern, name):
            return {
                "dst": f"u.reinterpret_cast(asc.{target})",
                "src|src0|src1": f"t.reinterpret_cast(asc.{source})",
                "scalar|src1_scalar": "1",
            }
    return {}


def generate_instruction_calls(ours, real):
    """A call of each vector instruction in each of pyasc's forms, by keyword and by position."""
    for name in sorted(ours.keys() & real.keys() - {f"asc.{absent}" for absent in REPLACEMENTS}):
        for parameters in map(get_parameter_names, real[name] or ()):
            params = "Binary" if "src1" in parameters else "Unary"
            params = {"asc.brcb": "Brcb", "asc.copy": "Copy"}.get(name, params)
            known = (
                VALUES
                | get_operand_sources(name)
                | {"repeat_params": f"asc.{params}RepeatParams()"}
            )
            values = [
                next((known[key] for key in known if re.fullmatch(key, parameter)), None)
                for parameter in parameters
            ]
            if parameters[:1] == ["dst"] and all(values):
                yield f"{name}({', '.join(values)})"
                yield f"{name}({', '.join(map('='.join, zip(parameters, values)))})"


def test_instruction_call_acceptance_matches_pyasc(ours, real, tmp_path):
    calls, verdicts, jobs = sorted(set(generate_instruction_calls(ours, real))), [], []
    for number, call in enumerate(calls):
        kernel = load_module(
            create_module_source(f"UB\nasc.set_deq_scale(1.0)\n{call}"),
            tmp_path / f"call{number}.py",
        ).kernel
        with collect_launches(lab.Run(launch_case, (), {}, lab.current_device())) as run:
            try:
                launch_case(kernel)
                verdicts.append(not any(finding.kind == "not-portable" for finding in run.findings))
            except lab.KernelError:
                verdicts.append(
                    not any(finding.kind == "bad-parameter" for finding in run.findings)
                )
            except TypeError:
                verdicts.append(False)
        jobs.append(serialize_launch(run.launches[0]))
    pyasc_verdicts = [isinstance(outcome, str) for outcome in translate_launches(jobs)]
    assert sum(pyasc_verdicts) > 100
    differences = [
        f"{call}: only {'we accept' if emulator_accepts else 'pyasc accepts'} it"
        for call, emulator_accepts, pyasc_accepts in zip(calls, verdicts, pyasc_verdicts)
        if emulator_accepts != pyasc_accepts
    ]
    assert not differences, "\n".join(differences)
