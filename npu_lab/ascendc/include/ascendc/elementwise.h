// Instructions that work lane by lane. Each has two forms:
//
//     Add(z, x, y, count);                      // so many elements, end to end
//     Add(z, x, y, mask, repeatTime, strides);  // so many repeats of 256 bytes
//
// The mask is a number of lanes, or an array of two words with a bit for each lane.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

enum class MaskMode : uint8_t { NORMAL, COUNTER };

// Strides count 32-byte blocks, from start to start. The defaults leave no gaps.
struct UnaryRepeatParams {
    UnaryRepeatParams() = default;
    constexpr UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep)
    {
    }

    uint16_t dstBlkStride = 1;
    uint16_t srcBlkStride = 1;
    uint8_t dstRepStride = 8;
    uint8_t srcRepStride = 8;
};

// A source's stride of 0 broadcasts it.
struct BinaryRepeatParams {
    BinaryRepeatParams() = default;
    constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep,
                                 uint8_t src0Rep, uint8_t src1Rep)
        : dstBlkStride(dstBlk),
          src0BlkStride(src0Blk),
          src1BlkStride(src1Blk),
          dstRepStride(dstRep),
          src0RepStride(src0Rep),
          src1RepStride(src1Rep)
    {
    }

    uint8_t dstBlkStride = 1;
    uint8_t src0BlkStride = 1;
    uint8_t src1BlkStride = 1;
    uint8_t dstRepStride = 8;
    uint8_t src0RepStride = 8;
    uint8_t src1RepStride = 8;
};

struct BrcbRepeatParams {
    BrcbRepeatParams() = default;
    constexpr BrcbRepeatParams(uint16_t dstBlk, uint16_t dstRep)
        : dstBlkStride(dstBlk), dstRepStride(dstRep)
    {
    }

    uint16_t dstBlkStride = 1;
    uint16_t dstRepStride = 8;
};

struct CopyRepeatParams {
    CopyRepeatParams() = default;
    constexpr CopyRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint16_t dstRep, uint16_t srcRep)
        : dstStride(dstBlk), srcStride(srcBlk), dstRepeatSize(dstRep), srcRepeatSize(srcRep)
    {
    }

    uint16_t dstStride = 0;
    uint16_t srcStride = 0;
    uint16_t dstRepeatSize = 0;
    uint16_t srcRepeatSize = 0;
};

// The last arguments of a repeat form, as they go on the wire.
#define NPU_LAB_UNARY_REPEATS(p) \
    mask, isSetMask, repeatTime, p.dstBlkStride, p.srcBlkStride, p.dstRepStride, p.srcRepStride
#define NPU_LAB_BINARY_REPEATS(p) \
    mask, isSetMask, repeatTime, p.dstBlkStride, p.src0BlkStride, p.src1BlkStride, p.dstRepStride, \
        p.src0RepStride, p.src1RepStride

