"""Options and diagnostic output shared by the commands that run a project."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from npu_lab.cli.reporting import Report, create_report, json_option
from npu_lab.project import type_aliases
from npu_lab.project.definition import Definition, Shape

if TYPE_CHECKING:
    from npu_lab.project.diagnostics import Diagnostic
    from npu_lab.project.report import ReportEntry

Command = TypeVar("Command", bound=Callable[..., object])
MAX_ERRORS_SHOWN = 4  # in a terminal; --json lists all


class _ChipChoice(click.Choice):
    """The chip names, loaded on first use: they need NumPy, which `npu-lab --help` does not."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @cached_property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        from npu_lab.machine.chips import CHIPS

        return tuple(CHIPS)


def _parse_shapes(
    ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> list[Shape]:
    for text in texts:
        if not re.fullmatch(r"[(\[]?\d+(\s*[,x×，]\s*\d+)*,?[)\]]?", text.strip()):
            raise click.BadParameter(f"{text!r} is not a valid shape; expected sizes such as 7,83")
    return [tuple(map(int, re.findall(r"\d+", text))) for text in texts]


def _parse_dtypes(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name for text in texts for name in type_aliases.resolve_dtypes(text) or [text]]


op_option = click.option("--op", metavar="NAME", help="Which operator, if there are several.")
_OPTIONS = (
    click.argument("folder", metavar="DIR", default=".", type=click.Path(path_type=Path)),
    click.option(
        "--shape", multiple=True, callback=_parse_shapes, help="Of the first input: 7,83."
    ),
    click.option("--dtype", multiple=True, callback=_parse_dtypes, help="Of the first input."),
    click.option("--attr", multiple=True, metavar="NAME=VALUE", help="An attribute's value."),
    click.option("--formula", help='In place of reference.py, such as "x / (1 + exp(-x))".'),
    click.option(
        "--rules-only", is_flag=True, help="Check the chip's rules, and compare no value."
    ),
    click.option("--chip", type=_ChipChoice(), default="910B3", show_default=True),
    op_option,
    json_option,
)


def add_project_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def check_rules_only(rules_only: bool, formula: str | None) -> None:
    if rules_only and formula is not None:
        raise click.UsageError("--rules-only compares no value, so it cannot take --formula")


def parse_attributes(texts: Sequence[str], definition: Definition) -> dict[str, object]:
    types, attributes = {attr.name: attr.type for attr in definition.attrs}, dict[str, object]()
    for name, sign, value in (text.partition("=") for text in texts):
        if name not in types or not sign:
            known = f"the attributes are {', '.join(types)}" if types else "the operator has none"
            raise click.BadParameter(f"write NAME=VALUE; {known}", param_hint="--attr")
        try:
            attributes[name] = type_aliases.parse_value(value, types[name])
        except ValueError as error:
            message = f"{name} is of type {types[name]}, and {value!r} is not"
            raise click.BadParameter(message, param_hint="--attr") from error
    return attributes


def report_load_failure(diagnostics: Sequence["Diagnostic"], as_json: bool) -> Report:
    if not as_json:
        click.echo("\n\n".join(diagnostic.message for diagnostic in diagnostics[:MAX_ERRORS_SHOWN]))
        click.echo("\nFAILED: no case ran")
    return create_report(False, map(asdict, diagnostics))


def serialize_entries(entries: Sequence["ReportEntry"]) -> list[dict[str, object]]:
    return [asdict(entry.diagnostic) | {"cases": [*map(str, entry.cases)]} for entry in entries]


def echo_entries(entries: Sequence["ReportEntry"]) -> None:
    errors = [entry for entry in entries if entry.diagnostic.severity == "error"]
    for entry in errors[:MAX_ERRORS_SHOWN] + [entry for entry in entries if entry not in errors]:
        suffix = f", and {len(entry.cases) - 1} more" * (len(entry.cases) > 1)
        if entry.cases:
            heading = f"{entry.diagnostic.severity.capitalize()} in {entry.cases[0]}{suffix}:"
            click.echo(f"\n{heading}\n{textwrap.indent(entry.diagnostic.message, '  ')}")
        else:
            click.echo(f"\n{entry.diagnostic.severity.capitalize()}: {entry.diagnostic.message}")
    if errors[MAX_ERRORS_SHOWN:]:
        click.echo(f"\n--json has the other {len(errors) - MAX_ERRORS_SHOWN} error(s).")
