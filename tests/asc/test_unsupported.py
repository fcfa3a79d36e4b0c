"""Using a part of pyasc that is not emulated raises a finding on the learner's line.

The names come from `pyasc_names.json`, which tests/pyasc/test_signatures.py compares with pyasc.
"""

import enum
import inspect
import json
import linecache
import sys
from importlib.resources import files
from itertools import count

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.language.core import struct

PYASC = json.loads(files("npu_lab.asc").joinpath("pyasc_names.json").read_text(encoding="utf-8"))
KERNEL = """import npu_lab.asc as asc
from npu_lab.asc.language.core.struct import Field, Struct, StructField
class Tiling(Struct):
    n = Field(asc.int32)
{top}
@asc.jit
def kernel(x, n):
    pipe, buf, gm = asc.TPipe(), asc.TBuf(), asc.GlobalTensor()
    que = asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(buf, 4096)
    gm.set_global_buffer(x)
    t = buf.get(asc.float32)
    {line}
"""
OBJECTS = {
    "Array": "asc.array(asc.int32, 2, 0)",
    "DataType": "asc.float32",
    "Field": "Field(asc.int32)",
    "GlobalAddress": "x",
    "GlobalTensor": "gm",
    "JITFunction": "kernel",
    "LocalMemAllocator": "asc.LocalMemAllocator()",
    "LocalTensor": "t",
    "PlainValue": "n",
    "ShapeInfo": "asc.ShapeInfo()",
    "Struct": "Tiling()",
    "StructField": "StructField(Tiling)",
    "TBuf": "buf",
    "TPipe": "pipe",
    "TQue": "que",
    "TQueBind": "asc.TQueBind()",
    "DataCopyParams": "asc.DataCopyParams()",
    "BinaryRepeatParams": "asc.BinaryRepeatParams()",
}
VALUES = dict.fromkeys(("dst", "src", "src0", "src1", "tensor"), "t") | {"name": "'int8'"}
NUMBERS = count()


def execute_source(source):
    file = f"<learner {next(NUMBERS)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"__name__": "learner"}
    exec(compile(source, file, "exec"), scope)
    return scope


def launch_line(line, top="", cores=1):
    kernel = execute_source(KERNEL.format(line=line, top=top))["kernel"]
    lab.profile(lambda: kernel[cores](np.zeros(64, np.float32), 5))


def get_error_title(run, line, **options):
    """Return the title of the finding that stops `run(line)`, or "". It must point at `line`."""
    try:
        run(line, **options)
    except lab.KernelError as error:
        errors = [finding for finding in error.findings if finding.severity == "error"]
        assert line in [site.text for finding in errors for site in finding.sites], error
        return errors[-1].title
    return ""


def test_every_name_imports_or_reports_not_emulated():
    outcomes = [
        get_error_title(execute_source, f"from npu_lab.{path} import {name}")
        for path, names in PYASC["modules"].items()
        for name in names.split()
    ]
    assert all(title.endswith("is not emulated") for title in filter(None, outcomes))
    assert 200 < outcomes.count("") < len(outcomes) - 200


def test_import_paths_resolve_to_same_object():
    from npu_lab.asc.language.basic import data_copy
    from npu_lab.asc.language.core.tensor import LocalTensor
    from npu_lab.asc.runtime.jit import jit

    assert (data_copy, LocalTensor, jit) == (asc.data_copy, asc.LocalTensor, asc.jit)
    assert asc.fwk.TPipe is asc.language.TPipe is asc.TPipe


def test_every_enum_member_exists_or_reports_not_emulated():
    missing = []
    for path in ("asc", "asc.runtime.config", "asc.lib.runtime"):
        for name, cls in vars(sys.modules[f"npu_lab.{path}"]).items():
            if isinstance(cls, enum.EnumType) and name in PYASC["modules"][path].split():
                members = set(PYASC["classes"][name].split()) - set(cls.__members__)
                missing += [f"{path}.{name}.{member}" for member in members]
    assert {"asc.TPosition.A1", "asc.HardEvent.M_FIX"} < set(missing)
    for member in missing:
        title = get_error_title(execute_source, f"import npu_lab.asc as asc; {member}")
        assert title == f"{member} is not emulated"


@pytest.mark.parametrize("cls", OBJECTS)
def test_every_attribute_exists_or_reports_not_emulated(cls):
    titles = [
        get_error_title(launch_line, f"{OBJECTS[cls]}.{name}")
        for name in PYASC["classes"][cls].split()
    ]
    assert any(titles)
    assert all(title.endswith("is not emulated") for title in filter(None, titles))


