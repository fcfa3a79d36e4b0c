"""Compiles and links C++ into a WebAssembly module, with its marks and kernel signatures.

Host code also needs the compiled part of the C++ standard library: strings, streams and so on. That
is LLVM's libc++, whose source is in the `ziglang` wheel. It is built once, in a few seconds, and
links against the minimal C library in library/host/.
"""

import pickle
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from npu_lab.ascendc.toolchain import cache, clang, diagnostics, ir
from npu_lab.ascendc.toolchain.instrument import NO_MARK, Mark, instrument_module
from npu_lab.ascendc.toolchain.preprocessor import CompilerInput, Defines
from npu_lab.ascendc.toolchain.restrictions import Violation, find_violations
from npu_lab.ascendc.toolchain.signatures import Signature, get_global_variables, read_signatures
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.text.i18n import _

ALWAYS_LINKED = ("memory.cpp", "half.cpp", "wire.cpp")
# The compiler writes out every byte of a global variable, zeros included.
MAX_GLOBAL_BYTES = 256 * 2**20

# The files of a part are compiled as one, which is three times as quick. The linker takes only the
# parts that a program uses.
_PARTS = [
    "libcxx/src: locale ios ios.instantiations iostream ostream call_once",
    "libcxx/src: string hash algorithm memory stdexcept system_error exception "
    "new_helpers functional optional variant any vector",
    "libcxx/src: error_category",
    "libcxxabi/src: stdlib_exception stdlib_stdexcept stdlib_typeinfo private_typeinfo",
]
_FLAGS = [
    *("-std=c++23", "-O0", "-w", "-D_LIBCPP_BUILDING_LIBRARY", "-DLIBCXX_BUILDING_LIBCXXABI"),
    # Otherwise a copy would be one instruction, and bypass the checks of library/memory.cpp.
    *("-mno-bulk-memory", "-mno-bulk-memory-opt"),
]


@dataclass(frozen=True, eq=False)
class Binary:
    """The cached result of a build. It refers to source files by index only."""

    wasm: bytes
    marks: list[Mark]
    kernels: list[Signature]
    violations: dict[str, list[Violation]]  # by a kernel's symbol
    has_constructors: bool  # of global variables
    stack_bytes: int
    included: list[int]  # the numbers of the sources that the compiler read


@dataclass(frozen=True, eq=False)
class Build:
    binary: Binary
    sources: list[Source]  # indexed by `DebugLocation.file`

    @property
    def included_sources(self) -> list[Source]:
        """The root sources, and the user's files that the preprocessor really included."""
        return [self.sources[number] for number in self.binary.included]


def parse_defines(options: Iterable[str]) -> dict[str, str]:
    """Parse `-D` options as a compiler does: `X` defines X as 1, and `X=` defines it as empty."""
    parts = (option.partition("=") for option in options)
    return {name: value if equals else "1" for name, equals, value in parts}


def build_module(
    sources: Sequence[Source],
    *,
    defines: Defines | None = None,
    include_dirs: Sequence[str | Path] = (),
    cells: Mapping[str, Source] | None = None,
    before: str = "",
    rewrite: Callable[[str], str] = str,
    libraries: Sequence[str] = (),
    imports: Collection[str] = (),
    for_host: bool = False,
) -> Build:
    """Compile and link `sources`. Raises CompileError.

    `libraries` names more files of library/ to link. `imports` names functions that have no body,
    because Python will supply them. The other parameters are those of `CompilerInput`.
    """
    compiler_input = CompilerInput(
        sources,
        defines=defines,
        include_dirs=include_dirs,
        cells=cells,
        before=before,
        rewrite=rewrite,
        for_host=for_host,
    )

    def build_binary(directory: Path) -> bytes:
        return pickle.dumps(_build_binary(compiler_input, directory, libraries, imports))

    payload = compiler_input.get_or_build((libraries, sorted(imports)), ".build", build_binary)
    return Build(pickle.loads(payload), compiler_input.sources.files)


