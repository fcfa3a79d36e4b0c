"""Build notebooks/zh/ from the English lessons and the Chinese in translations/zh/.

    python scripts/build_chinese.py {todo,stamp,build,check} [LESSON ...]

Code has one source, the English notebook: only its comments and printed labels are replaced.
See CONTRIBUTING.md.
"""

import argparse
import copy
import hashlib
import json
import re
import shutil
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import code_phrases
import nbformat
import save_notebooks
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

ROOT = Path(__file__).resolve().parents[1]
MARKER = re.compile(r"^<!-- cell: ([\w-]+)(?: ([0-9a-f]{6}))? -->[ \t]*$", re.MULTILINE)
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")
SET_LANGUAGE = 'lab.set_language("zh")  # 诊断、提示和图表都用中文显示'


def hash_text(english: str) -> str:
    return hashlib.sha256(english.encode()).hexdigest()[:6]


def format_marker(cell_id: str, english: str) -> str:
    return f"<!-- cell: {cell_id} {hash_text(english)} -->"


def add_bold_spacing(text: str) -> str:
    """Markdown ignores a ** between punctuation and a letter, as in **预测。**哪个. Add a space."""
    masked = CODE.sub(lambda code: "`" * len(code[0]), text)
    for bold in reversed(list(re.finditer(r"\*\*(.+?)\*\*", masked))):
        start, end = bold.span()
        if not bold[1][-1].isalnum() and masked[end : end + 1].isalnum():
            text = f"{text[:end]} {text[end:]}"
        if not bold[1][0].isalnum() and masked[start - 1 : start].isalnum():
            text = f"{text[:start]} {text[start:]}"
    return text


def list_verbatim_parts(text: str) -> list[str]:
    """What a translation must leave as it is: code blocks and the targets of links."""
    return CODE_BLOCK.findall(text) + sorted(LINK.findall(CODE.sub("", text)))


def hash_inputs(notebook: nbformat.NotebookNode) -> list[tuple]:
    return [(one.id, one.cell_type, one.source, one.metadata) for one in notebook.cells]


@dataclass
class Lesson:
    name: str
    root: Path = ROOT

    def __post_init__(self) -> None:
        self.english = nbformat.read(self.root / "notebooks" / f"{self.name}.ipynb", as_version=4)
        self.prose_path = self.root / "translations" / "zh" / f"{self.name}.md"
        self.table_path = self.prose_path.with_suffix(".toml")
        self.built_path = self.root / "notebooks" / "zh" / f"{self.name}.ipynb"
        self.prose = {
            cell.id: cell.source
            for cell in self.english.cells
            if cell.cell_type == "markdown" and CODE_BLOCK.sub("", cell.source).strip()
        }
        self.code = [cell.source for cell in self.english.cells if cell.cell_type == "code"]

    def table(self) -> dict[str, str]:
        """The English of each comment and printed label -> its Chinese."""
        if not self.table_path.exists():
            return {}
        try:
            table = tomllib.loads(self.table_path.read_text(encoding="utf-8"))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{self.table_path}: {error}") from None
        if not all(isinstance(chinese, str) for chinese in table.values()):
            raise ValueError(f'{self.table_path}: write each entry as "English" = "中文"')
        return table

    def list_code_problems(self) -> dict[str, str]:
        """A phrase of the code, quoted as in the table -> what is wrong with its translation."""
        table, used, found = self.table(), set(), {}
        for source in self.code:
            for phrase in code_phrases.find_phrases(source):
                used.add(phrase.text)
                if chinese := table.get(phrase.text):
                    if fault := code_phrases.find_translation_error(source, phrase, chinese):
                        found[phrase.text] = fault
                elif phrase.needs_translation:
                    found[phrase.text] = "missing"
        found |= {english: "orphaned" for english in table if english not in used}
        return {json.dumps(english, ensure_ascii=False): why for english, why in found.items()}

    def read_entries(self) -> dict[str, tuple[str | None, str]]:
        """Cell id -> (the fingerprint of the English that was translated, the Chinese)."""
        if not self.prose_path.exists():
            return {}
        before, *parts = MARKER.split(self.prose_path.read_text(encoding="utf-8"))
        ids, stamps, texts = parts[::3], parts[1::3], parts[2::3]
        if before.strip() or any("<!-- cell" in text for text in texts):
            raise ValueError(f"{self.prose_path}: start each entry with a line <!-- cell: ID -->")
        if twice := sorted({one for one in ids if ids.count(one) > 1}):
            raise ValueError(f"{self.prose_path}: more than one entry for {', '.join(twice)}")
        return {one: (stamp, text.strip()) for one, stamp, text in zip(ids, stamps, texts)}

    def list_problems(self) -> dict[str, str]:
        """A cell's id, or a phrase of the code -> what is wrong with its translation."""
        entries, found = self.read_entries(), {}
        for cell_id, english in self.prose.items():
            stamp, chinese = entries.get(cell_id, (None, ""))
            if not chinese:
                found[cell_id] = "missing"
            elif stamp != hash_text(english):
                found[cell_id] = "stale" if stamp else "not stamped"
            elif list_verbatim_parts(chinese) != list_verbatim_parts(english):
                found[cell_id] = "its links or code blocks differ from the English"
        found |= {cell_id: "orphaned" for cell_id in entries if cell_id not in self.prose}
        return found | self.list_code_problems()

    def stamp_markers(self, stale_too: bool = False) -> None:
        """Record that entries translate today's English, and put them in the lesson's order."""
        entries, parts = self.read_entries(), []
        for cell_id in dict.fromkeys([*self.prose, *entries]):
            if cell_id in entries:
                stamp, chinese = entries[cell_id]
                if cell_id in self.prose and (stale_too or not stamp):
                    stamp = hash_text(self.prose[cell_id])
                label = f"{cell_id} {stamp}" if stamp else cell_id
                parts.append(f"<!-- cell: {label} -->\n{chinese}\n")
        if parts:
            self.prose_path.write_text("\n".join(parts), encoding="utf-8", newline="\n")

    def translate_notebook(self) -> nbformat.NotebookNode:
        """The Chinese notebook, not yet run."""
        notebook, entries, table = copy.deepcopy(self.english), self.read_entries(), self.table()
        for cell in notebook.cells:
            if cell.id in self.prose:
                cell.source = add_bold_spacing(entries[cell.id][1])
            elif cell.cell_type == "code":
                cell.source = code_phrases.translate_code(cell.source, table)
        ids = [cell.id for cell in notebook.cells]
        if "imports" not in ids:
            raise ValueError(f"{self.name}: no cell has the id 'imports'")
        switch = nbformat.v4.new_code_cell(SET_LANGUAGE, id="set-language")
        notebook.cells.insert(ids.index("imports") + 1, switch)
        return notebook

    def is_built(self) -> bool:
        if not self.built_path.exists():
            return False
        return hash_inputs(nbformat.read(self.built_path, as_version=4)) == hash_inputs(
            self.translate_notebook()
        )

    def build_notebook(self, pictures: Path | None = None) -> None:
        """Run and save a draft first, so that a cell that fails leaves the last build in place."""
        self.built_path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, self.built_path.name)
            nbformat.write(self.translate_notebook(), draft)
            save_notebooks.save_notebook(draft, pictures)
            shutil.copyfile(draft, self.built_path)


