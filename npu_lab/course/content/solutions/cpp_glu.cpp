#include "kernel_operator.h"
using namespace AscendC;

constexpr int32_t BUFFER_NUM = 2;

class KernelGlu {
public:
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR gate, GM_ADDR y, uint32_t total,
                                uint32_t share, uint32_t tile)
    {
        uint32_t first = GetBlockIdx() * share;
        uint32_t left = first < total ? total - first : 0;
        length = left < share ? left : share;
        tileLength = tile;
        xGm.SetGlobalBuffer((__gm__ half*)x + first, length);
        gateGm.SetGlobalBuffer((__gm__ half*)gate + first, length);
        yGm.SetGlobalBuffer((__gm__ half*)y + first, length);
        pipe.InitBuffer(xQueue, BUFFER_NUM, tile * sizeof(half));
        pipe.InitBuffer(gateQueue, BUFFER_NUM, tile * sizeof(half));
        pipe.InitBuffer(outQueue, BUFFER_NUM, tile * sizeof(half));
    }

    __aicore__ inline void Process()
    {
        for (uint32_t start = 0; start < length; start += tileLength) {
            uint32_t count = length - start < tileLength ? length - start : tileLength;
            CopyIn(start, count);
            Compute(count);
            CopyOut(start, count);
        }
    }

private:
    __aicore__ inline void CopyIn(uint32_t start, uint32_t count)
    {
        LocalTensor<half> xLocal = xQueue.AllocTensor<half>();
        LocalTensor<half> gateLocal = gateQueue.AllocTensor<half>();
        uint32_t bytes = count * sizeof(half);
        DataCopyExtParams params{1, bytes, 0, 0, 0};
        DataCopyPadExtParams<half> padding{false, 0, 0, 0};
        DataCopyPad(xLocal, xGm[start], params, padding);
        DataCopyPad(gateLocal, gateGm[start], params, padding);
        xQueue.EnQue(xLocal);
        gateQueue.EnQue(gateLocal);
    }

    __aicore__ inline void Compute(uint32_t count)
    {
        LocalTensor<half> xLocal = xQueue.DeQue<half>();
        LocalTensor<half> gateLocal = gateQueue.DeQue<half>();
        LocalTensor<half> yLocal = outQueue.AllocTensor<half>();
        Muls(yLocal, gateLocal, half(-1.0), count);
        Exp(yLocal, yLocal, count);
        Adds(yLocal, yLocal, half(1.0), count);
        Div(yLocal, xLocal, yLocal, count);
        outQueue.EnQue(yLocal);
        xQueue.FreeTensor(xLocal);
        gateQueue.FreeTensor(gateLocal);
    }

    __aicore__ inline void CopyOut(uint32_t start, uint32_t count)
    {
        LocalTensor<half> yLocal = outQueue.DeQue<half>();
        uint32_t bytes = count * sizeof(half);
        DataCopyExtParams params{1, bytes, 0, 0, 0};
        DataCopyPad(yGm[start], yLocal, params);
        outQueue.FreeTensor(yLocal);
    }

    TPipe pipe;
    TQue<TPosition::VECIN, 1> xQueue, gateQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    GlobalTensor<half> xGm, gateGm, yGm;
    uint32_t length, tileLength;
};

extern "C" __global__ __aicore__ void glu_custom(GM_ADDR x, GM_ADDR gate, GM_ADDR y,
                                                 uint32_t total, uint32_t share, uint32_t tile)
{
    KernelGlu op;
    op.Init(x, gate, y, total, share, tile);
    op.Process();
}
