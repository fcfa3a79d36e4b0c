// Instructions on the bits of integers, and the one that counts upwards.
#pragma once

#include "ascendc/elementwise.h"

namespace AscendC {

// These three take only 16-bit data. Reinterpret wider data, and double the count.
NPU_LAB_BINARY(And)
NPU_LAB_BINARY(Or)
NPU_LAB_UNARY(Not)

// A signed element keeps its sign bit.
NPU_LAB_WITH_SCALAR(ShiftLeft)

// Arithmetic for signed elements, and logical for unsigned ones.
NPU_LAB_WITH_SCALAR(ShiftRight)

// With `roundEn`, the last bit that is shifted out is added.
template <class T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, T bits, npu_lab::Mask mask,
                uint8_t repeatTime, const UnaryRepeatParams& strides, bool roundEn)
{
    if (roundEn) {
        npu_lab::Send("ShiftRight.rounding", {dst, src, bits, NPU_LAB_UNARY_REPEATS(strides)});
    } else {
        npu_lab::Send("ShiftRight", {dst, src, bits, NPU_LAB_UNARY_REPEATS(strides)});
    }
}

// dst = firstValue, firstValue + 1, ...
template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, uint32_t count)
{
    npu_lab::Send("CreateVecIndex", {dst, firstValue, count});
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, T firstValue, npu_lab::Mask mask, uint8_t repeatTime,
                    uint16_t dstBlkStride, uint8_t dstRepStride)
{
    npu_lab::Send("CreateVecIndex",
                  {dst, firstValue, mask, true, repeatTime, dstBlkStride, dstRepStride});
}

}  // namespace AscendC
