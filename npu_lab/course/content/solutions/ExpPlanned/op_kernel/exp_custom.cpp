#include "kernel_operator.h"
using namespace AscendC;

template <bool WHOLE_BLOCKS, typename T>
__aicore__ inline void ToUb(LocalTensor<T> target, GlobalTensor<T> source, uint32_t count)
{
    if constexpr (WHOLE_BLOCKS) {
        DataCopy(target, source, count);
    } else {
        DataCopyExtParams params{1, uint32_t(count * sizeof(T)), 0, 0, 0};
        DataCopyPad(target, source, params, DataCopyPadExtParams<T>{false, 0, 0, 0});
    }
}

template <bool WHOLE_BLOCKS, typename T>
__aicore__ inline void ToGm(GlobalTensor<T> target, LocalTensor<T> source, uint32_t count)
{
    if constexpr (WHOLE_BLOCKS) {
        DataCopy(target, source, count);
    } else {
        DataCopyPad(target, source, DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0});
    }
}

template <typename T, bool WHOLE_BLOCKS>
class KernelExp {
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
        ToUb<WHOLE_BLOCKS>(xLocal, xGm[start], count);
        inQueue.EnQue(xLocal);
    }

    __aicore__ inline void Compute(uint32_t count)
    {
        LocalTensor<T> xLocal = inQueue.DeQue<T>(), yLocal = outQueue.AllocTensor<T>();
        Exp(yLocal, xLocal, count);
        outQueue.EnQue(yLocal);
        inQueue.FreeTensor(xLocal);
    }

    __aicore__ inline void CopyOut(uint32_t start, uint32_t count)
    {
        LocalTensor<T> yLocal = outQueue.DeQue<T>();
        ToGm<WHOLE_BLOCKS>(yGm[start], yLocal, count);
        outQueue.FreeTensor(yLocal);
    }

    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    GlobalTensor<T> xGm, yGm;
    uint32_t length, tileLength;
};

extern "C" __global__ __aicore__ void exp_custom(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                                 GM_ADDR tiling)
{
    GET_TILING_DATA(plan, tiling);
    if (TILING_KEY_IS(1)) {
        KernelExp<DTYPE_X, true> op;
        op.Init(x, y, plan.total, plan.share, plan.tile);
        op.Process();
    } else if (TILING_KEY_IS(2)) {
        KernelExp<DTYPE_X, false> op;
        op.Init(x, y, plan.total, plan.share, plan.tile);
        op.Process();
    }
}
