"""A kernel's translation unit: the learner's source, and what the vendor's build generates.

An operator project defines its tiling structs on the host's side, in op_host/. The vendor's build
generates a copy for the kernel, which sees nothing else of that header. Here clang evaluates each
field's type and length, and reports them through the macros of register/tilingdata_base.h.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from npu_lab.ascendc.toolchain import diagnostics
from npu_lab.ascendc.toolchain.build import Build, build_module
from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.ascendc.toolchain.preprocessor import (
    CompilerInput,
    Defines,
    Preprocessed,
    preprocess_input,
)
from npu_lab.ascendc.toolchain.restrictions import DEVICE_ANNOTATION
from npu_lab.ascendc.toolchain.signatures import INSTANCE_VARIABLE, KERNEL_ANNOTATION
from npu_lab.ascendc.toolchain.sources import Source, Sources, read_source

# Some kernels define their own `__aicore__`, in the device compiler's syntax.
_CUSTOM_QUALIFIER = re.compile(r"(#\s*define .*)\[ *(?:host *, *)?aicore *\]")
# In preprocessed code, `__global__` is an annotation. The kernel's name follows all attributes.
_GLOBAL = re.escape(f'"{KERNEL_ANNOTATION}"')
_NAME = r"[^;{}]*?\b(?!__|annotate\b)(\w+)\s*\((?![^;{}]*\bvoid\s+\w+\s*\()"
_KERNEL = re.compile(_GLOBAL + _NAME)
_UNPROCESSED_KERNEL = re.compile(r"\b__global__\b" + _NAME)
_TEMPLATE = re.compile(rf"\btemplate\s*<[^;{{}}]*?{_GLOBAL}{_NAME}")
_MAY_BE_TEMPLATE = re.compile(r"\btemplate\b[^;{}]*\b__global__\b|#\s*define\b.*\b__global__\b")
_MAY_HAVE_CUSTOM_TILING = re.compile(r"#\s*define\s+GET_TILING_DATA\b|\bREGISTER_TILING_DEFAULT\b")
_TYPE_NUMBERS = {
    "float": "DT_FLOAT",
    "half": "DT_FLOAT16",
    "bfloat16_t": "DT_BF16",
    "bool": "DT_BOOL",
    **{
        f"{u}int{bits}_t": f"DT_{u.upper()}INT{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)
    },
}

_FLAGS = ["-fsyntax-only", "-w", "-ferror-limit=0", "-fno-caret-diagnostics"]
_PRELUDE = '#define NPU_LAB_DESCRIBE_TILING\n#include "ascendc/library_tiling.h"'
_DESCRIPTION = re.compile(
    r"^learner.* error: static assertion failed: npu_lab (struct|field|register) (.*)\n"
    r"(?:.* undefined template 'NpuLabField<(.*), (\d+)>')?",
    re.MULTILINE,
)
_DELIBERATE_ERROR = re.compile(r".*(?:failed: npu_lab |template 'NpuLabField<).*\n")
# Clang reports the underlying type of each alias.
_TYPE_NAMES = {
    **{"signed char": "int8_t", "short": "int16_t", "int": "int32_t", "long": "int64_t"},
    **{"unsigned char": "uint8_t", "unsigned short": "uint16_t"},
    **{"unsigned int": "uint32_t", "unsigned long": "uint64_t"},
}


@dataclass
class TranslationUnit:
    """A file or a cell. `cells` are the notebook's cells that it may include, by name."""

    source: Source
    defines: Defines = field(default_factory=dict)
    include_dirs: Sequence[Path] = ()
    cells: Mapping[str, Source] = field(default_factory=dict)

    def build_binary(self, instance: str = "") -> Build:
        """Build the unit. `instance` selects a template instance, such as `scale<half>`."""
        sources = [*self._generate_tiling_sources(), self.source]
        if instance:
            sources.append(Source(f"<{instance}>", f"auto* {INSTANCE_VARIABLE} = &{instance};"))
        return build_module(
            sources,
            defines=self._all_defines,
            include_dirs=self.include_dirs,
            cells=self.cells,
            before=self._prelude,
            rewrite=_remove_launchers,
        )

    @cached_property
    def templates(self) -> list[str]:
        """The names of the template kernels, which emit no code until they are instantiated."""
        if not _MAY_BE_TEMPLATE.search(self._unprocessed_code):
            return []
        return list(dict.fromkeys(_TEMPLATE.findall(self.preprocessed.code)))

    @cached_property
    def kernel_names(self) -> list[str]:
        """The kernels' names after preprocessing, which are known even if compilation fails."""
        try:
            return _KERNEL.findall(self.preprocessed.code)
        except (CompileError, ValueError, OSError):  # A limit is exceeded, or a file is unreadable.
            return _UNPROCESSED_KERNEL.findall(self.source.code)

    def may_differ_from(self, other: "TranslationUnit") -> bool:
        """Return False if `other` certainly includes the same files. The compiler is not run."""
        return not self._predicted.is_predictable or self._predicted.files != other._predicted.files

    @property
    def files(self) -> list[Source]:
        """The source, and the user's files and cells that the preprocessor includes."""
        return self.preprocessed.sources

    @cached_property
    def preprocessed(self) -> Preprocessed:
        compiler_input = CompilerInput(
            [self.source],
            defines=self._all_defines,
            include_dirs=self.include_dirs,
            cells=self.cells,
            before=self._prelude,
        )
        return preprocess_input(compiler_input)

    @cached_property
    def _predicted(self) -> Sources:
        return Sources([self.source], self.include_dirs, self.cells)

    @cached_property
    def _unprocessed_code(self) -> str:
        """The code of every file that may be included, used to skip needless preprocessing."""
        files = self._predicted.files if self._predicted.is_predictable else self.files
        return "\n".join(source.code for source in files)

    @property
    def _prelude(self) -> str:
        """The implicit #include: the device compiler predefines `__aicore__` and `half`."""
        header = "kernel_operator.h" if self.source.is_cell else "ascendc/basics.h"
        return f'#include "{header}"'

    @property
    def _all_defines(self) -> Defines:
        """`defines`, and an ORIG_DTYPE_X for each DTYPE_X."""
        originals = {
            f"ORIG_{name}": _TYPE_NUMBERS[str(value)]
            for name, value in self.defines.items()
            if name.startswith("DTYPE_") and str(value) in _TYPE_NUMBERS
        }
        return {**originals, **self.defines}

    def _generate_tiling_sources(self) -> list[Source]:
        """Return the host's tiling structs, if the kernel needs them and names none of its own."""
        code = self._unprocessed_code
        if self.source.is_cell or "GET_TILING_DATA" not in code:
            return []
        headers = find_tiling_headers(self.source, self.include_dirs)
        if headers and _MAY_HAVE_CUSTOM_TILING.search(code):
            expanded = self.preprocessed.code
            if "ReadTiling" not in expanded or "using NpuLabTiling" in expanded:
                return []
        defines = {name: value for name, value in self.defines.items() if "DTYPE_" not in name}
        for header in headers:
            if structs := generate_structs(header, defines, self.include_dirs):
                # If the kernel includes the host's header, it gets only the structs from it.
                emptied = [Source(header.file, "")] * (header in self._predicted.files)
                return [Source("<tiling>", structs), *emptied]
        return []


