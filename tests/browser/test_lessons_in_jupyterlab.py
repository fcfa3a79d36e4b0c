"""Real JupyterLab, started by `npu-lab start`, in headless Chromium. nbval moves no slider."""

import base64
import os
import time

import nbformat
import pytest
from jupyterlab_driver import (
    BYTES,
    KERNEL,
    PANEL,
    PIXELS,
    SAVED_PNG,
    SETUP,
    collect_problems,
    does_slider_change_picture,
    execute_command,
    get_visible_outputs,
    open_notebook,
    run_notebook,
    start_server,
    wait_until_idle,
    write_notebook,
)

pytestmark = pytest.mark.browser


def test_start_opens_the_first_lesson(page, server):
    open_notebook(page, server(""), "00_the_machine.ipynb")
    assert page.locator(".jp-Notebook h1").first.inner_text()
    page.locator(".jp-CodeCell .cm-lineNumbers").first.wait_for()
    page.wait_for_timeout(2000)
    assert "Jupyter news" not in page.locator("body").inner_text()


def test_menu_language_follows_lessons_until_overridden(page, tmp_path):
    def get_first_menu():
        return page.locator(".lm-MenuBar-itemLabel").first.inner_text()

    course = tmp_path / "course"
    with start_server(course, ["npu_lab", "start", course, "--lang", "zh"]) as address:
        open_notebook(page, address(""), "zh/00_the_machine.ipynb")
        assert get_first_menu() == "文件"
        page.locator(".jp-CodeCell .cm-lineNumbers").first.wait_for()
    with start_server(course, ["npu_lab", "start", course, "--lang", "en"]) as address:
        open_notebook(page, address(""), "00_the_machine.ipynb")
        assert get_first_menu() == "File"
        choice = "jupyterlab-translation:zh_CN"  # in the menu Settings, Language
        page.wait_for_function(f"jupyterapp.commands.hasCommand('{choice}')")
        page.evaluate(f"() => {{ jupyterapp.commands.execute('{choice}'); }}")
        with page.expect_navigation():
            page.locator(".jp-Dialog .jp-mod-accept").click()
        assert get_first_menu() == "文件"


def test_editor_language_follows_cell_magic(page, server, course):
    def toggle_comment(index):
        """Press Ctrl+/ on the last line of the cell at `index`, and return that line."""
        page.locator(".jp-CodeCell .cm-content").nth(index).click()
        page.keyboard.press("ControlOrMeta+End")
        page.wait_for_timeout(500)
        page.keyboard.press("ControlOrMeta+/")
        source = page.evaluate(f"{PANEL}.model.cells.get({index}).sharedModel.source")
        return source.splitlines()[-1]

    cells = ["%%ascendc op.h\nx", "%%writefile a.cpp\nx", "%%writefile a.py\nx", "x"]
    write_notebook(course / "96_cpp.ipynb", *cells)
    open_notebook(page, server("lab/workspaces/96/tree/96_cpp.ipynb"), "96_cpp.ipynb")
    wait_until_idle(page, 1500)
    assert [toggle_comment(index) for index in range(4)] == ["// x", "// x", "# x", "# x"]
    page.evaluate(f"{PANEL}.model.cells.get(0).sharedModel.setSource('x')")
    page.evaluate(
        f"""() => {{ {PANEL}.model.sharedModel.insertCell(
          1, {{cell_type: 'code', source: '%%ascendc\\ny'}}); }}"""
    )
    assert [toggle_comment(0), toggle_comment(1)] == ["# x", "// y"]


@pytest.mark.skipif(os.name != "posix", reason="the command is the shell's")
def test_terminal_finds_npu_lab_when_server_output_is_redirected(page, server, course):
    open_notebook(page, server(""), "00_the_machine.ipynb")
    execute_command(page, "terminal:create-new")
    page.locator(".xterm-helper-textarea").focus()
    page.wait_for_timeout(2000)
    page.keyboard.type("command -v npu-lab > asking; mv asking found\n")
    deadline = time.monotonic() + 30
    while not (course / "found").exists() and time.monotonic() < deadline:
        page.wait_for_timeout(200)
    assert (course / "found").read_text().strip().endswith("npu-lab")


