"""Rewrite the generated parts of the Markdown pages: tables from the code, and examples' output.

    python scripts/update_docs.py [--check] [PAGE]...

A generated part stands between two comments. The first names a table, which the function
`tabulate_NAME` of doc_tables.py returns:

    <!-- generated: chips -->
    <!-- end generated -->

The name `output` stands for what the example above it prints. On a page that has such a part, all
the `python` blocks and `%%ascendc` cells run in order, as a notebook's cells do, in an empty
directory. A block is skipped if the line above it is a comment that starts with `<!-- not run`.
"""

import argparse
import contextlib
import difflib
import io
import re
import sys
import tempfile
from pathlib import Path

import doc_tables
from IPython.core.interactiveshell import InteractiveShell
from IPython.lib.pretty import pretty
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")])
PART = re.compile(
    r"^(?P<skip><!-- not run[^\n]*\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$"
    r"|^<!-- generated: (?P<call>[^\n]+) -->\n.*?^<!-- end generated -->$",
    re.MULTILINE | re.DOTALL,
)


def run_cell(shell: InteractiveShell, code: str) -> str:
    """What a notebook would show under this cell, as text."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        result = shell.run_cell(code, store_history=True)
    if not result.success:
        raise SystemExit(f"This example fails:\n\n{code}\n{printed.getvalue()}")
    shown = printed.getvalue().partition(f"Out[{result.execution_count}]:")[0]
    shown += "" if result.result is None else pretty(result.result)
    return "\n".join(line.rstrip() for line in shown.rstrip().splitlines())


def update_page(text: str, shell: InteractiveShell) -> str:
    runs_examples = any(part["call"] == "output" for part in PART.finditer(text))
    output = ""
    if runs_examples:
        shell.reset()

    def rewrite_part(part: re.Match[str]) -> str:
        nonlocal output
        if not part["call"]:
            is_cell = part["language"] == "python" or part["code"].startswith("%%ascendc")
            if runs_examples and is_cell and not part["skip"]:
                output = run_cell(shell, part["code"])
            return part[0]
        if part["call"] == "output":
            body = f"```text\n{output}\n```"
        else:
            body = getattr(doc_tables, f"tabulate_{part['call']}")()
        return f"<!-- generated: {part['call']} -->\n{body}\n\n<!-- end generated -->"

    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        return PART.sub(rewrite_part, text)


def main() -> int:
    parser = argparse.ArgumentParser(description="Rewrite the generated parts of the docs.")
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--check", action="store_true", help="show what is stale; write nothing")
    options = parser.parse_args()
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.run_line_magic("load_ext", "npu_lab")
    status = 0
    for page in options.pages:
        old = page.read_text(encoding="utf-8")
        if (new := update_page(old, shell)) == old:
            continue
        if options.check:
            print(f"{page.name} is stale. Run: python scripts/update_docs.py")
            print(*difflib.unified_diff(old.split("\n"), new.split("\n"), n=0), sep="\n")
            status = 1
        else:
            page.write_text(new, encoding="utf-8", newline="\n")
            print(f"Updated {page.name}")
    return status


if __name__ == "__main__":
    sys.exit(main())
