"""Instrumentation of textual LLVM IR.

1. Before each user instruction that can call the emulator or crash, the program stores a mark
   in `npu_lab_mark`. A mark is an index that identifies a source location. The upper half of
   the word holds the mark of the call to the current function.
2. Each access through a pointer calls library/memory.cpp first. GM is outside the guest's
   linear memory, so this is how a raw `__gm__` access reaches the emulator.
3. Each kernel gets an entry point that reads its arguments from memory, for Python to call.
4. In a host program, a call to a kernel passes its arguments to Python, which launches it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from npu_lab.ascendc.toolchain import ir
from npu_lab.ascendc.toolchain.clang import LimitExceeded
from npu_lab.ascendc.toolchain.signatures import Parameter, Signature
from npu_lab.text.i18n import _

MARK_BITS = 32
MARK_MASK = 2**MARK_BITS - 1
_TYPE_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64, "fp128": 128}
_MAX_ACCESS_BYTES = 256  # the size of the buffer in library/memory.cpp
_STEP = re.compile(r"  (?:(%\d+) = )?(\w+)")
_ACCESS = re.compile(
    r"(?:load|store) (?:atomic )?(?:volatile )?(\w+|<\d+ x \w+>) ?.*, "
    r"ptr (%\d+|null|inttoptr \(.*\)|getelementptr .*inttoptr .*\))(?: \w+)?, al"
)
_BY_VALUE = re.compile(r"byval\(([^)]+)\) align (\d+) (%\d+)")
_FIELD = re.compile(r", ptr (%\d+)(?:, i32 \d+)+(?:, !|$)")
_BULK = re.compile(r"call void @llvm\.mem(cpy|move|set)\.[\w.]+\((.*), i1 \w+\)")
_METADATA = re.compile(r"(?:,? ![\w.]+ !\d+)+(?= \{$|$)", re.MULTILINE)
_MARKED = {"call", "br", "switch", "sdiv", "udiv", "srem", "urem", "unreachable"}
_HOOKS = """
@npu_lab_mark = external global i64
declare ptr @npu_lab_load(ptr, i64)
declare ptr @npu_lab_store(ptr, i64)
declare void @npu_lab_stored(ptr, i64)
declare void @npu_lab_move(ptr, ptr, i64)
declare void @npu_lab_fill(ptr, i8, i64)
declare void @npu_lab_launch(ptr, ptr)
"""
# The compiler's own checks end in a numbered trap.
_TRAPS = {"@llvm.ubsantrap(i8 18)": "array-bounds", "@llvm.ubsantrap(": "missing-return"}


class Mark(NamedTuple):
    location: ir.DebugLocation
    step: str  # the name of the called function, or an LLVM opcode such as "load"


NO_MARK = Mark(ir.DebugLocation(0, 0, 0, ""), "")  # mark 0


def instrument_module(
    module: ir.Module, kernels: list[Signature], marks: dict[Mark, int], for_host: bool
) -> str:
    """Return the instrumented IR of `module`. Each new mark is added to `marks`, with its index."""
    lines = [line for line in module.global_text.splitlines() if not line.startswith("!")]
    lines = [line for line in lines if not line.startswith("@llvm.global.annotations")]
    by_symbol = {kernel.symbol: kernel for kernel in kernels}
    for function in module.functions.values():
        header = function.header
        if kernel := by_symbol.get(function.symbol):
            body = f"{kernel.entry}.body" if for_host else function.symbol
            lines.append(_emit_entry(function, kernel, body))
            if for_host:
                lines.append(_emit_launcher(function, kernel))
                declared = (
                    f"{type_} %{n}" for n, type_ in enumerate(_get_parameter_types(function))
                )
                header = f"define internal void @{body}({', '.join(declared)}) {{"
        lines += [header, *_instrument_body(module, function, marks), "}"]
    return "\n".join([_METADATA.sub("", "\n".join(lines)), _HOOKS])


def _instrument_body(module: ir.Module, function: ir.Function, marks: dict[Mark, int]) -> list[str]:
    lines = ["  %entry = load i64, ptr @npu_lab_mark", f"  %caller = shl i64 %entry, {MARK_BITS}"]
    # The stack may overflow before the first step.
    if definition_location := module.get_definition_location(function):
        lines += _emit_mark(Mark(definition_location, ""), marks, len(lines))
    variables = set()  # Addresses of local variables and of their fields need no check.
    for line in function.body:
        step = _STEP.match(line)
        if step is None:
            if "#dbg_" not in line:
                lines.append(line)
            continue
        result, opcode = step.groups()
        field = _FIELD.search(line) if opcode == "getelementptr" else None
        if opcode == "alloca" or (field and field[1] in variables):
            variables.add(result)
        access = _ACCESS.search(line) if opcode in ("load", "store") else None
        checked = access and access[2] not in variables
        if (checked or opcode in _MARKED) and (location := module.get_location(line)):
            lines += _emit_mark(
                Mark(location, _get_step_name(module, line, opcode)), marks, len(lines)
            )
        if access and checked:
            lines += _emit_checked_access(line, opcode, access, f"%checked{len(lines)}")
        elif opcode == "call" and (bulk := _BULK.search(line)):
            lines.append(
                f"  call void @npu_lab_{'fill' if bulk[1] == 'set' else 'move'}({bulk[2]})"
            )
        elif opcode == "call" and "byval(" in line:
            lines += _copy_by_value_arguments(line, variables, f"%copy{len(lines)}")
        else:
            lines.append(line)
    return lines


def _copy_by_value_arguments(call: str, variables: set[str | None], prefix: str) -> list[str]:
    """Copy each struct that `call` takes by value to the stack first, because it may be in GM."""
    lines = [f"  {prefix} = call ptr @llvm.stacksave.p0()"]
    for index, argument in reversed(list(enumerate(_BY_VALUE.finditer(call)))):
        type_name, alignment, address = argument.groups()
        if address not in variables:
            copy = f"{prefix}.{index}"
            size = f"ptrtoint (ptr getelementptr ({type_name}, ptr null, i32 1) to i64)"
            lines.append(f"  {copy} = alloca {type_name}, align {alignment}")
            lines.append(f"  call void @npu_lab_move(ptr {copy}, ptr {address}, i64 {size})")
            call = call[: argument.start(3)] + copy + call[argument.end(3) :]
    restore = f"  call void @llvm.stackrestore.p0(ptr {prefix})"
    return [*lines, call, restore] if len(lines) > 1 else [call]


def _get_access_bytes(type_name: str) -> int:
    """Return the bytes that a load or store moves, for a type such as `i24` or `<4 x float>`."""
    count, _separator, element = type_name.strip("<>").rpartition(" x ")
    size_bytes = -(-int(count or 1) * (_TYPE_BITS.get(element) or int(element[1:])) // 8)
    if size_bytes > _MAX_ACCESS_BYTES:
        text = _("a value of {size} bytes is accessed through a pointer, and the limit is {limit}")
        raise LimitExceeded(text.format(size=size_bytes, limit=_MAX_ACCESS_BYTES))
    return size_bytes


def _emit_mark(mark: Mark, marks: dict[Mark, int], label_index: int) -> list[str]:
    number = marks.setdefault(mark, len(marks))
    return [
        f"  %mark{label_index} = or i64 %caller, {number}",
        f"  store i64 %mark{label_index}, ptr @npu_lab_mark",
    ]


def _get_step_name(module: ir.Module, line: str, opcode: str) -> str:
    call = ir.CALL.search(line) if opcode == "call" else None
    if call is None or call[1] is None:
        return opcode
    return next(
        (name for text, name in _TRAPS.items() if text in line), module.get_function_name(call[1])
    )


def _emit_checked_access(line: str, opcode: str, access: re.Match[str], checked: str) -> list[str]:
    arguments = f"(ptr {access[2]}, i64 {_get_access_bytes(access[1])})"
    lines = [
        f"  {checked} = call ptr @npu_lab_{opcode}{arguments}",
        line[: access.start(2)] + checked + line[access.end(2) :],
    ]
    return lines if opcode == "load" else [*lines, f"  call void @npu_lab_stored{arguments}"]


def _get_parameter_types(function: ir.Function) -> list[str]:
    """Return the LLVM type of each parameter of `function`, with its attributes."""
    declared = function.header.partition(f"@{function.symbol}(")[2]
    return [text.lstrip(", ") for text in re.findall(r"(.*?) %\d+(?=[,)])", declared)]


def _classify_parameters(
    function: ir.Function, kernel: Signature
) -> Iterator[tuple[Parameter, str, bool]]:
    """Yield each non-empty parameter, its LLVM type, and whether it is passed by address."""
    passed = [parameter for parameter in kernel.parameters if not parameter.type.is_empty]
    for parameter, declared in zip(passed, _get_parameter_types(function)):
        # A struct whose one field is a pointer is passed as that pointer, which has no alignment.
        is_indirect = parameter.type.kind != "pointer" and " align " in declared
        yield parameter, declared, parameter.by_reference or is_indirect


def _emit_entry(function: ir.Function, kernel: Signature, body: str) -> str:
    """Return the IR of an entry point that loads the packed arguments and calls `body`."""
    lines, arguments = [], []
    for number, (parameter, declared, by_address) in enumerate(
        _classify_parameters(function, kernel)
    ):
        lines.append(f"  %at{number} = getelementptr i8, ptr %all, i64 {parameter.offset}")
        if not by_address:
            lines.append(f"  %value{number} = load {declared.split()[0]}, ptr %at{number}")
        arguments.append(f"{declared} %{'at' if by_address else 'value'}{number}")
    return "\n".join(
        [
            f'define void @{kernel.entry}(ptr %all) "wasm-export-name"="{kernel.entry}" {{',
            *lines,
            f"  call void @{body}({', '.join(arguments)})",
            "  ret void\n}",
        ]
    )


def _emit_launcher(function: ir.Function, kernel: Signature) -> str:
    """Return the IR of the host's stub for `kernel`, which packs the arguments and launches it."""
    name, length = f"@{kernel.entry}.name", len(kernel.entry) + 1
    lines = [
        f'{name} = private constant [{length} x i8] c"{kernel.entry}\\00"',
        function.header,
        f"  %all = alloca [{kernel.arguments_bytes} x i8], align 16",
    ]
    for number, (parameter, declared, by_address) in enumerate(
        _classify_parameters(function, kernel)
    ):
        pointer, size = f"ptr %at{number}", parameter.type.size_bytes
        lines.append(f"  %at{number} = getelementptr i8, ptr %all, i64 {parameter.offset}")
        if by_address:
            lines.append(f"  call void @npu_lab_move({pointer}, ptr %{number}, i64 {size})")
        else:
            lines.append(f"  store {declared.split()[0]} %{number}, {pointer}")
    return "\n".join([*lines, f"  call void @npu_lab_launch(ptr {name}, ptr %all)\n  ret void\n}}"])