@pytest.mark.parametrize(
    "lesson", ["01_exp_tiles", "06_softmax_long_rows", "08_layernorm_single_pass"]
)
def test_lesson_runs_and_every_slider_changes_its_picture(page, server, course, lesson):
    assert (course / f"{lesson}.ipynb").is_file()
    assert collect_problems(page, server, f"{lesson}.ipynb") == []


def test_failing_slider_callback_is_detected(page, server, course):
    source = """import io, ipywidgets as w, PIL.Image
slider, png = w.IntSlider(), io.BytesIO()
PIL.Image.new("RGB", (9, 9)).save(png, "png")
slider.observe(lambda change: 1 / 0, "value")
w.VBox([slider, w.Image(value=png.getvalue(), width=9)]).add_class("npu-live")"""
    write_notebook(course / "99_broken.ipynb", source)
    assert collect_problems(page, server, "99_broken.ipynb", timeout_s=3) == [
        "ZeroDivisionError: division by zero",
        "slider 0 left the picture unchanged",
    ]


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_saved_notebook_keeps_outputs_in_plain_jupyterlab(page, server, course):
    explorer = "lab.explore(lab.ops.exp, x, tile=[64, 128, 256])"
    widgets = [explorer, "lab.step(lab.ops.exp, x[:8])", "lab.hint('sinh')", "lab.solution('sinh')"]
    write_notebook(path := course / "98_saved.ipynb", SETUP, *widgets)
    run_notebook(page, server, path.name)
    text, pictures = get_visible_outputs(page)
    assert pictures.count() == 2 and "Hint 1" in text and "cells above" not in text
    assert does_slider_change_picture(page, page.locator(".noUi-handle").first, 30)
    last = pictures.first.evaluate(BYTES)
    page.wait_for_function(f"{SAVED_PNG}.trim() === '{base64.b64encode(bytes(last)).decode()}'")
    page.evaluate(f"async () => {{ await {PANEL}.context.save(); }}")
    assert "asc.jit" not in path.read_text(encoding="utf-8")

    page.evaluate(f"async () => {{ await {KERNEL}.restart(); }}")
    page.get_by_text("These sliders stopped with the kernel").first.wait_for()

    plain = ["jupyterlab", f"--ServerApp.root_dir={course}", "--allow-root"]
    plain += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    plain += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    untrusted = nbformat.read(path, as_version=4)
    untrusted.cells[0].source += "  # as on another machine"
    nbformat.write(untrusted, course / "97_untrusted.ipynb")
    with start_server(course, plain) as address:
        for name in (path.name, "97_untrusted.ipynb"):
            open_notebook(page, address(f"lab/workspaces/plain{name[:2]}/tree/{name}"), name)
            wait_until_idle(page, 2000)
            is_trusted = page.evaluate(f"{PANEL}.content.widgets[1].model.trusted")
            assert is_trusted == (name == path.name)
            text, pictures = get_visible_outputs(page)
            assert text.count("run the cells above") == 4 and "widget" not in text
            assert pictures.count() == 2 and pictures.first.evaluate(BYTES) == last


def test_edited_host_marks_explorer_stale_until_redrawn(page, server, course):
    host = "def host(tile):\n    return lab.ops.exp(x[:{}], tile=tile)"
    explorer = "explorer = lab.explore(host, tile=[64, 128])\nexplorer"
    write_notebook(course / "96_edit.ipynb", SETUP, host.format(256), explorer)
    run_notebook(page, server, "96_edit.ipynb")
    handle = page.locator(".noUi-handle")
    for size in ("512", "szie"):
        before = handle.evaluate(PIXELS)
        page.evaluate(
            """source => {
              const notebook = jupyterapp.shell.currentWidget.content;
              notebook.widgets[1].model.sharedModel.setSource(source);
              notebook.deselectAll();
              notebook.activeCellIndex = 1;
            }""",
            host.format(size),
        )
        execute_command(page, "notebook:run-cell")
        page.get_by_text("The code has changed since this was drawn").wait_for()
        assert handle.evaluate(PIXELS) == before
        page.get_by_role("button", name="Draw again").click()
        changed = f"([handle, old]) => ![null, old].includes(({PIXELS})(handle))"
        page.wait_for_function(changed, arg=[handle.element_handle(), before], timeout=30_000)
    assert does_slider_change_picture(page, handle, 30)
    assert (
        page.evaluate("window.problems") == [] and "has changed" not in get_visible_outputs(page)[0]
    )
