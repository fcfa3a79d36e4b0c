// The class that lesson 14 builds in three cells. A kernel supplies its own Compute.
#include "kernel_operator.h"
using namespace AscendC;

constexpr int32_t BUFFER_NUM = 2;  // a compile-time value

class KernelUnary {
public:  // what the kernel may call
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR y, uint32_t total, uint32_t share,
                                uint32_t tile);
    __aicore__ inline void Process();

private:  // what only the methods may use
    __aicore__ inline void CopyIn(uint32_t start, uint32_t count);
    __aicore__ inline void Compute(uint32_t count);
    __aicore__ inline void CopyOut(uint32_t start, uint32_t count);

    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    GlobalTensor<float> xGm, yGm;
    uint32_t length, tileLength;
};

__aicore__ inline void KernelUnary::Init(GM_ADDR x, GM_ADDR y, uint32_t total, uint32_t share,
                                         uint32_t tile)
{
    uint32_t first = GetBlockIdx() * share;
    uint32_t left = first < total ? total - first : 0;  // compare before you subtract
    length = left < share ? left : share;
    tileLength = tile;
    xGm.SetGlobalBuffer((__gm__ float*)x + first, length);
    yGm.SetGlobalBuffer((__gm__ float*)y + first, length);
    pipe.InitBuffer(inQueue, BUFFER_NUM, tile * sizeof(float));
    pipe.InitBuffer(outQueue, BUFFER_NUM, tile * sizeof(float));
}

__aicore__ inline void KernelUnary::Process()
{
    for (uint32_t start = 0; start < length; start += tileLength) {
        uint32_t count = length - start < tileLength ? length - start : tileLength;
        CopyIn(start, count);
        Compute(count);
        CopyOut(start, count);
    }
}

__aicore__ inline void KernelUnary::CopyIn(uint32_t start, uint32_t count)
{
    LocalTensor<float> xLocal = inQueue.AllocTensor<float>();
    uint32_t bytes = count * sizeof(float);
    DataCopyExtParams params{1, bytes, 0, 0, 0};  // one burst of this many bytes, and no gaps
    DataCopyPadExtParams<float> padding{false, 0, 0, 0};
    DataCopyPad(xLocal, xGm[start], params, padding);
    inQueue.EnQue(xLocal);
}

__aicore__ inline void KernelUnary::CopyOut(uint32_t start, uint32_t count)
{
    LocalTensor<float> yLocal = outQueue.DeQue<float>();
    uint32_t bytes = count * sizeof(float);
    DataCopyExtParams params{1, bytes, 0, 0, 0};
    DataCopyPad(yGm[start], yLocal, params);
    outQueue.FreeTensor(yLocal);
}
