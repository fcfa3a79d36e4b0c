// The rounding helpers of the vendor's operator libraries.
#pragma once

#include "tiling/platform/platform_ascendc.h"

namespace Ops::Base {

template <class T>
T CeilDiv(T x, T y)
{
    return y == 0 ? x : (x + y - 1) / y;
}

template <class T>
T FloorDiv(T x, T y)
{
    return y == 0 ? x : x / y;
}

template <class T>
T CeilAlign(T x, T unit)
{
    return CeilDiv(x, unit) * unit;
}

template <class T>
T FloorAlign(T x, T unit)
{
    return FloorDiv(x, unit) * unit;
}

template <class Context>
uint32_t GetUbBlockSize(Context*)
{
    return 32;
}

template <class Context>
uint32_t GetAivCoreNum(Context*)
{
    return NpuLabChipFact("cores");
}

}  // namespace Ops::Base