def list_lesson_names(root: Path = ROOT) -> list[str]:
    return [path.stem for path in sorted((root / "notebooks").glob("[0-9][0-9]_*.ipynb"))]


def list_orphaned_files(root: Path = ROOT) -> list[Path]:
    """Chinese files whose English lesson is gone."""
    files = [*root.glob("translations/zh/[0-9]*"), *root.glob("notebooks/zh/[0-9][0-9]_*.ipynb")]
    return [path for path in files if path.stem not in list_lesson_names(root)]


def run_command(lesson: Lesson, arguments: argparse.Namespace) -> bool:
    """Carry out the command on one lesson, and say whether all is well with it."""
    if arguments.command == "stamp":
        lesson.stamp_markers(arguments.stale)
    problems = lesson.list_problems()
    for cell_id, problem in problems.items():
        print(f"{lesson.name}: {cell_id}: {problem}")
        if arguments.command == "todo" and cell_id in lesson.prose:
            print(f"{format_marker(cell_id, lesson.prose[cell_id])}\n{lesson.prose[cell_id]}\n")
    lacking = [phrase for phrase, why in lesson.list_code_problems().items() if why == "missing"]
    if arguments.command == "todo" and lacking:
        print(f"\nFor {lesson.table_path.name}:", *(f'{one} = ""' for one in lacking), sep="\n")
    if problems:
        return False
    if arguments.command == "build":
        lesson.build_notebook(arguments.pngs)
        print(f"{lesson.name}: built")
    if arguments.command == "check" and not lesson.is_built():
        print(f"{lesson.name}: the notebook is older than its sources; build it")
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description="Keep the Chinese lessons up to date.")
    parser.add_argument("command", choices=["todo", "stamp", "build", "check"])
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help="such as 05; default: all")
    parser.add_argument("--stale", action="store_true", help="stamp: stale entries too")
    parser.add_argument("--pngs", type=Path, metavar="DIR", help="build: write the pictures here")
    arguments = parser.parse_intermixed_args()
    names = {name[:2]: name for name in list_lesson_names()}
    wanted = [Path(lesson).name[:2].zfill(2) for lesson in arguments.lessons] or list(names)
    if unknown := [number for number in wanted if number not in names]:
        parser.error(f"no lesson {', '.join(unknown)}; there are {', '.join(names)}")
    failures = 0
    for number in wanted:
        try:
            failures += not run_command(Lesson(names[number]), arguments)
        except (CellExecutionError, CellTimeoutError, DeadKernelError, OSError, ValueError) as why:
            print(f"{names[number]}: failed\n{why}", file=sys.stderr)
            failures += 1
    for path in list_orphaned_files():
        print(f"{path}: has no English lesson")
        failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
