"""The declared dtypes and ranges that a project's cases leave out.

A generated kernel computes in float32, so it lacks some dtypes and rounds large integers. Its cases
pass all the same, and the report must not suggest that they cover the definition.
"""

import numpy as np

from npu_lab.project.diagnostics import Diagnostic
from npu_lab.project.folder import Project


def list_untested_dtypes(project: Project) -> list[str]:
    """Return the dtypes of the definition and of REQUIRED_DTYPES that no case has."""
    combinations = project.operator.combinations.items()
    tested = {dtype for inputs, outputs in combinations for dtype in inputs + outputs}
    declared = [dtype for row in project.definition.rows for dtype in row]
    required = dict.fromkeys([*declared, *project.cases.required_dtypes])
    return [dtype for dtype in required if dtype not in tested]


def find_narrowed_dtypes(project: Project) -> dict[str, tuple[float, float]]:
    """Return the tested range of each integer input dtype that VALUE_RANGES narrows."""
    ranges = {}
    for combination in project.operator.combinations:
        for tensor, dtype in zip(project.definition.inputs, combination):
            bounds = project.cases.get_range(tensor.name, dtype)
            if bounds and "int" in dtype:
                if bounds[0] > np.iinfo(dtype).min or bounds[1] < np.iinfo(dtype).max:
                    ranges[dtype] = bounds
    return ranges


def format_range(dtype: str, bounds: tuple[float, float]) -> str:
    return f"{dtype} outside [{bounds[0]:.0f}, {bounds[1]:.0f}]"


def list_coverage_gaps(project: Project) -> list[str]:
    """Return each dtype and range that the project must support, and that no case covers."""
    narrowed = find_narrowed_dtypes(project).items()
    required = project.cases.required_dtypes
    ranges = [format_range(dtype, bounds) for dtype, bounds in narrowed if dtype in required]
    return list_untested_dtypes(project) + ranges


def list_coverage_diagnostics(project: Project) -> list[Diagnostic]:
    if not (gaps := list_coverage_gaps(project)):
        return []
    dtype_list = "the OpDef" if project.operator.language == "cpp" else "OUTPUT_DTYPES of host.py"
    message = (
        f"Declared, but not tested: {', '.join(gaps)}. Extend the kernel, and then add the dtype "
        f"to {dtype_list}, or widen VALUE_RANGES. To drop a requirement instead, remove the dtype "
        "from REQUIRED_DTYPES in cases.py, or if it is not there, from op.json."
    )
    return [Diagnostic("untested-dtype", "warning", message, str(project.directory / "cases.py"))]