def rewrite_qualifiers(text: str) -> str:
    return _CUSTOM_QUALIFIER.sub(rf'\1 __attribute__((annotate("{DEVICE_ANNOTATION}")))', text)


def _remove_launchers(text: str) -> str:
    """Empty each host function that launches a kernel, as the vendor's build of a kernel does."""
    text = rewrite_qualifiers(text)
    code = Source("", text).code
    depth = start = 0
    for brace in re.finditer(r"\)\s*(?:const\s*)?\{|[{}]", code if "<<<" in code else ""):
        if brace[0] == "}" and depth:
            depth -= 1
            if not depth and "<<<" in code[start : brace.start()]:
                blank = re.sub(r"[^\n]", " ", text[start : brace.start()])
                text = text[:start] + blank + text[brace.start() :]
        elif depth or brace[0].startswith(")"):
            start, depth = start if depth else brace.end(), depth + 1
    return text


def find_tiling_headers(kernel: Source, include_dirs: Sequence[Path]) -> list[Source]:
    """Return the headers in op_host/ that may define a struct for `kernel`, the likeliest first."""
    paths = sorted(kernel.directory.parent.glob("op_host/*.h*"))
    paths.sort(key=lambda path: path.stem != f"{Path(kernel.file).stem}_tiling")
    headers = (read_source(path) for path in paths if path.suffix in (".h", ".hpp"))
    return [header for header in headers if _may_define_struct(Sources([header], include_dirs))]


def generate_structs(header: Source, defines: Defines, include_dirs: Sequence[Path]) -> str:
    """Return C++ that defines the tiling structs of `header` for a kernel, or "" if it has none.

    Raises CompileError if a field does not compile. Other errors in `header` are ignored.
    """
    compiler_input = CompilerInput(
        [header], defines=defines, include_dirs=include_dirs, before=_PRELUDE, for_host=True
    )

    def describe_structs(directory: Path) -> bytes:
        output = compiler_input.run_clang(0, _FLAGS, directory, allow_missing=True)
        errors = "".join(f"{line}\n" for line in output.splitlines() if " error: " in line)
        descriptions = _DESCRIPTION.findall(errors)
        if any(kind == "field" and not type_name for kind, _name, type_name, _ in descriptions):
            errors = _DELIBERATE_ERROR.sub("", errors)
            raise diagnostics.from_compiler(errors, compiler_input.sources.files)
        return _format_structs(descriptions).encode()

    return compiler_input.get_or_build((), ".tiling", describe_structs).decode()


def _may_define_struct(sources: Sources) -> bool:
    has_macro = any("BEGIN_TILING_DATA_DEF" in source.code for source in sources.files)
    return has_macro or not sources.is_predictable


def _format_structs(descriptions: list[tuple[str, str, str, str]]) -> str:
    structs: dict[str, list[str]] = {}
    fields: list[str] = []
    registered = []
    for kind, name, type_name, length in descriptions:
        type_name = _TYPE_NAMES.get(type_name, type_name.rpartition("::")[2])
        if kind == "struct":
            fields = structs[name] = []
        elif kind == "field" and length == "0":
            fields.append(f"TILING_DATA_FIELD_DEF({type_name}, {name})")
        elif kind == "field":
            fields.append(f"TILING_DATA_FIELD_DEF_ARR({type_name}, {length}, {name})")
        # An inner struct is registered as `InnerOp`, and one for a single tiling key as `Add_1`.
        elif not re.search(r"(Op|_\d+) ", name):
            registered.append(re.split(r"[ :]", name)[-1])
    if not structs:
        return ""
    lines = ['#include "ascendc/library_tiling.h"', "namespace optiling {"]
    for name, fields in structs.items():
        lines += [f"BEGIN_TILING_DATA_DEF({name})", *fields, "END_TILING_DATA_DEF"]
    lines += ["}", *(f"using optiling::{name};" for name in structs)]
    default = next((name for name in registered if name in structs), list(structs)[-1])
    return "\n".join([*lines, f"using NpuLabTiling = {default};"])
