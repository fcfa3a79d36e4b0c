"""The work of start.py: keep .venv installed, then run `npu-lab start` or pytest in it.

Nothing is installed yet when this runs, so it uses only the standard library. It installs with
pip, which follows the user's own settings for a mirror or a proxy.
"""

import csv
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import IO, NoReturn

CHECKOUT = Path(__file__).resolve().parents[1]
CHECKOUT_TEXT = os.fsencode(CHECKOUT).decode("utf-8", "replace")  # equal in every locale
VENV = CHECKOUT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
RECORD = VENV / "npu-lab.json"  # the checkout that .venv was made for, and what it holds
CONSTRAINTS = CHECKOUT / "constraints.txt"  # the versions that CI tests
EXTRAS = ("cpp", "test")

NO_VENV = """This Python ({python}) cannot make a virtual environment: it lacks venv or ensurepip.
On Debian or Ubuntu, run `sudo apt install python3.{minor}-venv`, and start again."""
PIP_FAILED = f"""
npu-lab was not installed: pip gives the reason above. It needs a network and 1.5 GB of disk.
If the package index is slow or blocked, set a mirror, and start again. In {CHECKOUT}, run:
  {PYTHON.relative_to(CHECKOUT)} -m pip config --user set global.index-url MIRROR_ADDRESS
docs/install.md lists the other common causes."""


def main(arguments: list[str]) -> NoReturn:
    try:
        if not is_installed():
            with (CHECKOUT / ".npu-lab-install.lock").open("w") as lock_file:
                acquire_lock(lock_file)
                install_packages(prepare_venv())
    except KeyboardInterrupt:
        print("\nStopped. Start again to finish the installation.", file=sys.stderr)
        sys.exit(130)
    except OSError as error:
        sys.exit(f"npu-lab could not be installed: {error}")
    except tomllib.TOMLDecodeError as error:
        sys.exit(f"{CHECKOUT / 'pyproject.toml'} is damaged: {error}")
    if "--test" not in arguments:
        execute_module(["npu_lab", "start", *arguments])
    arguments.remove("--test")
    if not has_path_argument(arguments):
        os.chdir(CHECKOUT)
    execute_module(["pytest", *arguments])


def has_path_argument(arguments: list[str]) -> bool:
    """Return whether pytest's `arguments` name a path that exists in the working directory."""
    return any(
        previous not in ("-k", "-m") and os.path.lexists(argument.split("::")[0])
        for previous, argument in zip(["", *arguments], arguments)
    )


def execute_module(arguments: list[str]) -> NoReturn:
    """Run `python -m` with `arguments` as if .venv were activated, and exit with its status."""
    command = [str(PYTHON), "-P", "-m", *arguments]
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    os.environ["VIRTUAL_ENV"] = str(VENV)
    if sys.platform != "win32":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child receives Ctrl+C too, and exits
    sys.exit(subprocess.call(command))


def read_requirements() -> tuple[dict[str, object], list[str]]:
    """Return the record of a finished installation, and the names of the required packages."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8-sig"))["project"]
    extras = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    # A requirement with a marker applies only to some systems, so its absence proves nothing.
    lines = [line for line in project["dependencies"] + extras if ";" not in line]
    names = [re.split(r"[^\w.-]", line)[0] for line in lines]
    constraints = CONSTRAINTS.read_text("utf-8-sig").splitlines()
    record = {"version": 1, "checkout": CHECKOUT_TEXT, "project": project}
    return record | {"constraints": constraints}, [project["name"], *names]


def read_record() -> dict[str, object]:
    try:
        return dict(json.loads(RECORD.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def is_installed() -> bool:
    record, names = read_requirements()
    site = find_site_packages() if read_record() == record else None
    return site is not None and has_packages(site, names)


def has_packages(site: Path, names: list[str]) -> bool:
    matches = (importlib.metadata.distributions(name=name, path=[str(site)]) for name in names)
    return all(list(distributions) for distributions in matches)


def find_site_packages() -> Path | None:
    """Return the site-packages of .venv, or None if its Python is missing, broken or too old."""
    query = (
        "import os, sys, sysconfig; "
        "assert sys.version_info >= (3, 11) and sys.prefix != sys.base_prefix; "
        "print(os.path.relpath(sysconfig.get_path('purelib'), sys.prefix))"
    )
    try:
        lines = run_python("-c", query).stdout.splitlines()
    except OSError:
        return None
    return site if lines and (site := VENV / os.fsdecode(lines[-1])).is_dir() else None


def run_python(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([PYTHON, "-I", *arguments], capture_output=True)


def acquire_lock(lock_file: IO[str]) -> None:
    """Exit if another installation holds `lock_file`. The lock ends with its process."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock_file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.set_inheritable(lock_file.fileno(), True)  # pip holds it too, and may outlive us
    except (BlockingIOError, PermissionError):
        sys.exit("Another start.py is installing npu-lab here. Start again when it has finished.")


