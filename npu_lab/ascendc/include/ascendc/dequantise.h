// Casts that scale as they narrow: int32_t to half, and int16_t to 8 bits.
#pragma once

#include "ascendc/elementwise.h"

namespace AscendC {

constexpr uint8_t VDEQ_TENSOR_SIZE = 16;

// A scale, an offset and a sign for each of the 16 lanes of a block.
struct VdeqInfo {
    VdeqInfo() = default;
    VdeqInfo(const float scales[], const int16_t offsets[], const bool signs[])
    {
        for (int lane = 0; lane < VDEQ_TENSOR_SIZE; lane++) {
            vdeqScale[lane] = scales[lane];
            vdeqOffset[lane] = offsets[lane];
            vdeqSignMode[lane] = signs[lane];
        }
    }

    float vdeqScale[VDEQ_TENSOR_SIZE] = {};
    int16_t vdeqOffset[VDEQ_TENSOR_SIZE] = {};
    bool vdeqSignMode[VDEQ_TENSOR_SIZE] = {};
};

// src * scale + offset, saturated to int8_t if `signMode` and else to uint8_t.
inline void SetDeqScale(float scale, int16_t offset, bool signMode)
{
    npu_lab::Send("SetDeqScale.bytes", {scale, offset, signMode});
}

template <class T>
void SetDeqScale(const LocalTensor<T>& vdeq, const VdeqInfo& info)
{
    for (int lane = 0; lane < VDEQ_TENSOR_SIZE; lane++) {
        npu_lab::Send("Park",
                      {info.vdeqScale[lane], info.vdeqOffset[lane], info.vdeqSignMode[lane]});
    }
    npu_lab::Send("SetDeqScale.lanes", {vdeq});
}

// To 8 bits, each 16 results fill half a block of dst: the high half if `halfBlock`.
#define NPU_LAB_CAST_DEQ(Name) \
    template <class T, class U, bool isVecDeq = true, bool halfBlock = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, uint32_t count) \
    { \
        npu_lab::Send("CastDeq", {dst, src, isVecDeq, halfBlock, count}); \
    } \
    template <class T, class U, bool isSetMask = true, bool isVecDeq = true, \
              bool halfBlock = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, npu_lab::Mask mask, \
              uint8_t repeatTime, const UnaryRepeatParams& strides) \
    { \
        npu_lab::Send("CastDeq", {dst, src, isVecDeq, halfBlock, NPU_LAB_UNARY_REPEATS(strides)}); \
    }

NPU_LAB_CAST_DEQ(CastDeq)
NPU_LAB_CAST_DEQ(CastDequant)  // its newer name

}  // namespace AscendC
