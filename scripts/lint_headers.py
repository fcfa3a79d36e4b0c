"""Check the C++ that npu-lab ships: its layout, and that each file compiles alone with no warning.

python scripts/lint_headers.py [--fix]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from npu_lab.ascendc.toolchain import clang

HOST_FOLDERS = {"host", "acl", "aclnn", "exe_graph", "graph", "register", "tiling", "log", "util"}
STRICT = ["-Wall", "-Wextra", "-Werror", "-c", "-o", "one.o"]


def main() -> int:
    files = [
        path
        for top in (clang.INCLUDE_DIRECTORY, clang.LIBRARY_DIRECTORY)
        for path in top.rglob("*")
    ]
    files = sorted(filter(Path.is_file, files))
    mode = ["-i"] if "--fix" in sys.argv else ["--dry-run", "--Werror"]
    failed = bool(subprocess.run(["clang-format", *mode, *files]).returncode)
    with tempfile.TemporaryDirectory() as scratch:
        for path in files:
            # A header is included, as it is in use, so that its constants need not all be used.
            Path(scratch, "one.cpp").write_text(f'#include "{path.as_posix()}"\n', "utf-8")
            flags = [
                *clang.get_language_flags(for_host=bool(HOST_FOLDERS & {*path.parts[-3:]})),
                *STRICT,
                "one.cpp",
            ]
            complaints = clang.run_tool("clang", flags, Path(scratch))
            print(complaints, end="")
            failed |= bool(complaints)
    return failed


if __name__ == "__main__":
    sys.exit(main())
