// What the scalar unit knows about the launch, and what it can do to single numbers.
#pragma once

#include "ascendc/basics.h"
#include "npu_lab/wire.h"

// The compiler provides these four with no #include. They are written so that any other function
// of the same name, be it the standard library's or the kernel's own, is preferred.
template <class = void>
float sqrt(float x)
{
    return __builtin_sqrtf(x);
}

template <class T, class... None, class = std::enable_if_t<std::is_arithmetic_v<T>>>
constexpr T abs(T x, None...)
{
    return x < 0 ? -x : x;
}

template <class A, class B, class... None>
constexpr std::common_type_t<A, B> min(A a, B b, None...)
{
    using Common = std::common_type_t<A, B>;
    return static_cast<Common>(b) < static_cast<Common>(a) ? b : a;
}

template <class A, class B, class... None>
constexpr std::common_type_t<A, B> max(A a, B b, None...)
{
    using Common = std::common_type_t<A, B>;
    return static_cast<Common>(a) < static_cast<Common>(b) ? b : a;
}

// The compiler's own spellings, which older kernels use.
inline const int64_t& block_idx = npu_lab::block.index;
inline const int64_t& block_num = npu_lab::block.count;
inline int64_t get_block_idx() { return npu_lab::block.index; }
inline int64_t get_block_num() { return npu_lab::block.count; }

namespace AscendC {

// Which of the launch's blocks this is, and how many there are.
inline int64_t GetBlockIdx() { return npu_lab::block.index; }
inline int64_t GetBlockNum() { return npu_lab::block.count; }

// This block's share of an array, in the first releases' spelling.
template <class T>
GM_ADDR ParamOffset(GM_ADDR array, int64_t countPerBlock)
{
    return array + GetBlockIdx() * countPerBlock * sizeof(T);
}

// In a launch of vector cores alone, each block is one core.
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRatio() { return 1; }
inline int64_t GetTaskRation() { return 1; }

constexpr int32_t AIC = 1;
constexpr int32_t AIV = 2;

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

// As above, a kernel's own function of one of these names is preferred.
template <class = void>
constexpr uint32_t DivCeil(uint32_t a, uint32_t b)
{
    return (a + b - 1) / b;
}

template <class = void>
constexpr uint32_t Ceil(uint32_t a, uint32_t b)
{
    return DivCeil(a, b);
}

template <class = void>
constexpr int32_t CeilDivision(int32_t a, int32_t b)
{
    return b == 0 ? 0 : (a + b - 1) / b;
}

template <class = void>
constexpr uint32_t AlignUp(uint32_t a, uint32_t b)
{
    return DivCeil(a, b) * b;
}

namespace Std {
using ::abs, ::max, ::min, ::sqrt;
}

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }
inline float Cast(bfloat16_t value) { return value; }
inline bfloat16_t Cast(float value) { return value; }

// From float to half or to int32_t, rounding as the vector unit's Cast does.
template <class From, class To, RoundMode mode>
To ScalarCast(From value)
{
    return npu_lab::FromBits<To>(
        npu_lab::Ask("ScalarCast", {value, npu_lab::DTYPE<From>, npu_lab::DTYPE<To>, mode}));
}

template <class From, class To, RoundMode mode>
To Cast(From value)
{
    return ScalarCast<From, To, mode>(value);
}

// How many of the 64 bits equal `bit`.
template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value)
{
    return __builtin_popcountl(bit ? value : ~value);
}

// The place of the lowest bit that equals `bit`, or -1.
template <int bit>
int64_t ScalarGetSFFValue(uint64_t value)
{
    return __builtin_ffsl(bit ? value : ~value) - 1;
}

inline int64_t ScalarCountLeadingZero(uint64_t value) { return value ? __builtin_clzl(value) : 64; }

// The newer names of those three.
template <int bit>
constexpr auto GetBitCount = ScalarGetCountOfValue<bit>;

template <int bit>
constexpr auto GetSFFValue = ScalarGetSFFValue<bit>;

constexpr auto CountLeadingZero = ScalarCountLeadingZero;

}  // namespace AscendC

constexpr int32_t g_coreType = AscendC::AIV;