def list_emulated_calls():
    """Yield the source text and the overloads of each pyasc call that is emulated."""
    for call, forms in PYASC["calls"].items():
        owner, _dot, method = call.rpartition(".")
        if method == "__init__" and inspect.isclass(vars(asc).get(owner)):
            yield f"asc.{owner}", forms
        elif not owner and call in vars(asc) and call != "jit":
            yield f"asc.{call}", forms
        elif owner in OBJECTS and method != "__init__" and not hasattr(struct, owner):
            yield f"{OBJECTS[owner]}.{method}", forms


@pytest.mark.parametrize("by_keyword", [True, False], ids=["by keyword", "by position"])
def test_no_overload_raises_python_exception(by_keyword):
    """The argument values are arbitrary, so nearly every call raises a finding."""
    call_count, failures = 0, []
    for call, forms in list_emulated_calls():
        for form in forms.split("|"):
            names = [name.rstrip("?") for name in form.split()]
            values = [f"{name}=" * by_keyword + VALUES.get(name, "8") for name in names]
            line, call_count = f"{call}({', '.join(values)})", call_count + 1
            try:
                get_error_title(launch_line, line)
            except (AttributeError, TypeError) as error:
                failures.append(f"{line}: {error}")
    assert call_count > 150
    assert failures == []


@pytest.mark.parametrize("cores", [1, 8])
@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("asc.mmad(t, t, t)", "asc.mmad"),
        ("asc.adv.Matmul()", "asc.adv.Matmul"),
        ("asc.TQue(asc.TPosition.A1, 1)", "asc.TPosition.A1"),
        ("pipe.init_buf_pool(buf, 64)", "TPipe.init_buf_pool"),
        ("asc.get_block_idx().to_ir()", "Scalar.to_ir"),
        ("buf.get(asc.float32, shape=(2, 4))", "TBuf.get(shape=...)"),
        ("buf.get(asc.float32, 8, (2, 4))", "this form of TBuf.get"),
        ("asc.data_copy(t, gm, intri_params=0)", "data_copy(intri_params=...)"),
        ("t(0)", "tensor(i)"),
    ],
)
def test_finding_names_unsupported_feature(line, what, cores):
    assert get_error_title(launch_line, line, cores=cores) == f"{what} is not emulated"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("adv.TCubeTiling", "cube unit"),
        ("HardEvent.M_FIX", "cube unit"),
        ("adv.digamma", "basic instructions"),
        ("cross_core_set_flag", "asc.sync_all"),
        ("lib.runtime.malloc", "NumPy arrays"),
    ],
)
def test_advice_matches_unsupported_feature(name, advice):
    with pytest.raises(lab.KernelError) as raised:
        launch_line(f"asc.{name}")
    assert advice in raised.value.findings[0].advice


def test_name_missing_from_star_import_reports_not_emulated():
    title = get_error_title(launch_line, "mmad(t, t, t)", top="from npu_lab.asc import *")
    assert title == "asc.mmad is not emulated"


@pytest.mark.parametrize(
    ("line", "kind", "hint"),
    [
        ("asc.sum", AttributeError, "asc.reduce_sum"),
        ("asc.DataCopy", AttributeError, "asc.data_copy"),
        ("pipe.InitBuffer(que, 1, 32)", AttributeError, ".init_buffer(...)"),
        ("que.EnQue(t)", AttributeError, ".enque(...)"),
        ("asc.TPosition.VEC_IN", AttributeError, "VECIN"),
        ("asc.lib.runtime.curent_stream", AttributeError, "asc.lib.runtime.current_stream"),
        ("buf.get(asc.float32, length=8)", TypeError, "length"),
        ("mmad(t)", NameError, "mmad"),
        ("copy(dst=t)", TypeError, "dst"),
    ],
)
def test_name_absent_from_pyasc_raises_python_exception(line, kind, hint):
    with pytest.raises(kind) as raised:
        launch_line(line, top="def copy(tensor): pass")
    assert hint in " ".join([str(raised.value), *getattr(raised.value, "__notes__", [])])


def test_cast_of_constant_branch_reports_plain_number():
    line = "(8 if n > 2 else n).cast(asc.float32)"
    assert get_error_title(launch_line, line) == "the plain number 8 has no `.cast`"
    launch_line(line.replace("8", "asc.number(8, asc.int32)"))
