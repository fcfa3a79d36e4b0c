"""The export of a C++ project: a zip file of its sources, and the definition for msopgen."""

import codecs
import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path

from npu_lab.ascendc.operators.operator import Operator
from npu_lab.ascendc.programs.aclnn import Aclnn
from npu_lab.ascendc.programs.sources import build_program
from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.project.backend_protocol import Export
from npu_lab.project.definition import Attribute, Definition, ProjectError, Tensor
from npu_lab.project.export.staging import list_files, stage_files
from npu_lab.project.rendering import to_cpp_literal
from npu_lab.text.encoding import decode_text
from npu_lab.text.i18n import _

# These are packed even if our compiler does not read them: a board's build takes other branches
# of `#if`, and has build files.
SOURCE_SUFFIXES = {".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".tpp", ".c", ".cc", ".cpp", ".cxx"}
SOURCE_SUFFIXES |= {".asc", ".txt", ".cmake", ".ini", ".json"}
_MSOPGEN_TYPES = {"float32": "float", "float64": "double"}


def format_msopgen_definition(definition: Definition) -> str:
    """Return `definition` as the JSON from which `msopgen gen` generates the build files."""

    def serialize_tensor(item: Tensor) -> dict[str, object]:
        types = [_MSOPGEN_TYPES.get(dtype, dtype) for dtype in item.dtypes]
        formats = item.formats or ("ND",)
        return {"name": item.name, "param_type": item.param_type, "format": formats, "type": types}

    def serialize_attribute(item: Attribute) -> dict[str, object]:
        entry: dict[str, object] = {"name": item.name, "type": item.type.replace("str", "string")}
        if item.default is None:
            return entry | {"param_type": "required"}
        # msopgen pastes a default into C++ as it stands.
        text = item.default if isinstance(item.default, str) else to_cpp_literal(item.default)
        return entry | {"param_type": "optional", "default_value": text}

    document = {
        "op": definition.op,
        "language": "cpp",
        "input_desc": [*map(serialize_tensor, definition.inputs)],
        "output_desc": [*map(serialize_tensor, definition.outputs)],
        "attr": [*map(serialize_attribute, definition.attrs)],
    }
    return json.dumps([document], indent=2) + "\n"


def export_cpp_project(
    operator: Operator, definition: Definition, log: Callable[[str], None]
) -> Export:
    """Pack the sources of `operator`, after compiling a copy of exactly the packed bytes."""
    directory = operator.directory
    dtypes = ("/".join(dict.fromkeys(row[: len(definition.inputs)])) for row in definition.rows)
    log(f"Compiling {definition.op} for {', '.join(dict.fromkeys(dtypes))}...")
    sides = (path for side in ("op_host", "op_kernel") for path in list_files(directory / side))
    contents = {path: path.read_bytes() for path in sides if path.suffix.lower() in SOURCE_SUFFIXES}
    compiled = [path for path in _compile_project(operator) if path.is_relative_to(directory)]
    contents |= {path: _read_source_bytes(path) for path in compiled}
    files = {path.relative_to(directory).as_posix(): contents[path] for path in sorted(contents)}
    _check_self_contained(files, definition.op)
    files[f"{definition.op}.json"] = format_msopgen_definition(definition).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(f"{definition.op}/{name}", data)
    notes = [
        _("The archive holds {files}").format(files=", ".join(files)),
        "It breaks none of the device compiler's rules that we know.",
        "docs/board.md has the steps on a board: msopgen, build.sh and the package.",
    ]
    return Export({f"{definition.op}.zip": buffer.getvalue()}, notes)


def _read_source_bytes(path: Path) -> bytes:
    """Read a source file unchanged, unless it is in UTF-16, which no board's compiler reads."""
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return decode_text(data).encode() if is_utf16 else data


def _compile_project(operator: Operator) -> list[Path]:
    """Compile the kernel for every dtype, and main.cpp. Return the user's files that were read."""
    if findings := operator.check_portability():
        messages = "\n\n".join(finding.message for finding in findings)
        raise ProjectError(f"the device compiler would refuse this:\n\n{messages}")
    if not (main_path := operator.directory / "main.cpp").is_file():
        return operator.sources
    try:
        sources = build_program(main_path, {}, [], Aclnn(operator)).included_sources
    except (CompileError, ValueError) as error:
        message = _("main.cpp does not compile. Fix it, or move it out of the project.\n\n{error}")
        raise ProjectError(message.format(error=error)) from error
    return [*operator.sources, *(Path(source.file) for source in sources if not source.is_cell)]


def _check_self_contained(files: dict[str, bytes], op: str) -> None:
    """Raise ProjectError unless the operator `op` compiles from `files` alone."""
    with stage_files(files) as directory:
        try:
            paths = _compile_project(Operator(directory, op))
            problems = [str(path) for path in paths if not path.is_relative_to(directory)]
        except (CompileError, ValueError) as error:
            problems = [str(error)]
    if problems:
        message = _(
            "the archive would lack a file that is included. Keep each file in the project, and "
            "include it by a relative path that stays within the project.\n\n{problems}"
        )
        raise ProjectError(message.format(problems="\n".join(problems)))
