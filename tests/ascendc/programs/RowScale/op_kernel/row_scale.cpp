#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void row_scale(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(plan, tiling);  // blame: unsaved unsized swapped
    const int32_t count = plan.window[1] - plan.window[0];
    GlobalTensor<DTYPE_X> xGm, biasGm, yGm, spare;
    xGm.SetGlobalBuffer((__gm__ DTYPE_X*)x + GetBlockIdx() * plan.width + plan.window[0]);
    yGm.SetGlobalBuffer((__gm__ DTYPE_Y*)y + GetBlockIdx() * count);
    spare.SetGlobalBuffer((__gm__ DTYPE_X*)(GetUserWorkspace(workspace) + GetBlockIdx() * 1024));
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 2048);
    LocalTensor<DTYPE_X> row = buffer.Get<DTYPE_X>(), other = row[256];

    // The row takes a detour through the workspace, so that its size matters.
    DataCopy(other, xGm, count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(spare, other, count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(row, spare, count);
    PipeBarrier<PIPE_ALL>();
    if (TILING_KEY_IS(1)) {
        Muls(row, row, (DTYPE_X)plan.scale, count);
    } else if (TILING_KEY_IS(2)) {
        biasGm.SetGlobalBuffer((__gm__ DTYPE_BIAS*)bias);
        DataCopy(other, biasGm, count);
        PipeBarrier<PIPE_ALL>();
        Muls(row, row, (DTYPE_X)plan.scale, count);
        Add(row, row, other, count);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, row, count);
}
