#include "fill_plan.h"
#include "kernel_operator.h"

template <typename T, int STEP>
__global__ __aicore__ void fill(GM_ADDR size, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(FillPlan);
    GET_TILING_DATA(plan, tiling);
    for (int32_t i = 0; i < plan.count; i++) {
        reinterpret_cast<__gm__ T*>(y)[i] = i * STEP;
    }
}
