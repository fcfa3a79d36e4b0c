import importlib
import shutil

import pytest
from jupyterlab_driver import TIMEOUT_S, start_server

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # the course works offline
]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return tmp_path_factory.mktemp("home") / "昇腾 course"


@pytest.fixture(scope="module")
def server(course):
    with start_server(course, ["npu_lab", "start", course]) as address:
        yield address


@pytest.fixture
def page(request):
    """A page in Chromium, or in the browser that the test names by indirect parametrization."""
    name = getattr(request, "param", "chromium")
    path = next(filter(None, map(shutil.which, [name, f"{name}-browser", f"{name}-esr"])), None)
    assert path, f"this test needs {name} on PATH"
    # This channel drives an unmodified Firefox, through WebDriver BiDi.
    options = {"channel": "moz-firefox"} if name == "firefox" else {"args": CHROMIUM_FLAGS}
    with importlib.import_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright[name].launch(executable_path=path, **options)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(TIMEOUT_S * 1000)
        yield page
        browser.close()
