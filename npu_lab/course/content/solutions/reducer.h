#include "convert.h"

struct Reducer {
    LocalTensor<float> stat, work;

    __aicore__ inline float Max(LocalTensor<float> values, uint32_t count)
    {
        ReduceMax(stat, values, work, count);
        return stat.GetValue(0);
    }

    __aicore__ inline float Sum(LocalTensor<float> values, uint32_t count)
    {
        ReduceSum(stat, values, work, count);
        return stat.GetValue(0);
    }

    __aicore__ inline float ExpOf(float value)  // S has no exp or log, so V takes it
    {
        Duplicate(stat, value, 1);
        Exp(stat, stat, 1);
        return stat.GetValue(0);
    }
};
