"""Generating an operator project from a definition, with notes on each assumption."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from npu_lab.project.definition import Definition
from npu_lab.project.folder import BACKENDS
from npu_lab.project.report import find_example_markers
from npu_lab.project.template_mapping import Layout, infer_layout, relax_large_shapes
from npu_lab.project.type_aliases import SUBSTITUTE_DTYPES, UNSUPPORTED_DTYPES

ROLES = {"column": "a value for each column of", "row": "a value for each row of"}


def create_project(
    directory: Path,
    definition: Definition,
    template: str | None = None,
    language: str = "python",
    blank: bool = False,
) -> list[str]:
    """Write the project to `directory`, replacing no file. Return notes for the user."""
    notes = []
    if not definition.outputs:
        first = definition.inputs[0]
        output = replace(first, name=f"{first.name}_out", field="the output")
        definition = replace(definition, outputs=(output,))
        notes.append("It declares no output. In place of its first input, it writes one like it.")
    if language == "python":  # parameters without a default must come first
        attrs = sorted(definition.attrs, key=lambda attr: attr.default is not None)
        definition = replace(definition, attrs=tuple(attrs))
    declared, definition = definition, relax_large_shapes(definition)
    layout = infer_layout(definition, template, language)
    if layout.formula == "add":
        definition = replace(definition, native_dtypes=_find_addable_unsigned_dtypes(definition))
    files, (op, *names) = BACKENDS[language].generate_project(definition, layout, blank)
    _write_files(directory, files)
    if op != definition.op:
        notes.append(f"{definition.op!r} is called {op} here.")
    if template and template != layout.template:
        notes.append(f"The {template} template cannot hold these tensors, so it is rowwise.")
    notes += [
        *_list_name_notes(declared, definition, names),
        *_list_shape_notes(definition, layout, names),
    ]
    notes += _list_dtype_notes(definition)
    if blank:
        notes.append("The blanks are marked TODO, in op_host/ and op_kernel/.")
    if layout.formula == "example":
        kernel = "kernel.py" if language == "python" else "The kernel"
        example_note = f"{kernel} and reference.py compute an EXAMPLE formula. Put yours in both."
        notes.append(
            "reference.py has an EXAMPLE formula. Put yours there." if blank else example_note
        )
        if language == "cpp":
            notes.append("main.cpp, the aclnn test, has its own copy of that formula.")
    elif layout.formula == "add" and not blank and any(find_example_markers(directory)):
        notes.append(
            "The kernel adds int64 and mixed integers in float32, which rounds them above 2^24. "
            "Replace the code marked EXAMPLE, and then widen VALUE_RANGES in cases.py."
        )
    return notes


def _find_addable_unsigned_dtypes(definition: Definition) -> frozenset[str]:
    """Return the unsigned dtypes that need no cast: a signed Add gives the same bits."""
    mixed = {dtype for row in definition.rows if len(set(row)) > 1 for dtype in row}
    return frozenset({"uint16", "uint32"} & {row[0] for row in definition.rows} - mixed)


def _write_files(directory: Path, files: dict[str, str]) -> None:
    """Create all of `files` in `directory`, or none of them. An existing file is never replaced."""
    created: list[Path] = []
    try:
        # Every project has a README.md, so of two concurrent commands the second fails at once.
        for name in sorted(files, key=lambda name: name != "README.md"):
            path = directory / name
            created += [parent for parent in reversed(path.parents) if not parent.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", newline="\n") as file:
                created.append(path)
                file.write(files[name])
    except BaseException:
        for path in reversed(created):
            with suppress(OSError):  # The directory holds another command's files.
                path.rmdir() if path.is_dir() else path.unlink()
        raise


def _list_name_notes(
    declared: Definition, definition: Definition, names: list[str]
) -> Iterator[str]:
    for old, new in zip(definition.names, names):
        if old != new:
            yield f"{old!r} is called {new} here."
    for before, tensor, name in zip(declared.tensors, definition.tensors, names):
        if tensor.param_type != "required":
            yield f"{name} is {tensor.param_type}; the project takes exactly one tensor."
        if before.shape != tensor.shape:
            yield f"{name} has dynamic sizes here, as the declared ones are too large to test."
    for attr, name in zip(definition.attrs, names[len(definition.tensors) :]):
        if attr.note:
            yield f"{name} {attr.note}."


def _list_shape_notes(definition: Definition, layout: Layout, names: list[str]) -> Iterator[str]:
    for role, description in ROLES.items():
        if matching_names := [
            name for name, tensor_role in zip(names, layout.roles) if tensor_role == role
        ]:
            verb = "are" if matching_names[1:] else "is"
            yield f"{', '.join(matching_names)} {verb} taken to have {description} {names[0]}."
    for tensor, name, role in list(zip(definition.tensors, names, layout.roles))[1:]:
        is_guess = tensor.shape is None and tensor != definition.outputs[0]
        if role == "full" and is_guess and layout.template == "rowwise":
            yield f"{name} has no shape in the definition, and is taken to be like {names[0]}."
        if role == "resize":
            yield f"No template covers the shape of {name}: the EXAMPLE cuts or repeats it."
        if role == "other":
            handling = "does not read it" if tensor in definition.inputs else "fills it with zeros"
            yield f"No template covers the shape of {name}: the EXAMPLE {handling}."
    if layout.formula == "layernorm":
        scale, shift = (names[index] for index in layout.affine)
        yield f"It normalises the last axis, multiplies by {scale} and adds {shift}."


def _list_dtype_notes(definition: Definition) -> Iterator[str]:
    declared = sorted(
        {dtype for tensor in definition.tensors for dtype in tensor.dtypes}
        - definition.native_dtypes
    )
    changes = [
        f"{dtype} is held as {SUBSTITUTE_DTYPES[dtype]}"
        for dtype in declared
        if dtype in SUBSTITUTE_DTYPES
    ]
    changes += [f"{dtype} is left out" for dtype in declared if dtype in UNSUPPORTED_DTYPES]
    if changes:
        yield f"The vector unit cannot cast every type, so {', '.join(changes)}."
    for tensor, chosen in zip(definition.outputs, zip(*definition.combinations.values())):
        if unused := ", ".join(
            sorted(set(tensor.dtypes) - {*chosen, *SUBSTITUTE_DTYPES, *UNSUPPORTED_DTYPES})
        ):
            yield f"{tensor.field} is never {unused}: the inputs decide its type."
