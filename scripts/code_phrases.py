"""The words in a lesson's code cells: comments, and the labels that they print.

The Chinese edition replaces these phrases and nothing else. See CONTRIBUTING.md.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from npu_lab.course.stub_detection import STUB_COMMENTS

PYTHON = re.compile(
    r"#[ ]*(?P<comment>[^\n]*)"
    r"|(?P<quote>\"\"\"|'''|\"|')(?P<string>(?:\\.|(?!(?P=quote)).)*)(?P=quote)",
    re.DOTALL,
)
CPP = re.compile(
    r"//+[ ]*(?P<comment>[^\n]*)|/\*+\s*(?P<block>.*?)\s*\*/"
    r"|\"(?P<string>(?:\\.|[^\"\n])*)\"|'(?:\\.|[^'\n])'",
    re.DOTALL,
)
CPP_CELL = re.compile(r"%%ascendc\b|%%savefile .*\.(cpp|h)\b")
CPP_PRINT = re.compile(r"\b(printf|PRINTF)\s*\([^;]*$")
MAGIC_LINE = re.compile(r"^([ ]*)[%!].*", re.MULTILINE)
FIELD = re.compile(r"\{[^{}]*\}")
CONVERSION = re.compile(r"%[-+0-9.]*l*[a-zA-Z]")
WORD = re.compile(r"[A-Za-z][a-z]{2}")
FOR_TOOLS = ("noqa", "fmt:", "type:", "clang-format", "NBVAL_", "namespace")


@dataclass(frozen=True)
class Phrase:
    """A comment without its mark, or a string without its quotes."""

    start: int
    text: str
    is_string: bool
    needs_translation: bool


def find_phrases(source: str) -> Iterator[Phrase]:
    is_cpp = bool(CPP_CELL.match(source))
    shown = [] if is_cpp else _find_printed_spans(source)
    for match in (CPP if is_cpp else PYTHON).finditer(source):
        if kind := match.lastgroup:
            start, text = match.start(kind), match[kind]
            if kind != "string":
                is_read = not text.startswith(FOR_TOOLS)
            elif is_cpp:
                is_read = bool(CPP_PRINT.search(source, 0, start))
            else:
                is_read = any(start in span for span in shown)
            has_words = bool(WORD.search(FIELD.sub("", text)))
            yield Phrase(start, text, kind == "string", is_read and has_words)


def translate_code(source: str, table: Mapping[str, str]) -> str:
    for phrase in reversed(list(find_phrases(source))):
        if table.get(phrase.text):
            end = phrase.start + len(phrase.text)
            source = source[: phrase.start] + table[phrase.text] + source[end:]
    return source


def find_translation_error(source: str, phrase: Phrase, chinese: str) -> str | None:
    """Why a translation would change what the cell does, if it would."""
    if _strip_phrases(translate_code(source, {phrase.text: chinese})) != _strip_phrases(source):
        return "a quote or a line break in it changes the code"
    if phrase.is_string and _list_fields(chinese) != _list_fields(phrase.text):
        return "its fields differ from the English"
    english_mark, chinese_mark = STUB_COMMENTS
    if phrase.text.startswith(english_mark) and not chinese.startswith(chinese_mark):
        return f"it must start with {chinese_mark}, which the checker looks for"
    return None


def _list_fields(text: str) -> tuple[list[str], list[str]]:
    """Python's fields may change places. Those of printf may not."""
    return sorted(FIELD.findall(text)), CONVERSION.findall(FIELD.sub("", text))


def _strip_phrases(source: str) -> str:
    return translate_code(
        source, {phrase.text: "_" for phrase in find_phrases(source) if phrase.text}
    )


def _find_printed_spans(source: str) -> list[range]:
    """Where the docstrings are, and the strings that reach a `print`."""
    code = MAGIC_LINE.sub(lambda line: f"{line[1]}0".ljust(len(line[0])), source)
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:  # a cell in another language, such as %%bash
        return []
    shown: list[ast.AST] = [node.value for node in nodes if isinstance(node, ast.Expr)]
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if ast.unparse(call.func) == "print":
            names = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
            assigned = (node for node in nodes if isinstance(node, ast.Assign))
            shown += call.args
            shown += [node.value for node in assigned if ast.unparse(node.targets[0]) in names]
    lines = code.encode().splitlines(keepends=True)

    def get_offset(line: int | None, column: int | None) -> int:
        """`ast` counts a line's bytes, where we count the cell's characters."""
        *above, last = lines[:line]
        return len(b"".join([*above, last[:column]]).decode())

    return [
        range(
            get_offset(text.lineno, text.col_offset),
            get_offset(text.end_lineno, text.end_col_offset),
        )
        for node in shown
        for text in _list_texts(node)
    ]


def _list_texts(node: ast.AST) -> list[ast.expr]:
    """The literals that an expression's text is made of: not a key, or an argument of a call."""
    match node:
        case ast.Constant(str()) | ast.JoinedStr():
            return [node]
        case ast.IfExp(_, left, right) | ast.BinOp(left, _, right):
            return _list_texts(left) + _list_texts(right)
        case ast.BoolOp(_, values):
            return [text for value in values for text in _list_texts(value)]
        case ast.Starred(inner) | ast.GeneratorExp(inner) | ast.ListComp(inner):
            return _list_texts(inner)
        case ast.Call(ast.Attribute(inner, "format" | "join")):
            return _list_texts(inner)
    return []