def prepare_venv() -> Path:
    """Return the site-packages of a working .venv that has pip, reusing the existing one."""
    is_venv = (VENV / "pyvenv.cfg").is_file()
    if os.path.lexists(VENV) and not is_venv and (not VENV.is_dir() or any(VENV.iterdir())):
        sys.exit(f"{VENV} is not a virtual environment. Rename or remove it, and start again.")
    if is_venv and (site := find_site_packages()):
        remove_incomplete_metadata(site)
        if has_packages(site, ["pip"]) or not run_python("-m", "ensurepip").returncode:
            return site
    if not all(map(importlib.util.find_spec, ("venv", "ensurepip"))):
        sys.exit(NO_VENV.format(python=sys.executable, minor=sys.version_info.minor))
    if is_venv:
        print(".venv has no working Python 3.11 or later with pip, so it is made again.")
    print(f"Making a virtual environment in {VENV}", flush=True)
    VENV.mkdir(exist_ok=True)
    (VENV / "pyvenv.cfg").touch()  # marks the directory as ours, even if we are interrupted
    python = getattr(sys, "_base_executable", sys.executable)  # ours may be the one in .venv
    has_failed = subprocess.run([python, "-I", "-m", "venv", "--clear", VENV]).returncode
    if has_failed or not (site := find_site_packages()):
        sys.exit("Python could not make a virtual environment, for the reason above.")
    return site


def remove_incomplete_metadata(site: Path) -> None:
    """Remove the metadata of partly installed packages, so that pip installs them again."""
    for metadata in site.glob("*.dist-info"):
        try:
            with (metadata / "RECORD").open(encoding="utf-8", newline="") as listing:
                files = [row[0] for row in csv.reader(listing) if row and row[0][-4:] != ".pyc"]
        except (FileNotFoundError, ValueError):
            files = []
        is_finished = f"{metadata.name}/INSTALLER" in files  # an installer lists this file last
        if not (is_finished and all((site / name).exists() for name in files)):
            shutil.rmtree(metadata)


def install_packages(site: Path) -> None:
    record, names = read_requirements()
    options = ["--editable", f".[{','.join(EXTRAS)}]", "--constraint", CONSTRAINTS.name]
    if (previous_checkout := read_record().get("checkout", CHECKOUT_TEXT)) == CHECKOUT_TEXT:
        RECORD.write_text(json.dumps(record | {"project": None}), "utf-8")  # marks it unfinished
    else:
        # Scripts hold absolute paths. The record stays until pip succeeds, so that with no
        # network the checkout can be moved back.
        print(f".venv was made for {previous_checkout}, so its scripts are installed again.")
        run_python("-m", "venv", str(VENV))
        options += ["--force-reinstall", "pip"]
    print("Installing npu-lab and what it needs. The first time, that is about 200 MB to download,")
    print("and then a few minutes of unpacking, in which pip may print nothing.", flush=True)
    command = [str(PYTHON), "-I", "-m", "pip", "install", "--no-user", "--prefer-binary"]
    command += ["--disable-pip-version-check", "--no-warn-script-location", *options]
    if subprocess.call(command, cwd=CHECKOUT, close_fds=False):
        sys.exit(PIP_FAILED)
    if not has_packages(site, names):
        sys.exit("pip installed outside .venv. Take `target` or `prefix` out of pip's settings.")
    # pip writes this file in UTF-8, but Python 3.11 reads it in the system's encoding, which
    # garbles a Chinese directory name. A relative path contains no names.
    for path_file in site.glob("*npu_lab.pth"):
        path_file.write_text(os.path.relpath(CHECKOUT, site) + "\n", "utf-8")
    RECORD.write_text(json.dumps(record), "utf-8")
    print("Installed. The next start needs no network.", flush=True)


if __name__ == "__main__":
    # A terminal that cannot show the checkout's name must not end the installation.
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    main(sys.argv[1:])
