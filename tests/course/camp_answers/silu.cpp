#include "kernel_operator.h"
using namespace AscendC;

constexpr uint32_t TILE = 4096;

template <typename T>
__global__ __aicore__ void silu(GM_ADDR x, GM_ADDR y, uint32_t total)
{
    GlobalTensor<T> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ T*)x);
    yGm.SetGlobalBuffer((__gm__ T*)y);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    pipe.InitBuffer(inQueue, 2, TILE * sizeof(T));
    pipe.InitBuffer(outQueue, 2, TILE * sizeof(T));
    for (uint32_t start = GetBlockIdx() * TILE; start < total; start += GetBlockNum() * TILE) {
        uint32_t count = total - start < TILE ? total - start : TILE;
        DataCopyExtParams params{1, uint32_t(count * sizeof(T)), 0, 0, 0};
        LocalTensor<T> xLocal = inQueue.AllocTensor<T>();
        DataCopyPad(xLocal, xGm[start], params, DataCopyPadExtParams<T>{false, 0, 0, 0});
        inQueue.EnQue(xLocal);
        xLocal = inQueue.DeQue<T>();
        LocalTensor<T> yLocal = outQueue.AllocTensor<T>();
        Muls(yLocal, xLocal, T(-1.0), count);
        Exp(yLocal, yLocal, count);
        Adds(yLocal, yLocal, T(1.0), count);
        Div(yLocal, xLocal, yLocal, count);
        inQueue.FreeTensor(xLocal);
        outQueue.EnQue(yLocal);
        yLocal = outQueue.DeQue<T>();
        DataCopyPad(yGm[start], yLocal, params);
        outQueue.FreeTensor(yLocal);
    }
}
