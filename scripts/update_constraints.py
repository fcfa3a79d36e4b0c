"""Write constraints.txt, the version of every package that start.py installs.

    python scripts/update_constraints.py [--upgrade | --check]

Pins stay as they are unless pyproject.toml requires a change, or --upgrade is given. Every run
verifies that each supported system and Python can install the pins from wheels alone.
It needs uv and a network.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ROOT / "constraints.txt"
HEADER = "# The versions that start.py installs. Written by scripts/update_constraints.py.\n"
PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-pc-windows-msvc",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
)
OLDEST_MACOS = "12.0"
# Versions outside these bounds, or their dependencies, lack a wheel for a supported installation.
WHEEL_BOUNDS = """
argon2-cffi-bindings<26
contourpy<1.4 ; python_version < '3.15'
contourpy>=1.4 ; python_version >= '3.15'
nbconvert<7.18
numpy<2.5 ; python_version < '3.15'
numpy>=2.5 ; python_version >= '3.15'
ziglang<0.17 ; sys_platform == 'darwin'
ziglang>=0.17 ; sys_platform != 'darwin'
"""


def resolve_requirements(*options: str | Path) -> str:
    """Return the pins that uv chooses for the project and start.py's extras, or exit."""
    command = ["uv", "pip", "compile", "pyproject.toml", "--extra=cpp", "--extra=test"]
    result = subprocess.run(
        [*command, "--no-header", "--no-annotate", *options],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        capture_output=True,
        encoding="utf-8",
    )
    if result.returncode:
        sys.exit(f"{result.stderr}No resolution with {' '.join(map(str, options))}")
    return result.stdout


def write_constraints(upgrade: bool) -> None:
    """Pin one version for every Python where one exists, so that CI's Python tests it."""
    with tempfile.TemporaryDirectory() as directory:
        bounds = Path(directory, "bounds.txt")
        bounds.write_text(WHEEL_BOUNDS, "utf-8")
        options = ["--universal", "--fork-strategy=fewest", "--python-version", PYTHON_VERSIONS[0]]
        options += ["--upgrade"] if upgrade else []
        pins = resolve_requirements(*options, "--constraint", bounds, "--output-file", CONSTRAINTS)
    CONSTRAINTS.write_text(HEADER + pins, "utf-8", newline="\n")


def check_constraints() -> None:
    """Exit unless every supported installation uses only pinned versions that have wheels."""
    pinned = {line.split(" ;")[0] for line in CONSTRAINTS.read_text("utf-8").splitlines()}
    for platform, version in itertools.product(PLATFORMS, PYTHON_VERSIONS):
        options = [f"--python-platform={platform}", f"--python-version={version}"]
        pins = resolve_requirements(*options, "--only-binary=:all:", "--constraint", CONSTRAINTS)
        if unpinned := sorted(set(pins.splitlines()) - pinned):
            sys.exit(f"constraints.txt lacks {unpinned} for Python {version} on {platform}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--upgrade", action="store_true", help="pin the newest versions")
    mode.add_argument("--check", action="store_true", help="verify the pins, and write nothing")
    arguments = parser.parse_args()
    if not arguments.check:
        write_constraints(arguments.upgrade)
    check_constraints()


if __name__ == "__main__":
    main()
