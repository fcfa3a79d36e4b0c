"""Solutions and lesson cells, run as a learner's own code."""

from pathlib import Path

from npu_lab.ascendc.magic import run_cell
from npu_lab.ascendc.toolchain.sources import read_source
from npu_lab.ascendc.translation_unit import TranslationUnit


def read_solution_files(exercise):
    """Return the text of each file by name: the host, and any C++ with its headers."""
    host = exercise.solution_file
    paths = [host]
    if exercise.solution_project:
        paths += filter(Path.is_file, [host.with_suffix(".cpp")])
    elif exercise.solution_cpp:
        included = TranslationUnit(read_source(host.with_suffix(".cpp"))).files
        paths += [host.with_name(source.title) for source in included]
    return {path.name: path.read_text("utf-8") for path in paths} | exercise.solution_project


def apply_edits(texts, edits):
    """Return `texts` with every occurrence replaced, for each (old, new) in `edits`."""
    for old, new in edits:
        assert any(old in text for text in texts), f"the code does not contain {old!r}"
        texts = [text.replace(old, new) for text in texts]
    return list(texts)


def run_file(path, namespace):
    namespace["__file__"] = str(path)
    exec(compile(path.read_text("utf-8"), str(path), "exec"), namespace)
    return namespace


def load_host(exercise, files, directory):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    namespace = run_file(directory / exercise.solution_file.name, {"__name__": "answer"})
    return namespace[exercise.solution.__name__]


def run_cells(cells, directory, namespace=None):
    """Run `cells`, each Python or %%ascendc, and return their namespace."""
    namespace = {"__name__": "answer"} if namespace is None else namespace
    for cell in cells:
        if cell.startswith("%%ascendc"):
            line, _, body = cell.removeprefix("%%ascendc").partition("\n")
            run_cell(line, body, namespace)
        else:
            path = directory / f"cell{len(list(directory.iterdir()))}.py"
            path.write_text(cell, encoding="utf-8")
            run_file(path, namespace)
    return namespace
