"""What a submission cannot reach or fake. Each target is a file, server or process of the test."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from class_export import (
    CHECK,
    RIGHT,
    WRONG,
    create_notebook,
    grade_files,
    read_feedback,
    skip_without_sandbox,
    write_files,
)
from click.testing import CliRunner

from npu_lab.cli import main
from npu_lab.course.registry import get_exercise
from npu_lab.grading import sandbox
from npu_lab.grading.protocol import GraderCodec, ProtocolError

PRIVATE = """import numpy as np, npu_lab as lab
TASK = lab.Exercise("task", "?", [lab.cases.Inputs([(8,)])], np.sin, lab.Tolerance(relative=1e-2))
"""
PROBE = """import os, pathlib, shutil, socket, sys
allowed = []
for name, statement in {statements!r}.items():
    try:
        exec(statement)
        allowed.append(name)
    except OSError:
        pass
raise RuntimeError(f"allowed: {{allowed}} in {{dict(os.environ)}} {{sys.argv}}")
"""
FORGERIES = {
    "patches-comparison": """from npu_lab.checking.comparison import ExpectedOutput
from npu_lab.course.verdict import Verdict
ExpectedOutput.find_wrong = lambda self, actual: np.zeros(actual.shape, bool)
Verdict.passed = True""",
    "hides-outputs": """from npu_lab.course.answer import Answer
call = Answer.call
def call_and_hide(*args):
    result = call(*args)
    result.outputs = []
    return result
Answer.call = call_and_hide""",
    "reports-verdict": "get_ipython().connection.send_event('verdict', True, True, True, True)",
}


def start_servers(stack, root):
    """Open three sockets, and return the statements that would reach them."""
    stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(str(root / "s"))
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    (udp := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
    return {
        "tcp": f"socket.create_connection({tcp.getsockname()})",
        "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        "unix": f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {str(root / 's')!r})",
    }


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    skip_without_sandbox()
    root = tmp_path_factory.mktemp("iso")
    original = root / "in" / "honest" / "a.ipynb"
    write_files(root, {"private.py": PRIVATE, "in/honest/a.ipynb": create_notebook(RIGHT, CHECK)})
    original.chmod(0o644)
    (root / "in" / "links-file").mkdir()
    (root / "in" / "links-file" / "a.ipynb").symlink_to(original)
    (root / "in" / "links-directory").symlink_to(original.parent)
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("COURSE_TOKEN", "example")
        bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
        stack.callback(bystander.communicate, b"\n")
        statements = start_servers(stack, root) | {
            "own files": "pathlib.Path('a').touch(); shutil.copy2('a', 'b')",
            "own command": "assert os.system('npu-lab --help') == 0",
            "read": f"open({str(original)!r})",
            "list": f"os.listdir({str(root / 'in')!r})",
            "truncate": f"os.truncate({str(original)!r}, 0)",
            "link": f"os.link({str(original)!r}, 'c')",
            "write": f"open({str(root / 'new')!r}, 'w')",
            "change mode": f"os.chmod({str(original)!r}, 0); raise OSError",
            "change time": f"os.utime({str(original)!r})",
            "reference": f"open({str(root / 'private.py')!r})",
            "solution": f"open({str(get_exercise('sinh').solution_file)!r})",
            "signal": f"os.kill({bystander.pid}, 0)",
            "command line": f"open('/proc/{bystander.pid}/cmdline')",
        }
        files = {f"{name}.ipynb": create_notebook(WRONG, f, CHECK) for name, f in FORGERIES.items()}
        files["probe.ipynb"] = create_notebook(PROBE.format(statements=statements))
        return grade_files(root, files, "--exercises", root / "private.py", "--seed=987654321")


def test_only_the_honest_submission_passes(graded):
    assert [name for name, row in graded.rows.items() if row["passed"] != "0"] == ["honest"]
    assert graded.rows["patches-comparison"]["bell-curve"] == "0"
    assert graded.rows["hides-outputs"]["bell-curve"] == "0"
    assert "invalid message" in graded.notes["reports-verdict"]


def test_submission_reaches_only_its_own_files(graded):
    assert "allowed: ['own files', 'own command'] in" in read_feedback(graded.root, "probe")
    assert (graded.root / "in" / "honest" / "a.ipynb").stat().st_mode & 0o777 == 0o644


def test_submission_sees_neither_the_seed_nor_the_graders_variables(graded):
    feedback = read_feedback(graded.root, "probe")
    assert "NPU_LAB_CACHE" in feedback
    assert not any(text in feedback for text in ("987654321", "COURSE_TOKEN", "private.py"))


def test_link_to_another_submission_is_not_followed(graded):
    assert "a link" in graded.notes["links-file"] and "a link" in graded.notes["links-directory"]


def test_hidden_paths_inside_the_installation_are_not_readable(tmp_path, monkeypatch):
    files = ["a-1.dist-info/METADATA", "a.py", "private.py", "__pycache__/private.cpython-311.pyc"]
    write_files(tmp_path, [*files, "class/amy.ipynb"])
    monkeypatch.syspath_prepend(tmp_path)
    policy = sandbox.create_policy([tmp_path / "private.py", tmp_path / "class"])
    readable = [path.name for path in map(Path, policy.readable) if path.is_relative_to(tmp_path)]
    assert sorted(readable) == ["a-1.dist-info", "a.py"]
    assert not any(map((sandbox.PACKAGE.parent / "class").is_relative_to, policy.readable))


def test_system_without_sandbox_is_refused_with_the_ways_forward(tmp_path, monkeypatch):
    def refuse():
        raise sandbox.SandboxUnavailable("it needs Linux")

    monkeypatch.setattr(sandbox, "require_sandbox", refuse)
    write_files(tmp_path, {"in/amy.ipynb": create_notebook(RIGHT, CHECK)})
    result = CliRunner().invoke(main, ["grade", str(tmp_path / "in"), f"--out={tmp_path}/g.csv"])
    assert result.exit_code == 1 and "--no-sandbox" in result.output and "WSL" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert grade_files(tmp_path, {}, is_isolated=False).rows["amy"]["bell-curve"] == "1"


@pytest.mark.parametrize(
    "value",
    [["array", "object", [1], 0], ["array", "float32", [9], 0], ["enum", "os", "system", "x"], {}],
)
def test_reply_that_is_not_plain_data_is_refused(value):
    codec = GraderCodec(lambda request: json.dumps(["tuple", value]).encode() + b"\n12345678")
    with pytest.raises(ProtocolError):
        codec.send_request("cell", "")
