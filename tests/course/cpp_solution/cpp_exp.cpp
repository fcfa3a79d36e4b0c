#include "rows.h"

__aicore__ inline void Compute(LocalTensor<float> tile, uint32_t count)
{
    Exp(tile, tile, count);
}

extern "C" __global__ __aicore__ void exp_kernel(GM_ADDR x, GM_ADDR y, uint32_t count)
{
    Run(x, y, count, 0.0f);
}
