"""Reads portability_cases.txt, and turns its kernels into modules."""

import importlib.util
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np

MODULE = """{future}import math
import numpy as np
import npu_lab.asc as asc
{top}
@asc.jit
def kernel(x, y, n, m, f, C{annotation}):
    src, out = asc.GlobalTensor(), asc.GlobalTensor()
    src.set_global_buffer(x)
    out.set_global_buffer(y)
    r = f + 0.0
{body}
    out.set_value(0, r)
"""
UB = """pipe = asc.TPipe()
t_buf, u_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
pipe.init_buffer(t_buf, 256)
pipe.init_buffer(u_buf, 256)
t, u = t_buf.get(asc.float32), u_buf.get(asc.float32)
asc.duplicate(t, 1.0, 64)
asc.duplicate(u, 2.0, 64)
asc.set_flag(asc.HardEvent.V_MTE2, 0)
asc.wait_flag(asc.HardEvent.V_MTE2, 0)
"""
FUTURE = "from __future__ import annotations\n"


class Case(NamedTuple):
    verdict: str
    name: str
    bad: str | None
    good: str

    @property
    def error_line(self):
        return next(n for n, line in enumerate(self.bad.splitlines(), 1) if line.endswith("# !"))


def create_module_source(text):
    top, _, body = text.rpartition("kernel:\n")
    future = FUTURE if FUTURE in top else ""
    return MODULE.format(
        future=future,
        top=top.replace(FUTURE, ""),
        annotation="" if future else ": asc.ConstExpr[int]",
        body=textwrap.indent(re.sub(r"(?m)^UB$", UB.rstrip(), body).rstrip(), "    "),
    )


def read_cases():
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    for section in re.split(r"^=== ", text, flags=re.MULTILINE)[1:]:
        title, _, kernels = section.partition("\n")
        bad, _, good = kernels.rpartition("---\n")
        yield Case(
            *title.split(": "),
            create_module_source(bad) if bad else None,
            create_module_source(good),
        )


def load_module(text, path):
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def launch_case(kernel):
    y = np.zeros(1, np.float32)
    kernel[1](np.arange(1, 9, dtype=np.float32), y, 5, 3, 2.5, 4)
    return float(y[0])


CASES = list(read_cases())
BAD = [case for case in CASES if case.bad]
