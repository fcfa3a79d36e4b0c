"""Mutation tests of the checker: small errors in each solution. See CONTRIBUTING.md.

    python tests/course/mutants.py [--seed N] [EXERCISE ...]

runs every mutant, and lists each one that passes and that `survivors.toml` does not explain.
"""

import argparse
import ast
import re
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from answer_loading import load_host, read_solution_files

import npu_lab as lab
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.course.answer import Answer
from npu_lab.course.evaluation import Evaluation
from npu_lab.course.registry import get_course_exercises

SURVIVORS = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text("utf-8"))["survivor"]
INFINITIES = {"np.inf": "", "-np.inf": "-", "float('-inf')": "-", "np.finfo(np.float32).min": "-"}
OPPOSITES = {ast.Add: "-", ast.Sub: "+", ast.Mult: "/", ast.Div: "*"}
CPP_OPPOSITES = {
    **{"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul", "Adds": "Muls", "Muls": "Adds"},
    **{"Exp": "Ln", "Ln": "Exp", "Max": "Min", "Min": "Max", "ReduceMax": "ReduceMin"},
}
TILING_FUNCTION_MARKER = "TilingFunc(gert::"
SIMILAR_NAMES = {
    "count": "tile",
    "tile": "count",
    "lines": "height",
    "rows": "cols",
    "cols": "rows",
}


class Mutant(NamedTuple):
    exercise: str
    line: str  # as the solution has it
    change: str  # "old => new"
    file: str
    source: str

    def __str__(self):
        return f"{self.exercise}: {self.line}  ##  {self.change}"

    @property
    def is_slow(self):
        """Host code takes seconds to compile, so only the full sweep runs its mutants."""
        return TILING_FUNCTION_MARKER in self.source

    @property
    def explanation(self):
        for entry in SURVIVORS:
            if any(re.search(pattern, str(self)) for pattern in entry["patterns"]):
                return entry["why"]
        return None

    def passes_check(self, directory, seed):
        exercise = get_course_exercises()[self.exercise]
        files = read_solution_files(exercise) | {self.file: self.source}
        try:
            host = load_host(exercise, files, Path(tempfile.mkdtemp(dir=directory)))
        except lab.CompileError:
            return False
        with np.errstate(all="ignore"):
            evaluation = Evaluation(exercise, Answer(exercise, host), np.random.default_rng(seed))
            return evaluation.run_cases(stop_early=True).passed