def _build_binary(
    compiler_input: CompilerInput,
    directory: Path,
    libraries: Sequence[str],
    imports: Collection[str],
) -> Binary:
    sources, for_host = compiler_input.sources.files, compiler_input.for_host
    modules, marks = [], {NO_MARK: 0}
    kernels: list[Signature] = []
    violations: dict[str, list[Violation]] = {}
    for unit in range(compiler_input.unit_count):
        if output := compiler_input.run_clang(
            unit, [*clang.EMIT_IR_FLAGS, "-o", "plain.ll"], directory
        ):
            raise diagnostics.from_compiler(output, sources)
        modules.append(module := ir.Module(compiler_input.read_output(directory / "plain.ll")))
        _check_global_size(modules, sources)
        kernels += (unit_kernels := read_signatures(module, len(kernels)))
        violations |= {
            kernel.symbol: find_violations(module, kernel.symbol, sources)
            for kernel in unit_kernels
        }
        (directory / "marked.ll").write_bytes(
            instrument_module(module, unit_kernels, marks, for_host).encode()
        )
        arguments = [*clang.TARGET_FLAGS, "-c", "marked.ll", "-o", f"unit{unit}.o"]
        if output := clang.run_tool("clang", arguments, directory):
            raise diagnostics.from_compiler(output, sources)

    stack_bytes = clang.HOST_STACK_BYTES if for_host else clang.STACK_BYTES
    (directory / "imports.txt").write_text("\n".join(sorted(imports)), "utf-8")
    flags = [*clang.LINK_FLAGS, "-z", f"stack-size={stack_bytes}", f"--global-base={stack_bytes}"]
    flags += [f"--export={kernel.entry}" for kernel in kernels]
    flags += ["--allow-undefined-file=imports.txt"]
    flags += [f"unit{unit}.o" for unit in range(compiler_input.unit_count)]
    flags += _write_objects(map(_build_library, (*ALWAYS_LINKED, *libraries)), directory, "library")
    if for_host:
        archive = _write_objects(build_objects(), directory, "libcxx")
        flags += ["--start-lib", *archive, "--end-lib"]
    if output := clang.run_tool("wasm-ld", [*flags, "-o", "wasm"], directory):
        raise diagnostics.from_linker(output, modules, sources, for_host)
    has_constructors = for_host or "@llvm.global_ctors" in modules[0].global_text
    wasm, included = (directory / "wasm").read_bytes(), sorted(compiler_input.included)
    return Binary(wasm, list(marks), kernels, violations, has_constructors, stack_bytes, included)


def _check_global_size(modules: Sequence[ir.Module], sources: Sequence[Source]) -> None:
    """Raise CompileError at the largest variable if all together exceed MAX_GLOBAL_BYTES."""
    variables = {variable for module in modules for variable in get_global_variables(module)}
    total_bytes = sum(variable.size_bytes for variable in variables)
    if total_bytes <= MAX_GLOBAL_BYTES:
        return
    largest = max(variables)
    message = _(
        "global and static variables take {total:,} bytes, and the limit is {limit:,}. "
        "The largest is `{name}`, with {size:,} bytes"
    ).format(total=total_bytes, limit=MAX_GLOBAL_BYTES, name=largest.name, size=largest.size_bytes)
    hint = _("Keep large data in GM, or on the heap in host code.")
    error = diagnostics.Diagnostic(message, sources[largest.file], largest.line, hint=hint)
    raise diagnostics.CompileError([error])


def _write_objects(objects: Iterable[bytes], directory: Path, prefix: str) -> list[str]:
    """Write object files for the linker into `directory`, and return their names."""
    files = {f"{prefix}{number}.o": data for number, data in enumerate(objects)}
    for name, data in files.items():
        (directory / name).write_bytes(data)
    return list(files)


def build_libraries() -> None:
    """Fill the cache with the objects that any build may link. None of them holds a user's code."""
    for path in clang.LIBRARY_DIRECTORY.rglob("*.cpp"):
        _build_library(path.relative_to(clang.LIBRARY_DIRECTORY).as_posix())
    build_objects()


def _build_library(name: str) -> bytes:
    """Compile the file `name` of library/, optimised and without instrumentation."""

    def compile_library(directory: Path) -> bytes:
        flags = clang.get_language_flags(for_host=name.startswith("host/"))
        flags += ["-O2", "-c", str(clang.LIBRARY_DIRECTORY / name), "-o", "object"]
        if output := clang.run_tool("clang", flags, directory, is_user_code=False):
            raise diagnostics.from_compiler(output, [])
        return (directory / "object").read_bytes()

    return cache.get_or_build(name, ".o", compile_library)


def build_objects() -> list[bytes]:
    """Return the library's object files."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_build_part, _PARTS))


def _build_part(part: str) -> bytes:
    root, (source_directory, names) = clang.get_zig_directory() / "lib", part.split(":")
    flags = [*clang.get_language_flags(for_host=True), *_FLAGS]
    # These come last, as libc++ has files there that are named like standard headers.
    flags += [f"-idirafter{root / name}" for name in (".", "libcxx/src", "libcxxabi/include")]

    def compile_part(directory: Path) -> bytes:
        lines = (f"#include <{source_directory}/{name}.cpp>\n" for name in names.split())
        (directory / "part.cpp").write_text("".join(lines), "utf-8")
        arguments = [*flags, "-c", "part.cpp", "-o", "object"]
        if output := clang.run_tool("clang", arguments, directory, is_user_code=False):
            raise diagnostics.from_compiler(output, [])
        return (directory / "object").read_bytes()

    settings = [flag for flag in flags if not flag.startswith(("-I", "-i"))]
    return cache.get_or_build((part, settings), ".libcxx", compile_part, depends_on_package=False)
