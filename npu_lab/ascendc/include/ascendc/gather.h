// Picking elements: by their offsets in bytes, or by a pattern of bits.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

// dst[i] is the element srcBaseAddr + srcOffset[i] bytes into src.
template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& srcOffset, uint32_t srcBaseAddr, uint32_t count)
{
    npu_lab::Send("Gather", {dst, src, srcOffset, srcBaseAddr, count});
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& srcOffset, uint32_t srcBaseAddr, npu_lab::Mask mask,
            uint8_t repeatTime, uint16_t dstRepStride)
{
    npu_lab::Send("Gather",
                  {dst, src, srcOffset, srcBaseAddr, mask, true, repeatTime, dstRepStride});
}

struct GatherRepeatParams {
    GatherRepeatParams() = default;
    constexpr GatherRepeatParams(uint8_t dstBlk, uint8_t dstRep)
        : dstBlkStride(dstBlk), dstRepStride(dstRep)
    {
    }

    uint8_t dstBlkStride = 1;
    uint8_t dstRepStride = 8;
};

// Each repeat fetches eight whole blocks.
template <class T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<uint32_t>& offset, uint8_t repeatTime, const GatherRepeatParams& p)
{
    npu_lab::Send("Gatherb",
                  {dst, src, offset, 0, true, repeatTime, p.dstBlkStride, p.dstRepStride});
}

enum class GatherMaskMode : uint8_t { VERSION_V1, VERSION_V2 };
constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;

struct GatherMaskParams {
    GatherMaskParams() = default;
    constexpr GatherMaskParams(uint8_t src0Blk, uint16_t repeats, uint16_t src0Rep, uint8_t src1Rep)
        : src0BlockStride(src0Blk),
          repeatTimes(repeats),
          src0RepeatStride(src0Rep),
          src1RepeatStride(src1Rep)
    {
    }

    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0;
    uint16_t src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;
};

#define NPU_LAB_GATHER_MASK(p) \
    {dst, \
     src0, \
     src1Pattern, \
     reduceMode, \
     mask, \
     p.src0BlockStride, \
     p.repeatTimes, \
     p.src0RepeatStride, \
     p.src1RepeatStride}

// Packs the elements whose bit is 1, and counts them in `rsvdCnt`. In reduce mode each repeat
// reads `mask` elements, and otherwise 256 bytes.
template <class T, class U, GatherMaskMode mode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0,
                const LocalTensor<U>& src1Pattern, bool reduceMode, uint32_t mask,
                const GatherMaskParams& params, uint64_t& rsvdCnt)
{
    rsvdCnt = npu_lab::Ask("GatherMask", NPU_LAB_GATHER_MASK(params));
}

// Pattern 1 keeps the even lanes, 2 the odd ones, 3 to 6 one of every four, and 7 all.
template <class T, GatherMaskMode mode = defaultGatherMaskMode>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, uint8_t src1Pattern,
                bool reduceMode, uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt)
{
    rsvdCnt = npu_lab::Ask("GatherMask", NPU_LAB_GATHER_MASK(params));
}

}  // namespace AscendC
