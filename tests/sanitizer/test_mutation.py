"""Break the operators' synchronisation, one statement at a time, and see that it is noticed.

A mutant has a queue call, flag or barrier deleted, swapped with a neighbouring statement, or aimed
at the other queue or the opposite event. It must draw a finding, or be listed in `STILL_CORRECT`.
"""

import ast
import copy
import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops

pytestmark = pytest.mark.thorough

KERNELS = Path(ops.__file__).parent / "kernels"
QUEUE_CALLS = {"alloc_tensor", "enque", "deque", "free_tensor"}
SYNC_CALLS = QUEUE_CALLS | {"set_flag", "wait_flag", "pipe_barrier", "sync_all"}
PARTNERS = {"enque": "deque", "set_flag": "wait_flag"}
OPPOSITES = {"in_queue": "out_queue", "out_queue": "in_queue", "MTE3_MTE2": "MTE2_MTE3"}

NO_INSTRUCTION = "the other statement works out a copy's parameters, and touches no memory"
OTHER_BUFFERS = "the other statement touches no buffer of this queue"
STILL_CORRECT = {
    "exp.copy_in: swap in_queue.alloc_tensor, DataCopyExtParams": NO_INSTRUCTION,
    "stages.copy_in: swap DataCopyPadExtParams, in_queue.alloc_tensor": NO_INSTRUCTION,
    "exp.compute: swap in_queue.deque, out_queue.alloc_tensor": "both waits still precede exp",
    "exp.compute: swap out_queue.enque, in_queue.free_tensor": "both sets still follow exp",
    "int8.exp_int8_kernel: swap in_queue.free_tensor, cast": OTHER_BUFFERS,
    "int8.exp_int8_kernel: swap cast, out_queue.alloc_tensor": OTHER_BUFFERS,
    "int8.quantise_rows: swap if, ub.out_queue.alloc_tensor": OTHER_BUFFERS,
    "int8.quantise_rows: swap ub.out_queue.deque, plan_copies": NO_INSTRUCTION,
    "top_k.merge_candidates: swap DataCopyExtParams, ub.in_queue.alloc_tensor": NO_INSTRUCTION,
    "top_k.store_results: swap copy_out, ub.out_queue.alloc_tensor": "each has its own buffer",
    "top_k.store_tile: swap expr, ub.out_queue.enque": "the other statement is the docstring",
    "top_k.store_tile: swap ub.out_queue.deque, DataCopyExtParams": NO_INSTRUCTION,
}


class Mutant(NamedTuple):
    name: str
    module: str
    code: CodeType


def get_call_name(statement):
    """The last part of the name that a statement calls, or else its kind."""
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).rpartition(".")[2]
    return type(statement).__name__.lower()


def format_statement(statement):
    if get_call_name(statement) in QUEUE_CALLS:
        return ast.unparse(statement.value.func).removeprefix("self.")
    return get_call_name(statement)


def swap_direction(statement):
    changed = copy.deepcopy(statement)
    for node in ast.walk(changed):
        for field in ("id", "attr"):
            if getattr(node, field, None) in OPPOSITES:
                setattr(node, field, OPPOSITES[getattr(node, field)])
    return changed


def generate_edits(block) -> Iterator[tuple[str, list]]:
    """Yield each mutation of the statements in `block`."""
    for index, statement in enumerate(block):
        before, after, name = block[:index], block[index + 1 :], format_statement(statement)
        is_sync = get_call_name(statement) in SYNC_CALLS
        if after and (is_sync or get_call_name(after[0]) in SYNC_CALLS):
            yield (
                f"swap {name}, {format_statement(after[0])}",
                [*before, after[0], statement, *after[1:]],
            )
        if not is_sync:
            continue
        yield f"delete {name}", before + after
        if ast.dump(swap_direction(statement)) != ast.dump(statement):
            yield f"misdirect {name}", [*before, swap_direction(statement), *after]
        if after and get_call_name(after[0]) == PARTNERS.get(get_call_name(statement)):
            both = f"{name} and {format_statement(after[0])}"
            yield f"delete {both}", before + after[1:]
            yield (
                f"misdirect {both}",
                [*before, *map(swap_direction, (statement, after[0])), *after[1:]],
            )


