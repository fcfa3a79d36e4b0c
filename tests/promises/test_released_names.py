"""A program written against release 0.1.0 keeps working: only additions are allowed."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest
from released_surface import format_signature, resolve_name

import npu_lab as lab
from npu_lab import ops
from npu_lab.cases import generate_cases
from npu_lab.cli import main
from npu_lab.course.registry import get_course_exercises


def read_lines(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def parse_parameters(signature):
    """The positional names in order, those that a keyword can give, and the defaults by name."""
    given = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [each.arg for each in given.posonlyargs + given.args]
    named = {each.arg for each in given.args + given.kwonlyargs}
    defaults = dict(zip(reversed(positional), reversed(given.defaults)))
    defaults |= {each.arg: value for each, value in zip(given.kwonlyargs, given.kw_defaults)}
    return positional, named, {k: ast.unparse(v) for k, v in defaults.items() if v is not None}


def list_incompatibilities(released, current):
    """List the ways in which a call that matches the released signature could now fail."""
    (order, named, defaults), (new_order, new_named, new_defaults) = map(
        parse_parameters, (released, current)
    )
    faults = [f"{name} is no keyword" for name in named - new_named]
    if new_order[: len(order)] != order:
        faults.append("the positional arguments differ")
    for name, value in defaults.items():
        if name not in new_defaults or value not in ("...", new_defaults[name]):
            faults.append(f"the default of {name} differs")
    if "*args" not in released:  # or a new name may only spell out what *args took before
        added = {*new_order, *new_named} - {*order, *named}
        faults += [f"{name} is new and has no default" for name in added - new_defaults.keys()]
    return faults


@pytest.mark.parametrize(
    "current, is_kept",
    [
        ("(x, tile=None, cores=1)", True),
        ("(x, cores=1, tile=None)", False),
        ("(x, tile=64)", False),
        ("(x, size=None)", False),
        ("(x, tile=None, *, cores)", False),
        ("(x, /, tile=None)", False),
    ],
)
def test_only_additions_are_signature_compatible(current, is_kept):
    assert (not list_incompatibilities("(x, tile=None)", current)) == is_kept


def test_released_names_keep_signatures():
    faults = {}
    for line in read_lines("released_names.txt"):
        path, _, members = line.partition(": ")
        path, bracket, signature = path.partition("(")
        try:
            found = resolve_name(path)
        except (ImportError, AttributeError, lab.KernelError):
            faults[path] = ["it is gone"]
            continue
        if bracket:
            faults[path] = list_incompatibilities(bracket + signature, format_signature(found))
        else:
            faults[path] = [name for name in members.split() if not hasattr(found, name)]
    assert not {path: fault for path, fault in faults.items() if fault}


TOTALS = "time_us pipe_busy_us gm_read_bytes gm_write_bytes ub_peak_bytes instructions"
# How a program reaches each object, and the attributes that it may then read.
ATTRIBUTES = {
    "run": f"{TOTALS} name function args kwargs device output findings launches timelines advice"
    " replayed",
    "run.launches[0]": "name function arguments options site device blocks arrays cores findings"
    " printed finished",
    "run.timelines[0]": "time_us launch_us pipe_busy_us l2_bytes hbm_read_bytes hbm_write_bytes"
    " l2_busy_us hbm_busy_us memory_busy_us cores",
    "run.timelines[0].cores[0]": "start_cycle end_cycle busy_cycles costs stalls"
    " memory_wait_cycles",
    "run.advice[0]": "kind message sites saving_us share",
    "run.advice[0].sites[0]": "file line call",
    "run.report()": "time_us bound_us bandwidth_bound_us vector_bound_us limit busy_us stalls_us"
    " least_bytes",
    "run.plot_ub()": "titles savefig",
    "error": "findings run",
    "error.findings[0]": "kind severity message count sites title",
    "error.findings[0].sites[0]": "file line call",
    "lab.current_device()": "chip strict warm max_instructions",
    "lab.current_device().chip": "name cores clock_mhz ub_bytes safe_ub_bytes l2_bytes launch_us"
    " cold_core_us next_block_cycles sync_all_cycles issue_cycles queue_cycles"
    " scalar_access_cycles resume_cycles routine_cycles vector_startup_cycles"
    " reduce_startup_cycles copy_cycles port_bytes_per_cycle store_bytes_per_cycle"
    " l2_latency_cycles hbm_latency_cycles l2_bytes_per_us hbm_bytes_per_us write_back_cost",
    "resolve_name('npu_lab.timing.roofs')(run.device.chip, 4)": "hbm_bytes_per_us l2_bytes_per_us",
    "lab.estimate(ops.exp, lab.placeholder((4096,), x.dtype))": f"{TOTALS} memory_busy_us",
    "lab.check('sinh', lambda x: x)": "correct clean lean passed attempted inputs findings",
    "lab.load_data('boards')": "id family measured_us estimated_us",
    "explorer": "choices values sliders set png run error sweep",
    "next(explorer.sweep())": "setting run error",
    "stepper": "choices values sliders set png run shelves",
    "stepper.shelves()[0]": "name values known changed read",
}


@pytest.fixture(scope="module")
def objects():
    x = np.zeros(2**16, np.float32)
    with pytest.raises(lab.KernelError) as raised:
        ops.exp(x, tile=2**16)
    return {
        "x": x,
        "run": lab.profile(ops.exp, x, tile=256, cores=4, buffers=1),
        "error": raised.value,
        "explorer": lab.explore(ops.exp, x[:64], tile=[32, 64], pictures=["ub"]),
        "stepper": lab.step(ops.exp, x[:8], cores=1),
    }


@pytest.mark.parametrize("expression", ATTRIBUTES)
def test_released_attributes_exist(expression, objects, progress_file):
    found = eval(expression, globals() | objects)
    assert not [name for name in ATTRIBUTES[expression].split() if not hasattr(found, name)]


def test_every_chip_field_can_be_overridden():
    for fact in ATTRIBUTES["lab.current_device().chip"].split():
        if fact not in ("name", "safe_ub_bytes"):
            with lab.device(**{fact: 64}):
                assert getattr(lab.current_device().chip, fact) == 64


def test_plots_accept_released_options(objects):
    run = objects["run"]
    for plot, defaults, options in [
        (run.plot_timeline, {}, {"core": [0, 1], "tiles": 2, "window": (1.5, 3), "flags": True}),
        (
            run.plot_error,
            {"reference": np.exp},
            {"unit": "ulp", "against": "input", "tolerance": 1},
        ),
    ]:
        default_png = plot(**defaults).to_png(compress_level=1)
        for name, value in options.items():
            assert plot(**defaults, **{name: value}).to_png(compress_level=1) != default_png, name


def test_released_datasets_exist():
    names = "logits logits_positions attention hidden gamma beta tokens logits_softmax"
    for name in [*names.split(), "attention_softmax", "hidden_layer_norm"]:
        assert lab.load_data(name).size


@pytest.mark.parametrize("line", read_lines("released_exercises.txt"))
def test_released_exercises_keep_host_signature(line):
    _lesson, name, *arguments = line.replace(",", "").split()
    keywords = {each.removesuffix("=") for each in arguments if each.endswith("=")}
    exercise = get_course_exercises()[name]
    case = next(generate_cases(exercise.cases, np.random.default_rng(0)))
    assert len(case.args) == len(arguments) - len(keywords)
    assert {key for inputs in exercise.cases for key in inputs.keywords} <= keywords
    inspect.signature(exercise.solution).bind(*case.args, **dict.fromkeys(keywords))


# A command line for each command, with every released flag.
COMMANDS = [
    "start DIR --lang zh --no-launch",
    "start --no-browser --port=8900",
    "doctor --install-pyasc",
    "run --report add.html FILE --size 4096",
    "new DIR --template rowwise",
    "new DIR --template elementwise --from FILE --op Add",
    "test DIR --shape 7,83 --shape 5 --dtype float16 --dtype float32 --chip 910B4 --save-bin",
    "build DIR",
    "grade DIR --out grades.csv --timeout 300 --memory 2048 --seed 2718 --jobs 2",
]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_released_command_line_still_parses(line, tmp_path):
    places = {"DIR": str(tmp_path), "FILE": __file__}
    name, *words = (places.get(word, word) for word in line.split())
    command = main.get_command(None, name)
    assert not command.make_context(name, words).args
    # `start` and `run` pass on what they do not know, so parsing alone would miss a lost flag.
    passed_on = {"--no-browser", "--port=8900", "--size"}
    flags = {word for word in words if word.startswith("--")} - passed_on
    assert flags <= {flag for each in command.params for flag in each.opts}
