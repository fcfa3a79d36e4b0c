"""The files of a new project in pyasc. Its `op.json` keeps the names as they were declared."""

import json
import keyword
from collections.abc import Sequence

from npu_lab.asc.kernel import OPTIONS
from npu_lab.project.definition import FORMAT_VERSION, Attribute, Definition, Tensor
from npu_lab.project.rendering import (
    choose_identifiers,
    create_template_context,
    list_python_identifiers,
    render_template,
    to_json_value,
)
from npu_lab.project.template_mapping import Layout

FILES = ("kernel.py", "host.py", "reference.py", "cases.py", "test_op.py", "README.md", "AGENTS.md")
SUFFIXES = ("", "_gm", "_buf", "_local", "_kernel")  # the templates add these to a name


def generate_files(definition: Definition, layout: Layout) -> tuple[dict[str, str], list[str]]:
    """Implement `Backend.generate_project`."""
    # Code with placeholder names shows which identifiers the templates use for this layout.
    draft = _render_files(
        definition, layout, "_op", [f"_{n}" for n in range(len(definition.names))]
    )
    code = "\n".join(draft[name] for name in ("kernel.py", "host.py", "reference.py"))
    reserved = {*keyword.kwlist, *OPTIONS, "core_num", "stream", *list_python_identifiers(code)}
    function, *names = choose_identifiers(
        definition, reserved, lambda name: {name + suffix for suffix in SUFFIXES}
    )
    return _render_files(definition, layout, function, names), [definition.op, *names]


def _render_files(
    definition: Definition, layout: Layout, function: str, names: Sequence[str]
) -> dict[str, str]:
    values = create_template_context(definition, layout, function, names)
    files = {
        name: render_template(name, **values, language="python", blank=False) for name in FILES
    }
    return files | {"op.json": _format_definition(definition, function, names)}


def _format_definition(definition: Definition, function: str, names: Sequence[str]) -> str:
    remaining = iter(names)

    def format_entry(item: Tensor | Attribute) -> str:
        name = next(remaining)
        entry: dict[str, object] = {"declared_as": item.name if name != item.name else None}
        if isinstance(item, Tensor):
            entry |= {"dtype": item.dtypes, "format": item.formats, "shape": item.shape}
        else:
            entry |= {"type": item.type, "default": to_json_value(item.default)}
        fields = {key: value for key, value in entry.items() if value is not None}
        return json.dumps({"name": name, **fields})

    parts = (definition.inputs, definition.outputs, definition.attrs)
    sections = dict(
        zip(("inputs", "outputs", "attrs"), ([*map(format_entry, part)] for part in parts))
    )
    op = json.dumps(definition.op)
    return render_template(
        "op.json", version=FORMAT_VERSION, op=op, function=function, sections=sections
    )