def list_replacements(node, names):
    """Return the mutations of `node`, as source. `names` are its function's variables."""
    text = ast.unparse(node)
    if text in INFINITIES:
        return ["0.0", f"{INFINITIES[text]}65504.0", f"{INFINITIES[text]}1e30"]
    match node:
        case ast.Constant(value=float(value)) if value == 0:
            return ["1.0", "0.001"]
        case ast.Constant(value=float(value)):
            return ["0.0", repr(value * 1.1), repr(value / 10)]
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return sorted({str(value + 1), str(value // 2)} - {text})
        case ast.Name(id=name, ctx=ast.Load()) if SIMILAR_NAMES.get(name) in names:
            return [SIMILAR_NAMES[name]]
        case ast.Name(id="eps", ctx=ast.Load()):
            return ["1e-5", "1e-6"]
        case ast.Subscript(value=sequence, slice=ast.Slice()):
            return [ast.unparse(sequence)]
        case ast.IfExp(body=first, orelse=second):
            return [ast.unparse(first), ast.unparse(second)]
        case ast.AugAssign(target=target, value=value):
            return [f"{ast.unparse(target)} = {ast.unparse(value)}"]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPPOSITES:
            left, right = f"({ast.unparse(left)})", f"({ast.unparse(right)})"
            return [left, right, f"({left} {OPPOSITES[type(op)]} {right})"]
        case ast.Expr(value=ast.Call(func=function, args=args)):
            operands = [ast.unparse(arg) for arg in args]
            is_plain = ast.unparse(function).startswith("asc.") and not node.value.keywords
            calls = _mutate_operands(operands) if is_plain else []
            return ["pass", *(f"{ast.unparse(function)}({', '.join(call)})" for call in calls)]
    return []


def _mutate_operands(operands):
    """An instruction's first three operands, with two exchanged or one used for another."""
    for index in range(min(len(operands) - 2, 2)):
        first, second = operands[index : index + 2]
        if first != second:
            for pair in ([second, first], [first, first], [second, second]):
                yield operands[:index] + pair + operands[index + 2 :]


def generate_mutants(name):
    for file, source in read_solution_files(get_course_exercises()[name]).items():
        if not file.endswith(".h"):  # A header is the lesson's, and other exercises share it.
            mutate_source = mutate_tiling if TILING_FUNCTION_MARKER in source else mutate_cpp
            for line, change, changed in (mutate_python if file.endswith(".py") else mutate_source)(
                source
            ):
                yield Mutant(name, line, change, file, changed)


def mutate_cpp(source):
    """Yield mutations of `source` that replace an instruction or a floating-point constant."""
    code = Source("", source).code
    for match in re.finditer(rf"\b({'|'.join(CPP_OPPOSITES)})(?=\()|\b(\d+\.\d+)(?=f?\b)", code):
        replacement = CPP_OPPOSITES[match[1]] if match[1] else repr(float(match[2]) * 1.1 or 1.0)
        line = code.split("\n")[code.count("\n", 0, match.start())].strip()
        yield (
            line,
            f"{match[0]} => {replacement}",
            source[: match.start()] + replacement + source[match.end() :],
        )


def mutate_tiling(source):
    """Yield mutations of a TilingFunc's sizes: a halved integer, or no rounding."""
    replacements = [
        (r"\b[1-9]\d*\b", lambda match: str(max(int(match[0]) // 2, 1))),
        (r"CeilDiv\((\w+), (\w+)\)", lambda match: f"({match[1]} / {match[2]})"),
        (r"\b(block|itemBytes)\b(?! =)", lambda match: "4"),
    ]
    for line in re.findall(r"uint32_t (?:block|share|tile) = .*;", source):
        for pattern, replacement in replacements:
            for match in re.finditer(pattern, line):
                changed = line[: match.start()] + replacement(match) + line[match.end() :]
                if changed != line:
                    yield line, f"=> {changed.partition('= ')[2]}", source.replace(line, changed)


def mutate_python(source):
    lines = source.encode().splitlines(keepends=True)  # the columns of `ast` count bytes
    for definition in ast.parse(source).body:
        names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        for node in ast.walk(definition):
            for replacement in (
                list_replacements(node, names) if isinstance(node, ast.expr | ast.stmt) else []
            ):
                first, last = node.lineno - 1, node.end_lineno - 1
                before = b"".join(lines[:first]) + lines[first][: node.col_offset]
                after = lines[last][node.end_col_offset :] + b"".join(lines[last + 1 :])
                line = lines[first].decode().partition("  #")[0].strip()
                old = "" if isinstance(node, ast.stmt) else f"{ast.unparse(node)} "
                yield line, f"{old}=> {replacement}", before.decode() + replacement + after.decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exercises", nargs="*", default=list(get_course_exercises()))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    all_mutants = [mutant for name in options.exercises for mutant in generate_mutants(name)]
    passed = unexplained = 0
    with tempfile.TemporaryDirectory() as directory:
        for mutant in all_mutants:
            if mutant.passes_check(directory, options.seed):
                passed += 1
                if not mutant.explanation:
                    unexplained += 1
                    print(mutant, flush=True)
    print(f"{passed} of {len(all_mutants)} mutants pass, {unexplained} of them with no explanation")
    return bool(unexplained)


if __name__ == "__main__":
    raise SystemExit(main())
