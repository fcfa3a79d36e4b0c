"""Bring npu_lab/locales/zh.po up to date with the package's messages and the lessons' plot labels.

    python scripts/update_catalogue.py

A new message gets an empty translation, or the nearest old one marked fuzzy. Unused ones go.
"""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog, Message, pofile
from IPython.core.inputtransformer2 import TransformerManager

from npu_lab.text.i18n import replace_numbers_with_fields

ROOT = Path(__file__).resolve().parents[1]
CATALOGUE = ROOT / "npu_lab" / "locales" / "zh.po"
HEADER = """\
# The Chinese messages of npu-lab. See CONTRIBUTING.md.
msgid ""
msgstr ""
"Language: zh_CN\\n"
"Plural-Forms: nplurals=1; plural=0;\\n"
"Content-Type: text/plain; charset=utf-8\\n"

"""
CAPTIONS = {"title", "xlabel", "ylabel"}
NOT_WORDS = re.compile(r"\w*_\w*|b?float\d+|\{0\}( .iB)?|[^a-z]*")


def list_package_messages() -> Iterator[tuple[str | tuple[str, ...], str]]:
    """Through `ast`, as Babel's own scanner misses calls inside f-strings before Python 3.12."""
    for path in sorted((ROOT / "npu_lab").rglob("*.py"), key=Path.as_posix):
        source, location = path.read_text(encoding="utf-8"), path.relative_to(ROOT).as_posix()
        nodes = ast.walk(ast.parse(source)) if ".i18n import" in source else []
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            match getattr(call.func, "id", ""), call.args:
                case "_" | "N_", [ast.Constant(value=message)]:
                    yield message, location
                case "ngettext", [ast.Constant(value=one), ast.Constant(value=many), _]:
                    yield (one, many), location


def list_lesson_labels() -> Iterator[tuple[str, str]]:
    for path in sorted((ROOT / "notebooks").glob("[0-9][0-9]_*.ipynb")):
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            source = "".join(cell["source"])
            # An explorer's dicts name sliders, which are code.
            if cell["cell_type"] == "code" and "lab.explore(" not in source:
                for node in ast.walk(ast.parse(TransformerManager().transform_cell(source))):
                    for label in map(get_template, find_labels(node)):
                        if not NOT_WORDS.fullmatch(label):
                            yield label, path.relative_to(ROOT).as_posix()


def find_labels(node: ast.AST) -> list[ast.AST | None]:
    """Captions, the keys of dicts (of runs, series and levels), and the names under bars."""
    match node:
        case ast.keyword(arg=name, value=value) if name in CAPTIONS:
            return [value]
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in CAPTIONS:
            return [value]
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            return [value for name, value in zip(names, values) if ast.unparse(name) in CAPTIONS]
        case ast.Dict(keys=keys, values=values):
            return [
                value if get_template(key) in CAPTIONS else key for key, value in zip(keys, values)
            ]
        case ast.Call(func=ast.Attribute(attr="chart"), args=[ast.List(elts=names), *_]):
            return list(names)
    return []


def get_template(node: ast.AST | None) -> str:
    """The text of a string. In an f-string, fields and numbers become {0}, {1} and so on."""
    if isinstance(node, ast.JoinedStr):
        return replace_numbers_with_fields(
            "".join(get_template(part) or "0" for part in node.values)
        )
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def extract_catalogue() -> Catalog:
    catalogue = Catalog()
    for message, location in [*list_package_messages(), *list_lesson_labels()]:
        catalogue.add(message, locations=[(location, 0)])
    return catalogue


def read_catalogue() -> Catalog:
    with CATALOGUE.open("rb") as file:
        return pofile.read_po(file)


def write_catalogue(catalogue: Catalog) -> None:
    """With no dates, line numbers or wrapping, so that a diff shows only changed messages."""
    for message in catalogue:
        message.flags &= {"fuzzy"}  # Babel takes "{share:.0%} of" for a printf format
    with CATALOGUE.open("wb") as file:
        file.write(HEADER.encode())
        options = {"omit_header": True, "ignore_obsolete": True, "include_lineno": False}
        pofile.write_po(file, catalogue, width=0, include_previous=True, **options)


def list_untranslated(catalogue: Catalog) -> list[Message]:
    def is_done(message: Message) -> bool:
        return not message.fuzzy and all(
            message.string if message.pluralizable else [message.string]
        )

    return [message for message in catalogue if message.id and not is_done(message)]


def main() -> int:
    catalogue = read_catalogue()
    catalogue.update(extract_catalogue())
    write_catalogue(catalogue)
    for message in (left := list_untranslated(catalogue)):
        print(f"{'fuzzy' if message.fuzzy else 'missing'}: {message.id}")
    print(f"{len(catalogue)} messages, {len(left)} to translate")
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main())
