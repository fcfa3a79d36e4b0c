#include "unary.h"

__aicore__ inline void KernelUnary::Compute(uint32_t count)
{
    LocalTensor<float> xLocal = inQueue.DeQue<float>();
    LocalTensor<float> yLocal = outQueue.AllocTensor<float>();
    Abs(yLocal, xLocal, count);
    Adds(yLocal, yLocal, 1.0f, count);
    Div(yLocal, xLocal, yLocal, count);
    outQueue.EnQue(yLocal);
    inQueue.FreeTensor(xLocal);
}

extern "C" __global__ __aicore__ void softsign_custom(GM_ADDR x, GM_ADDR y, uint32_t total,
                                                      uint32_t share, uint32_t tile)
{
    KernelUnary op;
    op.Init(x, y, total, share, tile);
    op.Process();
}
