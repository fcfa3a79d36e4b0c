#include "kernel_operator.h"
using namespace AscendC;

template <typename T>
__aicore__ inline GlobalTensor<T> InGm(GM_ADDR address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)address);
    return tensor;
}

template <typename To, typename From>
__aicore__ inline void Convert(LocalTensor<To> target, LocalTensor<From> source, uint32_t count)
{
    if constexpr (sizeof(To) > sizeof(From)) {
        Cast(target, source, RoundMode::CAST_NONE, count);  // widening is exact
    } else if constexpr (sizeof(To) < sizeof(From)) {
        Cast(target, source, RoundMode::CAST_RINT, count);
    } else {
        Muls(target, source, To(1), count);  // a copy within UB
    }
}
