#include "kernel_operator.h"
using namespace AscendC;

template <typename T>
class KernelSinh {
public:
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR y, uint32_t total, uint32_t share, uint32_t tile)
    {
        uint32_t first = GetBlockIdx() * share;
        length = total - first < share ? total - first : share;
        tileLength = tile;
        xGm.SetGlobalBuffer((__gm__ T*)x + first, length);
        yGm.SetGlobalBuffer((__gm__ T*)y + first, length);
        pipe.InitBuffer(inQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(outQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(risingBuf, tile * sizeof(float));
        pipe.InitBuffer(fallingBuf, tile * sizeof(float));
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
        LocalTensor<T> xLocal = inQueue.AllocTensor<T>();
        DataCopyExtParams params{1, uint32_t(count * sizeof(T)), 0, 0, 0};
        DataCopyPad(xLocal, xGm[start], params, DataCopyPadExtParams<T>{false, 0, 0, 0});
        inQueue.EnQue(xLocal);
    }

    __aicore__ inline void Compute(uint32_t count)
    {
        LocalTensor<T> xLocal = inQueue.DeQue<T>(), yLocal = outQueue.AllocTensor<T>();
        if constexpr (sizeof(T) == sizeof(float)) {
            SinhOfFloats(yLocal, xLocal, count);
        } else {
            LocalTensor<float> wide = risingBuf.Get<float>();
            Cast(wide, xLocal, RoundMode::CAST_NONE, count);
            SinhOfFloats(wide, wide, count);
            Cast(yLocal, wide, RoundMode::CAST_RINT, count);
        }
        outQueue.EnQue(yLocal);
        inQueue.FreeTensor(xLocal);
    }

    __aicore__ inline void SinhOfFloats(LocalTensor<float> y, LocalTensor<float> x, uint32_t count)
    {
        LocalTensor<float> falling = fallingBuf.Get<float>();
        Muls(falling, x, -1.0f, count);
        Exp(falling, falling, count);
        Exp(y, x, count);
        Sub(y, y, falling, count);
        Muls(y, y, 0.5f, count);
    }

    __aicore__ inline void CopyOut(uint32_t start, uint32_t count)
    {
        LocalTensor<T> yLocal = outQueue.DeQue<T>();
        DataCopyExtParams params{1, uint32_t(count * sizeof(T)), 0, 0, 0};
        DataCopyPad(yGm[start], yLocal, params);
        outQueue.FreeTensor(yLocal);
    }

    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    TBuf<TPosition::VECCALC> risingBuf, fallingBuf;
    GlobalTensor<T> xGm, yGm;
    uint32_t length, tileLength;
};

extern "C" __global__ __aicore__ void sinh_custom(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                                  GM_ADDR tiling)
{
    GET_TILING_DATA(plan, tiling);
    KernelSinh<DTYPE_X> op;
    op.Init(x, y, plan.total, plan.share, plan.tile);
    op.Process();
}
