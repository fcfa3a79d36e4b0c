import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from npu_lab.cli import main

DEFINITIONS = Path(__file__).with_name("definitions")


@pytest.fixture
def cli():
    """Run npu-lab, check its exit code and return what it printed. A traceback fails the test."""

    def run_command(*arguments, code=0):
        result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run_command


@pytest.fixture
def new(cli, tmp_path):
    """Make a project from a template's name, a file in definitions/, or a dict."""

    def create_project(source, *options, folder="my_op"):
        if isinstance(source, dict):
            (tmp_path / "given.json").write_text(json.dumps(source), encoding="utf-8")
            origin = ["--from", tmp_path / "given.json"]
        else:
            is_file = source.endswith(".json")
            origin = ["--from", DEFINITIONS / source] if is_file else ["--template", source]
        cli("new", tmp_path / folder, *origin, *options)
        return tmp_path / folder

    return create_project


@pytest.fixture(params=["elementwise", "rowwise", *sorted(p.name for p in DEFINITIONS.iterdir())])
def any_project(new, request):
    return new(request.param)


@pytest.fixture
def edit():
    def replace_text(path, old, new):
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    return replace_text


@pytest.fixture
def as_json(cli):
    """Run a command with --json, check the fixed part of the format, and return the object."""

    def run_command(*arguments, code=0):
        report = json.loads(cli(*arguments, "--json", code=code))
        assert report["format_version"] == 1 and report["passed"] is (code == 0)
        for finding in report["findings"]:
            assert {"kind", "severity", "message", "file", "line"} <= finding.keys()
        return report

    return run_command
