"""Starts real JupyterLab, and operates its notebooks through a Playwright page."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

SETUP = "import numpy as np\nimport npu_lab as lab\nx = np.linspace(-1, 1, 512, dtype=np.float32)"
TIMEOUT_S = 180
# Windowing is off so that cells outside the viewport are in the page too.
SETTINGS = {"notebook-extension/tracker": {"windowingMode": "none"}}
PANEL = "window.jupyterapp?.shell.currentWidget"
KERNEL = f"{PANEL}?.sessionContext?.session?.kernel"
# An error in a widget's callback reaches only the log console, so listen to the kernel itself.
LISTEN = f"""() => {{
  window.problems = [];
  {KERNEL}.iopubMessage.connect((_, {{header, parent_header, metadata, content}}) => {{
    if (header.msg_type !== 'error' && content.name !== 'stderr') return;
    const cell = {PANEL}.content.widgets.find(
      cell => cell.outputArea?.future?.msg.header.msg_id === parent_header.msg_id);
    if (!cell?.model.getMetadata('tags')?.includes('raises-exception'))
      window.problems.push(content.text ?? content.ename + ': ' + content.evalue);
  }});
}}"""
# A hash of the pixels in a slider's cell: a new <img> address alone proves nothing.
PIXELS = """handle => {
  const images = [...handle.closest('.jp-Cell').querySelectorAll('.npu-live img')];
  if (!images.length || images.some(image => !image.complete || !image.naturalWidth)) return null;
  let hash = 0;
  for (const image of images) {
    const [width, height] = [image.naturalWidth, image.naturalHeight];
    const canvas = new OffscreenCanvas(width, height).getContext('2d');
    canvas.drawImage(image, 0, 0);
    for (const pixel of new Int32Array(canvas.getImageData(0, 0, width, height).data.buffer))
      hash = (hash * 31 + pixel) | 0;
  }
  return String(hash);
}"""
BYTES = "async image => [...new Uint8Array(await (await fetch(image.src)).arrayBuffer())]"
SAVED_PNG = f"{PANEL}.content.widgets[1].model.toJSON().outputs[0].data['image/png']"


@contextmanager
def start_server(course, program):
    """Run JupyterLab, and yield a function that maps a page's path to its URL."""
    state, token = course.parent, secrets.token_hex(16)
    for name, value in SETTINGS.items():
        path = state / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value), encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment |= {"JUPYTER_TOKEN": token, "JUPYTERLAB_SETTINGS_DIR": str(state / "settings")}
    for variable in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR"):
        environment[variable] = str(state / variable)
    command = [sys.executable, "-m", *program, "--no-browser", "--ip=127.0.0.1"]
    command += [f"--port={port}", "--port-retries=0", "--expose-app-in-browser"]
    log = state / f"{port}.log"
    with log.open("wb") as out:
        process = subprocess.Popen(command, env=environment, stdout=out, stderr=out)
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while b"is running at" not in log.read_bytes():
            assert process.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(0.3)
        yield lambda path: f"http://127.0.0.1:{port}/{path}?token={token}"
    finally:
        process.terminate()
        process.wait(TIMEOUT_S)


def wait_until_idle(page, quiet_ms):
    page.evaluate("window.busyAt = performance.now()")
    page.wait_for_function(
        f"""() => {{
          if ({KERNEL}?.status !== 'idle') window.busyAt = performance.now();
          return performance.now() - window.busyAt > {quiet_ms};
        }}"""
    )


def open_notebook(page, url, name):
    page.goto(url)
    page.wait_for_function(f"{PANEL}?.context?.path === '{name}' && {KERNEL}?.status === 'idle'")


def does_slider_change_picture(page, handle, timeout_s):
    handle.scroll_into_view_if_needed()
    before = handle.evaluate(PIXELS)
    current, maximum = (float(handle.get_attribute(f"aria-value{key}")) for key in ("now", "max"))
    handle.press("ArrowLeft" if current >= maximum else "ArrowRight")
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        wait_until_idle(page, 300)
        if handle.evaluate(PIXELS) not in (None, before):
            return before is not None
    return False


def execute_command(page, name):
    page.evaluate(f"async () => {{ await jupyterapp.commands.execute('{name}'); }}")


def run_notebook(page, server, name):
    open_notebook(page, server(f"lab/workspaces/{name[:2]}/tree/{name}"), name)
    wait_until_idle(page, 1500)  # JupyterLab first asks a new kernel for widgets, and is refused
    page.evaluate(LISTEN)
    execute_command(page, "notebook:run-all-cells")
    wait_until_idle(page, 2000)


def write_notebook(path, *sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


def get_visible_outputs(page):
    """Return the visible text and images of the cell outputs."""
    text = "\n".join(page.locator(".jp-Notebook .jp-OutputArea:visible").all_inner_texts())
    return text, page.locator(".jp-Notebook .jp-OutputArea img:visible")


def collect_problems(page, server, name, timeout_s=30):
    """Run the notebook `name`, move each of its sliders, and return the problems found."""
    run_notebook(page, server, name)
    problems = page.evaluate(
        f"""{PANEL}.content.widgets.filter(cell => cell.model.executionCount === null)
              .map(cell => `cell ${{cell.model.id}} did not run`)"""
    )
    handles = page.locator(".jp-Notebook .noUi-handle").all()
    if not handles:
        problems.append("no slider is shown")
    for index, handle in enumerate(handles):
        if not does_slider_change_picture(page, handle, timeout_s):
            problems.append(f"slider {index} left the picture unchanged")
    heights = [
        widget.bounding_box()["height"] for widget in page.locator(".npu-live:has(img)").all()
    ]
    problems += [f"a widget is {height} pixels tall" for height in heights if height > 640]
    return page.evaluate("window.problems") + problems
