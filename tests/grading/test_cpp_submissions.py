"""A notebook whose answer is in a C++ cell is compiled and graded."""

from class_export import create_notebook, grade_files

IMPORTS = "import numpy as np\nimport npu_lab as lab"
BELL = """%%ascendc
using namespace AscendC;
__global__ __aicore__ void bell(__gm__ float* x, __gm__ float* y, uint32_t count)
{
    LocalTensor<float> tile(TPosition::VECCALC, 0, count);
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer(x);
    yGm.SetGlobalBuffer(y);
    DataCopy(tile, xGm, count);
    PipeBarrier<PIPE_ALL>();
    Mul(tile, tile, tile, count);
    Muls(tile, tile, -1.0f, count);
    Exp(tile, tile, count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, tile, count);
}"""
CHECK_BELL = """def host(x):
    y = np.empty_like(x)
    bell[1](x, y, x.size)
    return y
lab.check("bell-curve", host)"""


def test_notebooks_with_cpp_cells_are_graded(tmp_path):
    cells = {"right": BELL, "typo": BELL.replace("Exp(", "Expo(")}
    files = {
        f"{name}/00.ipynb": create_notebook(IMPORTS, cells[name], CHECK_BELL) for name in cells
    }
    rows = grade_files(tmp_path, files).rows
    assert {name: row["bell-curve"] for name, row in rows.items()} == {"right": "1", "typo": "0"}
