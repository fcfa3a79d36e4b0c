"""The docs keep up with the code: examples run, generated parts are current, and links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from npu_lab.machine import findings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")])
STALE = """\
```python
print(6 * 7)
```
<!-- generated: output -->
41
<!-- end generated -->
<!-- generated: chips -->
<!-- end generated -->
"""


def update_docs(*arguments):
    command = [sys.executable, ROOT / "scripts" / "update_docs.py", *arguments]
    environment = os.environ | {"PYTHONUTF8": "1"}
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


def test_examples_run_and_only_stale_page_is_reported(tmp_path):
    stale = tmp_path / "old.md"
    stale.write_text(STALE, encoding="utf-8")
    process = update_docs("--check", *PAGES, stale)
    assert re.findall(r"(\S+) is stale", process.stdout) == ["old.md"], (
        process.stdout + process.stderr
    )
    assert process.returncode == 1
    assert "+42" in process.stdout and "+| 910B3 | 40 |" in process.stdout
    assert stale.read_text(encoding="utf-8") == STALE


def read_prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def list_anchors(page):
    """The ids that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_pages_named_in_code_and_lessons_exist():
    patterns = ["npu_lab/**/*.py", "npu_lab/**/*.jinja", "notebooks/*.ipynb"]
    patterns += [f"{name}/*.py" for name in ["benchmarks", "deploy", "examples", "scripts"]]
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    named = {name for file in files for name in re.findall(rb"docs/[\w-]+\.md", file.read_bytes())}
    assert b"docs/board.md" in named
    assert [name for name in named if not (ROOT / name.decode()).exists()] == []


def test_findings_page_lists_each_kind_with_its_severity():
    rows = re.findall(r"^\| `([\w-]+)` \| (Warning:)?", read_prose(ROOT / "docs/findings.md"), re.M)
    is_warning = {kind: bool(prefix) for kind, prefix in rows}
    assert is_warning == {kind: kind in findings.WARNINGS for kind in findings.KINDS}
