"""`npu-lab new`: write an operator project."""

import re
from dataclasses import replace
from pathlib import Path

import click

from npu_lab.project.definition import ProjectError, parse_definition, read_json


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--template",
    type=click.Choice(["elementwise", "rowwise"]),
    help="Each output depends on one element, or on a whole row. [default: elementwise]",
)
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A definition in the style of msopgen or op_info.json. It also picks the template.",
)
@click.option("--op", metavar="NAME", help="Which operator, if the file defines several.")
@click.option(
    "--language",
    type=click.Choice(["python", "cpp"], case_sensitive=False),
    help="pyasc, or Ascend C as msopgen lays it out. [default: python]",
)
@click.option("--blank", is_flag=True, help="Leave the tiling and the kernel blank, as exams do.")
def new(
    folder: Path,
    template: str | None,
    source: Path | None,
    op: str | None,
    language: str | None,
    blank: bool,
) -> None:
    """Write a working operator project into DIR.

    It holds a definition, a kernel, host tiling, a float64 reference and tests. DIR must be new
    or empty.
    """
    from npu_lab.project.rendering import TEMPLATES
    from npu_lab.project.scaffold import create_project

    if blank and language == "python":
        raise click.UsageError("--blank is for --language cpp")
    language = language or ("cpp" if blank else "python")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ProjectError(f"{folder} already exists and is not empty; nothing was written")
    try:
        if source:
            definition = parse_definition(read_json(source), op)
        else:
            template = template or "elementwise"
            name_parts = re.findall(r"[^\W_]+", folder.resolve().name) or ["My", "Op"]
            definition = parse_definition(read_json(TEMPLATES / f"{template}.json"))
            name = op or "".join(part[0].upper() + part[1:] for part in name_parts)
            definition = replace(definition, op=name)
        notes = create_project(folder, definition, template, language, blank)
    except ProjectError as error:
        raise ProjectError(f"{source}: {error}" if source else str(error)) from error
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    click.echo(f"Wrote {folder}: {', '.join(sorted(names))}")
    for note in notes:
        click.echo(note)
    click.echo(f'Next: npu-lab test "{folder}"')
