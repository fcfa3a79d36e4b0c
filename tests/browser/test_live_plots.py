"""In real JupyterLab, a slider never shows a false plot, and a plot responds to the pointer."""

import base64

import nbformat
import pytest
from jupyterlab_driver import (
    BYTES,
    KERNEL,
    PANEL,
    PIXELS,
    SETUP,
    does_slider_change_picture,
    execute_command,
    get_visible_outputs,
    run_notebook,
    start_server,
    wait_until_idle,
    write_notebook,
)

pytestmark = pytest.mark.browser

EXPLORER = "lab.explore(lab.ops.exp, x, tile=[256, 128, 64], cores=1)"
TIMELINE = "lab.profile(lab.ops.exp, x, tile=256, cores=1).plot_timeline()"
DISCONNECTED_ICONS = """[...document.querySelectorAll('.npu-live, .npu-live *')]
  .map(element => getComputedStyle(element, '::before'))
  .filter(style => style.content.length === 3 && style.display !== 'none').length"""


def assert_slider_is_disabled(page):
    page.get_by_text("These sliders stopped with the kernel").wait_for(timeout=30_000)
    handle = page.locator(".noUi-handle")
    value = handle.get_attribute("aria-valuenow")
    handle.evaluate("handle => handle.focus()")
    page.keyboard.press("ArrowRight")
    track = page.locator(".noUi-base").bounding_box()
    page.mouse.click(track["x"] + track["width"] - 2, track["y"] + track["height"] / 2)
    assert handle.get_attribute("aria-valuenow") == value
    assert page.evaluate(DISCONNECTED_ICONS) == 0


@pytest.mark.parametrize("page", ["chromium", "firefox"], indirect=True)
def test_slider_is_disabled_after_shutdown_and_under_a_new_kernel(page, server, course, request):
    name = f"9{request.node.callspec.id[0]}_shutdown.ipynb"
    write_notebook(course / name, SETUP, EXPLORER)
    run_notebook(page, server, name)
    assert does_slider_change_picture(page, page.locator(".noUi-handle"), 30)
    page.evaluate(f"async () => {{ await {PANEL}.sessionContext.shutdown(); }}")
    assert_slider_is_disabled(page)
    start = f"{PANEL}.sessionContext.changeKernel({{name: 'python3'}})"
    page.evaluate(f"async () => {{ await {start}; }}")
    wait_until_idle(page, 1500)
    assert_slider_is_disabled(page)
    execute_command(page, "notebook:run-all-cells")
    wait_until_idle(page, 2000)
    assert does_slider_change_picture(page, page.locator(".noUi-handle"), 30)


def test_slider_is_disabled_after_restart_and_when_the_server_stops(page, tmp_path):
    course = tmp_path / "course"
    with start_server(course, ["npu_lab", "start", course]) as address:
        write_notebook(course / "95_restart.ipynb", SETUP, EXPLORER)
        run_notebook(page, address, "95_restart.ipynb")
        page.evaluate(f"async () => {{ await {KERNEL}.restart(); }}")
        assert_slider_is_disabled(page)
        wait_until_idle(page, 1500)
        execute_command(page, "notebook:run-all-cells")
        wait_until_idle(page, 2000)
        assert does_slider_change_picture(page, page.locator(".noUi-handle"), 30)
    assert_slider_is_disabled(page)


def test_saved_picture_follows_slider_after_reload(page, server, course):
    write_notebook(path := course / "94_reload.ipynb", SETUP, EXPLORER)
    run_notebook(page, server, path.name)
    page.evaluate(f"async () => {{ await {PANEL}.context.save(); }}")
    page.reload()
    page.locator(".npu-frame img").wait_for()
    wait_until_idle(page, 1500)
    assert does_slider_change_picture(page, page.locator(".noUi-handle"), 30)
    page.evaluate(f"async () => {{ await {PANEL}.context.save(); }}")
    saved = nbformat.read(path, as_version=4).cells[1].outputs[0].data["image/png"]
    assert base64.b64decode(saved) == bytes(page.locator(".npu-frame img").evaluate(BYTES))


def test_hover_gives_line_bytes_and_cycles(page, server, course):
    write_notebook(course / "93_hover.ipynb", SETUP, TIMELINE, EXPLORER)
    run_notebook(page, server, "93_hover.ipynb")
    bar = page.locator(".npu-frame rect", has_text="data_copy_pad").first
    bar.hover(force=True)
    texts = [page.locator(".npu-frame rect:hover").text_content()]
    center = page.evaluate(
        f"""() => {{
          const output = {PANEL}.model.cells.get(1).outputs.get(0);
          const {{npu_lab_tooltips}} = output.metadata['image/png'];
          const box = [...new DOMParser().parseFromString(npu_lab_tooltips, 'text/xml')
            .querySelectorAll('rect')].find(box => box.textContent.includes('data_copy_pad'));
          const read = name => Number(box.getAttribute(name));
          return {{x: read('x') + read('width') / 2, y: read('y') + read('height') / 2}};
        }}"""
    )
    image = page.locator(".jp-RenderedImage img").first
    scale = image.bounding_box()["width"] / 900
    image.hover(position={axis: offset * scale for axis, offset in center.items()})
    texts.append(image.get_attribute("title"))
    assert all(word in text for text in texts for word in ("line", "1 KiB", "cycles")), texts


def test_plots_are_dark_only_in_the_dark_theme(page, tmp_path):
    course = tmp_path / "course"
    list_filters = "images => images.map(image => getComputedStyle(image).filter)"
    with start_server(course, ["npu_lab", "start", course]) as address:
        write_notebook(course / "92_dark.ipynb", SETUP, TIMELINE, EXPLORER)
        run_notebook(page, address, "92_dark.ipynb")
        _text, images = get_visible_outputs(page)
        assert images.evaluate_all(list_filters) == ["none"] * 2
        change = "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
        page.evaluate(f"async () => {{ await {change}; }}")
        page.locator("[data-jp-theme-light=false]").wait_for(state="attached")
        assert images.evaluate_all(list_filters) == ["invert(0.93) hue-rotate(180deg)"] * 2


def test_play_button_advances_the_time_stepper(page, server, course):
    stepper = "lab.step(lab.ops.exp, x, tile=128, cores=1, step_by='time')"
    write_notebook(course / "91_play.ipynb", SETUP, stepper)
    run_notebook(page, server, "91_play.ipynb")
    handle = page.locator(".noUi-handle")
    before, start = handle.evaluate(PIXELS), float(handle.get_attribute("aria-valuenow"))
    page.locator(".widget-play button").first.click()
    page.wait_for_function(
        f"""([handle, before]) => handle.getAttribute('aria-valuenow') >= {start + 2}
              && ![null, before].includes(({PIXELS})(handle))""",
        arg=[handle.element_handle(), before],
    )
    assert page.evaluate("window.problems") == []
