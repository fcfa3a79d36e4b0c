// The two 16-bit floats, and the number by which Python knows each type of element.
#pragma once

#include <stdint.h>

#include <type_traits>

// A call to a function that bears this draws a `not-portable` warning (toolchain/restrictions.py).
#define NPU_LAB_REFUSED(rule) __attribute__((annotate("npu_lab.refused." rule)))

using half = __fp16;

// The upper half of a float. The scalar unit can store one, but cannot cast it: a kernel converts
// with ToFloat and ToBfloat16.
struct bfloat16_t {
    bfloat16_t() = default;

    template <class T,
              std::enable_if_t<std::is_arithmetic_v<T> || std::is_same_v<T, half>, int> = 0>
    NPU_LAB_REFUSED("bfloat16-cast")
    constexpr bfloat16_t(T value) : bits(Rounded(static_cast<float>(value)))
    {
    }

    NPU_LAB_REFUSED("bfloat16-cast") constexpr operator float() const
    {
        return __builtin_bit_cast(float, static_cast<uint32_t>(bits) << 16);
    }

    // To the nearest, and a tie to the even one.
    static constexpr uint16_t Rounded(float value)
    {
        const uint32_t wide = __builtin_bit_cast(uint32_t, value);
        return value != value ? (wide >> 16) | 0x40 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
    }

    uint16_t bits;
};

namespace npu_lab {

// The place of T in wire.py's DTYPES.
template <class T>
constexpr int64_t DtypeOf()
{
    using Plain = std::remove_cv_t<T>;
    if constexpr (std::is_integral_v<Plain>) {
        return (std::is_signed_v<Plain> ? 0 : 4) + __builtin_ctz(sizeof(Plain));
    } else if constexpr (std::is_same_v<Plain, half>) {
        return 8;
    } else if constexpr (std::is_same_v<Plain, bfloat16_t>) {
        return 9;
    } else {
        static_assert(std::is_floating_point_v<Plain>, "a tensor's elements must be numbers");
        return sizeof(Plain) == sizeof(float) ? 10 : 11;
    }
}

template <class T>
constexpr int64_t DTYPE = DtypeOf<T>();

}  // namespace npu_lab
