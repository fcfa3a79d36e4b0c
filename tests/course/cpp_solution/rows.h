#include "kernel_operator.h"
using namespace AscendC;

struct Tiling {
    uint32_t count;
    struct {
        struct {
            float shift[1];
        } inner;
    } outer;
};

__aicore__ inline void Compute(LocalTensor<float> tile, uint32_t count);

__aicore__ inline void Run(GM_ADDR x, GM_ADDR y, uint32_t count, float shift)
{
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x, count);
    yGm.SetGlobalBuffer((__gm__ float*)y, count);
    TPipe pipe;
    TBuf<> buffer;
    pipe.InitBuffer(buffer, count * sizeof(float));
    LocalTensor<float> tile = buffer.Get<float>();
    DataCopy(tile, xGm, count);
    PipeBarrier<PIPE_ALL>();
    Adds(tile, tile, shift, count);
    Compute(tile, count);
    PipeBarrier<PIPE_ALL>();
    DataCopy(yGm, tile, count);
}
