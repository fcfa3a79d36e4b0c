#include "kernel_operator.h"
using namespace AscendC;

extern "C" __global__ __aicore__ void exp_tiles(GM_ADDR x, GM_ADDR y, uint32_t share, uint32_t tile)
{
    GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x + GetBlockIdx() * share, share);
    yGm.SetGlobalBuffer((__gm__ float*)y + GetBlockIdx() * share, share);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    pipe.InitBuffer(inQueue, 1, tile * sizeof(float));
    pipe.InitBuffer(outQueue, 1, tile * sizeof(float));
    for (uint32_t i = 0; i < share / tile; i++) {
        LocalTensor<float> xLocal = inQueue.AllocTensor<float>();
        DataCopy(xLocal, xGm[i * tile], tile);
        inQueue.EnQue(xLocal);
        xLocal = inQueue.DeQue<float>();
        LocalTensor<float> yLocal = outQueue.AllocTensor<float>();
        Exp(yLocal, xLocal, tile);
        inQueue.FreeTensor(xLocal);
        outQueue.EnQue(yLocal);
        yLocal = outQueue.DeQue<float>();
        DataCopy(yGm[i * tile], yLocal, tile);
        outQueue.FreeTensor(yLocal);
    }
}
