// Instructions that end in a ReLU or a cast.
#pragma once

#include "ascendc/elementwise.h"

namespace AscendC {

NPU_LAB_BINARY(AddRelu)
NPU_LAB_BINARY(SubRelu)
NPU_LAB_BINARY(FusedMulAddRelu)  // dst = max(src0 * dst + src1, 0)
NPU_LAB_BINARY(MulAddRelu)       // the same, under its newer name

// dst has a narrower type than the sources.
#define NPU_LAB_NARROWING(Name) \
    template <class T, class U, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, \
              int32_t count) \
    { \
        npu_lab::Send(#Name, {dst, src0, src1, count}); \
    } \
    template <class T, class U, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, \
              npu_lab::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& strides) \
    { \
        npu_lab::Send(#Name, {dst, src0, src1, NPU_LAB_BINARY_REPEATS(strides)}); \
    }

NPU_LAB_NARROWING(AddReluCast)
NPU_LAB_NARROWING(SubReluCast)
NPU_LAB_NARROWING(MulCast)
NPU_LAB_NARROWING(AddDeqRelu)

}  // namespace AscendC
