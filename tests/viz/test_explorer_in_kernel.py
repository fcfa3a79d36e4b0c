"""In a real Jupyter kernel, an explorer runs the learner's code only on request."""

import pytest
from jupyter_client.manager import start_new_kernel

SETUP = """
import asyncio, os
import numpy as np
import npu_lab as lab

def host(tile):
    open(f"{tile}_{VERSION}", "w").close()
    return lab.ops.exp(np.ones(256, np.float32), tile=tile)

VERSION = "old"
explorer = lab.explore(host, tile=[32, 64, 128], start_at={"tile": 64}, pictures=["ub"])
explorer
"""
LIST_CALLS = "await asyncio.sleep(0.3)\nprint(*sorted(os.listdir()))"


@pytest.fixture
def run_cell(tmp_path):
    manager, client = start_new_kernel(cwd=str(tmp_path), startup_timeout=600)

    def execute_source(source):
        messages = []
        reply = client.execute_interactive(source, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"].get("text", "") for message in messages).strip()

    yield execute_source
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_edit_fades_explorer_until_its_button_is_pressed(run_cell):
    run_cell(SETUP)
    assert run_cell(LIST_CALLS) == "64_old"
    run_cell("VERSION = 'new'")
    assert run_cell(LIST_CALLS) == "64_old"
    run_cell("notice, button = explorer.widget.children[2].children")
    assert "code has changed" in run_cell("print(notice.value)")
    assert run_cell("print(button.layout.display)") == "None"
    run_cell("button.click()")
    assert run_cell(LIST_CALLS) == "64_new 64_old"
    assert run_cell("print(button.layout.display, notice.value)") == "none"
