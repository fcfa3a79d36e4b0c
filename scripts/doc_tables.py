"""The tables that the docs generate from the code. `tabulate_NAME` fills the marker NAME."""

import importlib
import inspect
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from npu_lab import asc, isa
from npu_lab.ascendc import bindings
from npu_lab.course.exercise import Exercise
from npu_lab.course.registry import get_course_exercises
from npu_lab.isa.core import Opcode
from npu_lab.isa.vector.casts import _LEGAL_MODES
from npu_lab.machine.chips import CHIPS, ascend910b
from npu_lab.machine.spec import PARAMETER_TYPES
from npu_lab.profiler.advice import RULES


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def format_line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([format_line(headings), "|" + "---|" * len(headings), *map(format_line, rows)])


def format_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _format_exercise(exercise: Exercise) -> str:
    traits = {"C++": exercise.ascend_c, "project": exercise.project}
    traits["timed"] = exercise.has_time_budget
    labels = ", ".join(trait for trait, is_set in traits.items() if is_set)
    return f"`{exercise.name}` ({labels})" if labels else f"`{exercise.name}`"


def tabulate_exercises() -> str:
    """Return the names of each lesson's exercises."""
    by_lesson = defaultdict(list)
    for exercise in get_course_exercises().values():
        by_lesson[exercise.lesson].append(_format_exercise(exercise))
    rows = ((lesson, ", ".join(names)) for lesson, names in sorted(by_lesson.items()))
    return format_table(["Lesson", "Exercises"], rows)


def tabulate_advice_rules() -> str:
    """Return each rule's docstring, which gives its condition and how its saving is estimated."""
    rows = [(f"`{kind}`", " ".join(str(rule.__doc__).split())) for kind, rule in RULES.items()]
    return format_table(["Kind", "Condition and estimate"], rows)


def tabulate_chips() -> str:
    rows = [
        (name, chip.cores, chip.clock_mhz, chip.l2_bytes // 2**20, chip.hbm_bytes_per_us / 1e6)
        for name, chip in CHIPS.items()
    ]
    return format_table(
        ["Chip", "Vector cores", "Clock, MHz", "L2, MiB", "HBM read rate, TB/s"], rows
    )


def tabulate_chip_fields() -> str:
    """Return the parameters of a 910B3, with the note and source from the comment on each."""
    pattern = r"^ +(\w+)=.*  # (?:`(\w+)`: )?(.*?) ?\[(\w+)\]$"
    comments = re.findall(pattern, inspect.getsource(ascend910b), re.M)
    notes = {keyword or name: (note, source) for name, keyword, note, source in comments}
    rows = (
        (f"`{name}`", f"{getattr(ascend910b.B3, name):,.10g}", *notes[name])
        for name in PARAMETER_TYPES
    )
    return format_table(["Field", "On a 910B3", "Note", "Source"], rows)


def _list_opcodes() -> Iterator[Opcode[object]]:
    for module in pkgutil.walk_packages(isa.__path__, "npu_lab.isa."):
        for value in vars(importlib.import_module(module.name)).values():
            family = value.values() if isinstance(value, dict) else [value]
            yield from (member for member in family if isinstance(member, Opcode))


def _get_cpp_name(name: str) -> str:
    spellings = {handler.lower(): handler for handler in bindings.HANDLERS}
    return spellings[name.removeprefix("bitwise_").replace("_", "")]


def tabulate_instructions() -> str:
    """Return the vector instructions in both languages, grouped by dtypes and cost."""
    first: dict[str, Opcode[object]] = {}  # other forms of an instruction have the same name
    for opcode in _list_opcodes():
        if opcode.dtypes and opcode.cost_class in ascend910b.REPEAT_CYCLES:
            first.setdefault(opcode.name, opcode)
    groups = defaultdict(list)
    for name, opcode in first.items():
        dtypes = ", ".join(map(str, opcode.dtypes))
        groups[ascend910b.REPEAT_CYCLES[opcode.cost_class], dtypes].append(name)
    rows = [
        (
            format_code(name for name in names if name in asc.__all__),
            format_code(map(_get_cpp_name, names)),
            dtypes,
            " / ".join(f"{count:g}" for count in dict.fromkeys(cycles)),
        )
        for (cycles, dtypes), names in sorted(groups.items())
    ]
    return format_table(["pyasc", "Ascend C", "Source dtypes", "Cycles per repeat"], rows)


def tabulate_casts() -> str:
    rows = []
    for source, targets in _LEGAL_MODES.items():
        by_modes = defaultdict(list)
        for target, modes in targets.items():
            by_modes[modes].append(str(target))
        rows += [
            (source, ", ".join(names), format_code(modes)) for modes, names in by_modes.items()
        ]
    return format_table(["From", "To", "Rounding modes, without `CAST_`"], rows)


def tabulate_routines() -> str:
    """Return the high-level APIs of each language."""
    names = list(bindings.library.HANDLERS)
    in_python = [name.removeprefix("Ascend").lower() for name in names]
    rows = [
        ("Ascend C", format_code(names)),
        ("pyasc, in `asc.adv`", format_code(name for name in in_python if name in vars(asc.adv))),
    ]
    return format_table(["Language", "Routines"], rows)
