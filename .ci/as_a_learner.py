"""Two real commands from end to end, for a system on which no browser can be driven."""

import csv
import json
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import nbformat
import psutil

from npu_lab.machine.resources import get_resource_path

CHECKOUT = get_resource_path("notebooks").parent
TIMEOUT_S = 600


def start(folder: Path) -> None:
    """start.py serves the Chinese lessons and menus, starts a kernel, and ends cleanly."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex(16)

    def ask(path: str, body: bytes | None = None) -> bytes:
        url = f"http://127.0.0.1:{port}/{path}?token={token}"
        no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return no_proxy.open(url, body, TIMEOUT_S).read()

    command = [
        sys.executable,
        str(CHECKOUT / "start.py"),
        "我的 课程",
        "--lang",
        "zh",
        "--no-browser",
    ]
    command += ["--ip=127.0.0.1", f"--port={port}", "--port-retries=0"]
    log = folder / "log"
    with log.open("wb") as out:
        server = psutil.Popen(
            [*command, f"--IdentityProvider.token={token}"], cwd=folder, stdout=out, stderr=out
        )
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while b"is running at" not in log.read_bytes():
            assert server.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(1)
        assert b"JupyterLab" in ask("lab")
        assert json.loads(ask("api/contents/zh/00_the_machine.ipynb"))["content"]["cells"]
        language = json.loads(ask("lab/api/settings/@jupyterlab/translation-extension:plugin"))
        assert language["schema"]["properties"]["locale"]["default"] == "zh_CN"
        assert "文件" in str(json.loads(ask("lab/api/translations/zh_CN"))["data"])
        assert json.loads(ask("api/kernels", b"{}"))["name"] == "python3"
        ask("api/shutdown", b"")
        assert server.wait(TIMEOUT_S) == 0, log.read_bytes()
    finally:
        if server.poll() is None:
            for process in [*server.children(recursive=True), server]:
                process.kill()
    print("start.py served the course in Chinese, and ended cleanly.")


def grade(folder: Path) -> None:
    """Of two learners with Chinese names, the one with the right answer gets the mark."""
    right = (CHECKOUT / "npu_lab/course/content/solutions/sinh.py").read_text("utf-8")
    for name, answer in {"张三": right, "李四": "def sinh(x):\n    return x"}.items():
        cells = ["import npu_lab as lab", answer, "lab.check('sinh', sinh)"]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        (folder / "作业" / name).mkdir(parents=True)
        nbformat.write(notebook, folder / "作业" / name / "第一课.ipynb")
    command = [sys.executable, "-m", "npu_lab", "grade", "作业", "--out", "成绩.csv"]
    command += [] if sys.platform == "linux" else ["--no-sandbox"]
    subprocess.run(command, cwd=folder, check=True)
    with (folder / "成绩.csv").open(encoding="utf-8-sig", newline="") as sheet:
        marks = {row["learner"]: row["sinh"] for row in csv.DictReader(sheet)}
    assert marks == {"张三": "1", "李四": "0"}, marks


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"start": start, "grade": grade}[sys.argv[1]](Path(scratch))
