"""A parser for textual LLVM IR: its functions, and the source location of each instruction.

The text has one instruction per line. A trailing `!dbg !61` refers to a metadata node, such as `!61
= !DILocation(line: 8, column: 20, scope: !17)`. Other nodes describe names and types.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from npu_lab.ascendc.toolchain.sources import parse_file_number

SYMBOL = r'@("[^"]+"|[\w.$]+)'
CALL = re.compile(rf"\bcall [^@]*?(?:{SYMBOL}|%\d+)\(")
_DEFINITION = re.compile(rf"^define [^@]*{SYMBOL}\(.*?^}}\n", re.MULTILINE | re.DOTALL)
_METADATA_NODE = re.compile(r"^(!\d+) = (?:distinct )?(.*)$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")
_DEBUG = re.compile(r"!dbg (!\d+)")
_ANNOTATION = re.compile(rf"{{ ptr {SYMBOL}, ptr (@[\w.]+),")
_ANNOTATION_TEXT = re.compile(r'^(@[\w.]+) = .* c"(.*)\\00", section "llvm.metadata"', re.MULTILINE)

Metadata = dict[str, str]


class DebugLocation(NamedTuple):
    """A source location in the learner's code."""

    file: int  # an index into the build's sources
    line: int
    column: int
    function: str


@dataclass
class Function:
    symbol: str
    header: str  # the line that starts with `define`
    body: list[str]
    metadata_id: str  # its DISubprogram node
    annotations: set[str] = field(default_factory=set)  # from `__global__`, for example

    @cached_property
    def callees(self) -> list[tuple[str, str]]:
        """Each call's symbol, which is "" for a call through a pointer, and its instruction."""
        calls = ((CALL.search(line), line) for line in self.body if "call " in line)
        return [(call[1] or "", line) for call, line in calls if call]


class Module:
    def __init__(self, text: str) -> None:
        self._metadata = dict(_METADATA_NODE.findall(text))
        self._parsed: dict[str, Metadata] = {}
        self.functions: dict[str, Function] = {}
        for match in _DEFINITION.finditer(text):
            header, *body, _brace = match[0].splitlines()
            debug = _DEBUG.search(header)
            self.functions[match[1]] = Function(match[1], header, body, debug[1] if debug else "")
        self.global_text = _DEFINITION.sub("", text)  # types, variables, declarations and metadata
        texts = dict(_ANNOTATION_TEXT.findall(self.global_text))
        for symbol, name in _ANNOTATION.findall(self.global_text):
            if symbol in self.functions and name in texts:
                self.functions[symbol].annotations.add(texts[name])

    def get_metadata(self, node_id: str) -> Metadata:
        """Return the fields of node `node_id`, and its "kind", which is "" if it does not exist."""
        if node_id not in self._parsed:
            kind, _bracket, fields = self._metadata.get(node_id, "").partition("(")
            self._parsed[node_id] = {
                key: _unescape_string(value) for key, value in _FIELD.findall(fields)
            }
            self._parsed[node_id]["kind"] = kind.lstrip("!")
        return self._parsed[node_id]

    def find_metadata(self, kind: str) -> list[Metadata]:
        """Return every metadata node of `kind`, such as "DIGlobalVariable"."""
        prefix = f"!{kind}("
        return [
            self.get_metadata(key)
            for key, text in self._metadata.items()
            if text.startswith(prefix)
        ]

    def get_list_items(self, node_id: str) -> list[str]:
        """Return the members of the list node `node_id`."""
        return re.findall(r"!\d+|null", self._metadata.get(node_id, ""))

    def get_function_name(self, symbol: str) -> str:
        """Return the source name of the function `symbol`, without template arguments."""
        function = self.functions.get(symbol)
        return (
            _strip_template_arguments(self.get_metadata(function.metadata_id).get("name", symbol))
            if function
            else symbol
        )

    def get_location(self, instruction: str) -> DebugLocation | None:
        """Return the source location of `instruction`, or None outside the learner's files."""
        debug = _DEBUG.search(instruction)
        if debug is None:
            return None
        location = self.get_metadata(debug[1])
        location = self.get_metadata(location["inlinedAt"]) if "inlinedAt" in location else location
        scope = self.get_metadata(location.get("scope", ""))
        file = self.get_file_number(scope)
        if file is None or location.get("line", "0") == "0":
            return None
        while scope["kind"].startswith("DILexicalBlock"):
            scope = self.get_metadata(scope["scope"])
        line, column = int(location["line"]), int(location.get("column", 0))
        return DebugLocation(file, line, column, _strip_template_arguments(scope.get("name", "")))

    def get_definition_location(self, function: Function) -> DebugLocation | None:
        """Return where `function` is defined, or None outside the learner's files."""
        node = self.get_metadata(function.metadata_id)
        file = self.get_file_number(node)
        if file is None:
            return None
        return DebugLocation(
            file, int(node.get("line", 0)), 0, self.get_function_name(function.symbol)
        )

    def find_reachable(self, symbol: str) -> list[str]:
        """Return `symbol` and every function that it calls, directly or indirectly."""
        reached, visited = [symbol], {symbol}
        for caller in reached:
            calls = self.functions[caller].callees if caller in self.functions else []
            reached += (discovered := sorted({callee for callee, _line in calls} - visited))
            visited.update(discovered)
        return reached

    def get_file_number(self, node: Metadata) -> int | None:
        """Return the index of the user's file that contains `node`, or None for one of ours."""
        return parse_file_number(self.get_metadata(node.get("file", "")).get("filename", ""))


def _unescape_string(value: str) -> str:
    """Unescape `value`. LLVM doubles backslashes, and writes non-ASCII bytes in hexadecimal."""

    def decode_escape(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])

    return _ESCAPE.sub(decode_escape, value.strip('"').encode()).decode("utf-8", "surrogateescape")


def _strip_template_arguments(name: str) -> str:
    return name if name.startswith("operator") else name.partition("<")[0]