// dst = f(src)
#define NPU_LAB_UNARY(Name) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) \
    { \
        npu_lab::Send(#Name, {dst, src, count}); \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npu_lab::Mask mask, \
              uint8_t repeatTime, const UnaryRepeatParams& strides) \
    { \
        npu_lab::Send(#Name, {dst, src, NPU_LAB_UNARY_REPEATS(strides)}); \
    }

NPU_LAB_UNARY(Abs)
NPU_LAB_UNARY(Exp)
NPU_LAB_UNARY(Ln)
NPU_LAB_UNARY(Reciprocal)
NPU_LAB_UNARY(Relu)
NPU_LAB_UNARY(Rsqrt)
NPU_LAB_UNARY(Sqrt)

// dst = f(src0, src1)
#define NPU_LAB_BINARY(Name) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, \
              int32_t count) \
    { \
        npu_lab::Send(#Name, {dst, src0, src1, count}); \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, \
              npu_lab::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& strides) \
    { \
        npu_lab::Send(#Name, {dst, src0, src1, NPU_LAB_BINARY_REPEATS(strides)}); \
    }

NPU_LAB_BINARY(Add)
NPU_LAB_BINARY(Div)
NPU_LAB_BINARY(FusedMulAdd)  // dst = src0 * dst + src1
NPU_LAB_BINARY(Max)
NPU_LAB_BINARY(Min)
NPU_LAB_BINARY(Mul)
NPU_LAB_BINARY(Sub)

// dst = f(src, scalar). The scalar has the type of the elements. With isSetMask = false the count
// form ignores its count, and does one repeat under the mask register.
#define NPU_LAB_WITH_SCALAR(Name) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, T scalar, int32_t count) \
    { \
        if constexpr (isSetMask) { \
            npu_lab::Send(#Name, {dst, src, scalar, count}); \
        } else { \
            npu_lab::Send(#Name, {dst, src, scalar, 0, false, 1, 1, 1, 8, 8}); \
        } \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, T scalar, npu_lab::Mask mask, \
              uint8_t repeatTime, const UnaryRepeatParams& strides) \
    { \
        npu_lab::Send(#Name, {dst, src, scalar, NPU_LAB_UNARY_REPEATS(strides)}); \
    }

NPU_LAB_WITH_SCALAR(Adds)
NPU_LAB_WITH_SCALAR(LeakyRelu)
NPU_LAB_WITH_SCALAR(Maxs)
NPU_LAB_WITH_SCALAR(Mins)
NPU_LAB_WITH_SCALAR(Muls)

// dst += src0 * src1
template <class T, class U, bool isSetMask = true>
void MulAddDst(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,
               int32_t count)
{
    npu_lab::Send("MulAddDst", {dst, src0, src1, count});
}

template <class T, class U, bool isSetMask = true>
void MulAddDst(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,
               npu_lab::Mask mask, uint8_t repeatTime, const BinaryRepeatParams& strides)
{
    npu_lab::Send("MulAddDst", {dst, src0, src1, NPU_LAB_BINARY_REPEATS(strides)});
}

// dst += src * scalar
template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, U scalar, int32_t count)
{
    npu_lab::Send("Axpy", {dst, src, scalar, count});
}

template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, U scalar, npu_lab::Mask mask,
          uint8_t repeatTime, const UnaryRepeatParams& strides)
{
    npu_lab::Send("Axpy", {dst, src, scalar, NPU_LAB_UNARY_REPEATS(strides)});
}

// dst = scalar
template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, T scalar, int32_t count)
{
    npu_lab::Send("Duplicate", {dst, scalar, count});
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, T scalar, npu_lab::Mask mask, uint8_t repeatTime,
               uint16_t dstBlockStride, uint8_t dstRepeatStride)
{
    npu_lab::Send("Duplicate",
                  {dst, scalar, mask, isSetMask, repeatTime, dstBlockStride, dstRepeatStride});
}

// dst = src, within UB
template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, npu_lab::Mask mask,
          uint8_t repeatTime, const CopyRepeatParams& p)
{
    npu_lab::Send("Copy", {dst, src, mask, isSetMask, repeatTime, p.dstStride, p.srcStride,
                           p.dstRepeatSize, p.srcRepeatSize});
}

// Each repeat takes eight elements of src, and fills one block of dst with each.
template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeatTime,
          const BrcbRepeatParams& strides)
{
    npu_lab::Send("Brcb",
                  {dst, src, 0, true, repeatTime, strides.dstBlkStride, strides.dstRepStride});
}

// The only instruction that changes the type of the elements. A cast to integers saturates.
template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode, uint32_t count)
{
    npu_lab::Send("Cast", {dst, src, roundMode, count});
}

template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode roundMode,
          npu_lab::Mask mask, uint8_t repeatTime, const UnaryRepeatParams& strides)
{
    npu_lab::Send("Cast", {dst, src, roundMode, NPU_LAB_UNARY_REPEATS(strides)});
}

// The factor that a cast from int32_t to half applies.
inline void SetDeqScale(half scale) { npu_lab::Send("SetDeqScale", {scale}); }

// The mask register, which an instruction uses when its isSetMask is false.
template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t lanes)
{
    npu_lab::Send("SetVectorMask", {lanes, npu_lab::DTYPE<T>, mode});
}

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low)
{
    const uint64_t bits[] = {low, high};
    npu_lab::Send("SetVectorMask", {npu_lab::Mask(bits), npu_lab::DTYPE<T>, mode});
}

inline void ResetMask() { npu_lab::Send("ResetMask"); }

// In counter mode the mask is the total of elements, and the unit works the repeats out.
inline void SetMaskCount() { npu_lab::Send("SetMaskCount"); }

inline void SetMaskNorm() { npu_lab::Send("SetMaskNorm"); }

}  // namespace AscendC