def generate_mutants() -> Iterator[Mutant]:
    for path in sorted(KERNELS.glob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            for node in list(ast.walk(function)):
                for field in ("body", "orelse"):
                    block = getattr(node, field, None)
                    for name, edited in generate_edits(block) if isinstance(block, list) else ():
                        setattr(node, field, edited)
                        code = compile(tree, str(path), "exec")
                        setattr(node, field, block)
                        yield Mutant(f"{path.stem}.{function.name}: {name}", path.stem, code)


MUTANTS = list(generate_mutants())


@pytest.fixture
def library(mutant, monkeypatch):
    """A second `npu_lab.ops`, imported with the mutant in place of one of its modules."""
    get_code = SourceFileLoader.get_code

    def get_mutated_code(loader, name):
        is_mutated = name == f"npu_lab.ops.kernels.{mutant.module}"
        return mutant.code if is_mutated else get_code(loader, name)

    monkeypatch.setattr(SourceFileLoader, "get_code", get_mutated_code)
    monkeypatch.setattr(lab, "ops", ops)  # the import rebinds it, and this puts it back
    for name in [name for name in sys.modules if name.split(".")[:2] == ["npu_lab", "ops"]]:
        monkeypatch.delitem(sys.modules, name)
    return importlib.import_module("npu_lab.ops")


def bind_single_core(operator):
    """Run an `operator` that takes no tiling on one core, which must then reuse its buffers."""

    def host(*args):
        with lab.device(cores=1):
            return operator(*args)

    return host


def list_workloads(library, module):
    """Calls that reach every kernel built on a module, and reuse each buffer several times."""
    x = np.random.default_rng(0).normal(size=(6, 200)).astype(np.float32)
    gamma, beta = x[0], x[1]
    if module == "int8":
        yield bind_single_core(library.exp_int8), (np.resize(np.int8(x), 60_000), 0.1, 0.1), {}
        yield bind_single_core(library.layer_norm_int8), (np.resize(x, (200, 200)), gamma, beta), {}
        return
    if module == "top_k":
        yield bind_single_core(library.softmax_topk), (x, 5), {}
        yield library.softmax_topk, (np.resize(x, 8192), 5), {}
        return
    for buffers in (2, 1):
        tiling = {"cores": 2, "buffers": buffers, "tile": 64}
        if module == "exp":
            yield library.exp, (x,), tiling
            continue
        for method in ("resident", "three_pass", "online", "split"):
            yield library.softmax, (x, -1, method), tiling
        yield library.layer_norm, (x, gamma, beta), tiling
        yield library.layer_norm, (x, gamma, beta), tiling | {"tile": 200}


def is_reported(host, args, options):
    try:
        return bool(lab.profile(host, *args, **options).findings)
    except lab.KernelError:
        return True
    except NameError:  # the tensor is never assigned, which pyasc would not compile either
        return True


@pytest.mark.parametrize("mutant", MUTANTS, ids=[mutant.name for mutant in MUTANTS])
def test_mutant_is_reported_unless_equivalent(mutant, library):
    calls = list(list_workloads(library, mutant.module))
    assert any(is_reported(*call) for call in calls) == (mutant.name not in STILL_CORRECT)
    if mutant.name not in STILL_CORRECT:
        return
    for (host, args, options), (unbroken, _, _) in zip(calls, list_workloads(ops, mutant.module)):
        in_timeline_order = lab.replay(host, *args, **options).output
        np.testing.assert_equal(in_timeline_order, unbroken(*args, **options))


@pytest.mark.parametrize("module", ["exp", "stages", "int8", "top_k"])
def test_unmutated_kernels_report_no_findings(module):
    assert not any(is_reported(*call) for call in list_workloads(ops, module))


def test_every_synchronization_call_has_deletion_mutant():
    source = "".join(path.read_text(encoding="utf-8") for path in KERNELS.glob("*.py"))
    deletions = [m.name for m in MUTANTS if ": delete " in m.name and " and " not in m.name]
    assert len(deletions) == sum(source.count(f".{call}(") for call in SYNC_CALLS) > 0
    assert set(STILL_CORRECT) <= {mutant.name for mutant in MUTANTS}
