"""`terminal`, by which lessons run the `npu-lab` command."""

import pytest

from npu_lab.project.terminal import terminal


def test_quoted_path_is_one_argument_and_errors_go_to_stderr(tmp_path, capsys):
    (tmp_path / "my op").mkdir()
    (tmp_path / "my op" / "mine.txt").touch()
    assert terminal(f'npu-lab new "{tmp_path / "my op"}"') == ""
    assert "my op already exists" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["", "ls demo"])
def test_terminal_rejects_other_commands(command):
    with pytest.raises(ValueError, match="only npu-lab"):
        terminal(command)
