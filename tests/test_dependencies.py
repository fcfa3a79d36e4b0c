"""Every install route gets dependencies that work together."""

import os
import re
import tomllib
from pathlib import Path

from jupyter_client.manager import start_new_kernel
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
REQUIREMENTS = [*map(Requirement, PROJECT["dependencies"] + EXTRAS["cpp"] + EXTRAS["test"])]
CONSTRAINTS = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
PINS = [Requirement(line) for line in CONSTRAINTS if not line.startswith("#")]


def test_constraints_hold_only_names_and_exact_versions():
    assert all(re.fullmatch(r"==[\w.]+", str(pin.specifier)) and not pin.url for pin in PINS)


def test_constraints_pin_every_requirement_to_an_allowed_version():
    for requirement in REQUIREMENTS:
        name = canonicalize_name(requirement.name)
        versions = [str(pin.specifier)[2:] for pin in PINS if pin.name == name]
        is_allowed = versions and all(version in requirement.specifier for version in versions)
        assert is_allowed, f"{requirement}: run scripts/update_constraints.py"


def test_conda_environment_has_the_bounds_of_the_project():
    text = (ROOT / "environment.yml").read_text("utf-8").replace("matplotlib-base", "matplotlib")
    bounds = {r.name: r.specifier for r in map(Requirement, re.findall(r"- (\S+>=\S+)", text))}
    assert "3.0.0" not in bounds["pygments"]
    assert not [r for r in REQUIREMENTS if bounds.get(r.name, r.specifier) != r.specifier]


def test_name_error_in_a_kernel_has_a_readable_traceback(tmp_path):
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    manager, client = start_new_kernel(cwd=str(tmp_path), env=environment, startup_timeout=600)
    try:
        source = "import npu_lab\ndef scale(x):\n    return x * undefined_name\nscale(2)"
        reply = client.execute_interactive(source, output_hook=lambda message: None)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    text = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(reply["content"]["traceback"]))
    assert "def scale(x):" in text and "return x * undefined_name" in text
    assert "NameError: name 'undefined_name' is not defined" in text and "^[" not in text
