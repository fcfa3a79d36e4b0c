"""`npu-lab build`: export an operator project for an NPU board."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_lab.cli.options import op_option
from npu_lab.project.type_aliases import DTYPES

if TYPE_CHECKING:
    from npu_lab.project.backend_protocol import SampleCall
    from npu_lab.project.folder import Project

NOT_RUN = "The device compiler (bisheng) has not been run, and nothing has run on an NPU."


@click.command()
@click.argument("folder", metavar="DIR", default=".", type=click.Path(path_type=Path))
@op_option
def build(folder: Path, op: str | None) -> None:
    """Export the project for a board into DIR/build, replacing the last build's files.

    A C++ project is compiled for every dtype, checked against the device compiler's known rules,
    and packed as a zip file. A pyasc project gets a script for a board, and its Ascend C from real
    pyasc (`npu-lab doctor --install-pyasc`). The device compiler itself is not run.
    """
    from npu_lab.project.export.build_directory import lock_build_directory
    from npu_lab.project.folder import LOAD_ERRORS, Project, detect_backend
    from npu_lab.project.report import find_example_markers

    detect_backend(folder)  # Create nothing in a directory that is no project.
    with lock_build_directory(folder / "build", click.echo) as directory:
        directory.remove_outputs(op or "")
        try:
            project = Project(folder, op=op)
            for name in _list_output_names(project):
                directory.remove_file(name)
            for note in project.operator.notes:
                click.echo(note)
            export = project.operator.export_project(
                lambda: _list_sample_calls(project), click.echo
            )
        except LOAD_ERRORS as error:
            raise click.ClickException(str(error)) from error
        directory.write_outputs(op or "", export.files)
    click.echo(f"Wrote {folder / 'build'}: {', '.join(sorted(export.files))}")
    if any(find_example_markers(project.directory)):
        click.echo("The formula is still marked EXAMPLE.")
    click.echo("\n".join([*export.notes, NOT_RUN]))
    if export.error:
        raise click.ClickException(export.error)


def _list_output_names(project: "Project") -> list[str]:
    """List the file names that could be mistaken for this build's output, manifest or not."""
    translations = (project.directory / "build").glob(f"{project.name}_*.cpp")
    return [f"{project.definition.op}.zip"] * (project.operator.language == "cpp") + [
        path.name
        for path in translations
        if set(path.stem.removeprefix(f"{project.name}_").split("_")) <= set(DTYPES)
    ]


def _list_sample_calls(project: "Project") -> "list[SampleCall]":
    """Return the smallest ordinary test case of each dtype combination without bfloat16."""
    from npu_lab.project.backend_protocol import SampleCall
    from npu_lab.project.testing import list_cases

    cases = [
        case
        for case in list_cases(project)
        if not case.special
        and "bfloat16" not in case.dtypes + project.get_output_dtypes(case.dtypes)
    ]
    # An empty tensor launches nothing, so it counts as the largest.
    cases.sort(key=lambda case: math.prod(case.shape) or math.inf, reverse=True)
    return [
        SampleCall(case.labels[0], project.cases.make_inputs(case), case.attributes)
        for case in {case.dtypes: case for case in cases}.values()
    ]
