// The cell that ascendc.py times: two operators, in the class that the vendor's samples use.
#include "kernel_operator.h"
using namespace AscendC;

constexpr int32_t BUFFERS = 2;

template <class Math>
class Elementwise {
public:
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR y, uint32_t share, uint32_t tile)
    {
        this->share = share;
        this->tile = tile;
        xGm.SetGlobalBuffer((__gm__ float*)x + GetBlockIdx() * share, share);
        yGm.SetGlobalBuffer((__gm__ float*)y + GetBlockIdx() * share, share);
        pipe.InitBuffer(inQueue, BUFFERS, tile * sizeof(float));
        pipe.InitBuffer(outQueue, BUFFERS, tile * sizeof(float));
    }

    __aicore__ inline void Process()
    {
        for (uint32_t start = 0; start < share; start += tile) {
            CopyIn(start);
            Compute();
            CopyOut(start);
        }
    }

private:
    __aicore__ inline void CopyIn(uint32_t start)
    {
        LocalTensor<float> xLocal = inQueue.AllocTensor<float>();
        DataCopy(xLocal, xGm[start], tile);
        inQueue.EnQue(xLocal);
    }

    __aicore__ inline void Compute()
    {
        LocalTensor<float> xLocal = inQueue.DeQue<float>();
        LocalTensor<float> yLocal = outQueue.AllocTensor<float>();
        Math::Apply(yLocal, xLocal, tile);
        outQueue.EnQue(yLocal);
        inQueue.FreeTensor(xLocal);
    }

    __aicore__ inline void CopyOut(uint32_t start)
    {
        LocalTensor<float> yLocal = outQueue.DeQue<float>();
        DataCopy(yGm[start], yLocal, tile);
        outQueue.FreeTensor(yLocal);
    }

    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    GlobalTensor<float> xGm;
    GlobalTensor<float> yGm;
    uint32_t share;
    uint32_t tile;
};

struct ExpMath {
    __aicore__ static inline void Apply(LocalTensor<float>& y, LocalTensor<float>& x, uint32_t n)
    {
        Exp(y, x, n);
    }
};

struct SinhMath {
    __aicore__ static inline void Apply(LocalTensor<float>& y, LocalTensor<float>& x, uint32_t n)
    {
        Exp(y, x, n);
        PipeBarrier<PIPE_V>();
        Muls(x, x, -1.0f, n);
        PipeBarrier<PIPE_V>();
        Exp(x, x, n);
        PipeBarrier<PIPE_V>();
        Sub(y, y, x, n);
        PipeBarrier<PIPE_V>();
        Muls(y, y, 0.5f, n);
    }
};

extern "C" __global__ __aicore__ void exp_tiles(GM_ADDR x, GM_ADDR y, uint32_t share,
                                                uint32_t tile)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    Elementwise<ExpMath> op;
    op.Init(x, y, share, tile);
    op.Process();
}

extern "C" __global__ __aicore__ void sinh_tiles(GM_ADDR x, GM_ADDR y, uint32_t share,
                                                 uint32_t tile)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    Elementwise<SinhMath> op;
    op.Init(x, y, share, tile);
    op.Process();
}
