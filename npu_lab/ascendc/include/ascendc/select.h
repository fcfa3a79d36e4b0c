// Compare packs one bit for each element, lowest bit first. Select chooses by such bits.
#pragma once

#include "ascendc/elementwise.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };

enum class SELMODE : uint8_t {
    VSEL_CMPMASK_SPR,  // every repeat uses the first repeat's bits
    VSEL_TENSOR_SCALAR_MODE,
    VSEL_TENSOR_TENSOR_MODE,
};

// A comparison works on whole repeats, so `count` must fill a multiple of 256 bytes.
template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, uint32_t count)
{
    npu_lab::Send("Compare", {mode, dst, src0, src1, count});
}

template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, npu_lab::Mask mask, uint8_t repeatTime,
             const BinaryRepeatParams& strides)
{
    npu_lab::Send("Compare", {mode, dst, src0, src1, NPU_LAB_BINARY_REPEATS(strides)});
}

#define NPU_LAB_COMPARE_SCALAR(Name) \
    template <class T, class U> \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode, \
              uint32_t count) \
    { \
        npu_lab::Send("CompareScalar", {mode, dst, src, scalar, count}); \
    } \
    template <class T, class U, bool isSetMask = true> \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode, \
              npu_lab::Mask mask, uint8_t repeatTime, const UnaryRepeatParams& strides) \
    { \
        npu_lab::Send("CompareScalar", {mode, dst, src, scalar, NPU_LAB_UNARY_REPEATS(strides)}); \
    }

NPU_LAB_COMPARE_SCALAR(CompareScalar)
NPU_LAB_COMPARE_SCALAR(Compares)  // its newer name

// dst = src0 where the bit is 1, and else src1, which is a tensor or a scalar.
#define NPU_LAB_SELECT(Src1) \
    template <class T, class U> \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0, \
                Src1 src1, SELMODE mode, uint32_t count) \
    { \
        npu_lab::Send("Select", {dst, bits, src0, src1, mode, count}); \
    } \
    template <class T, class U, bool isSetMask = true> \
    void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0, \
                Src1 src1, SELMODE mode, npu_lab::Mask mask, uint8_t repeatTime, \
                const BinaryRepeatParams& strides) \
    { \
        npu_lab::Send("Select", {dst, bits, src0, src1, mode, NPU_LAB_BINARY_REPEATS(strides)}); \
    }

NPU_LAB_SELECT(const LocalTensor<T>&)
NPU_LAB_SELECT(T)

// These forms keep the bits in a register, which the emulator lacks.
template <class T, bool isSetMask = true>
NPU_LAB_NOT_EMULATED void Compare(const LocalTensor<T>&, const LocalTensor<T>&, CMPMODE,
                                  npu_lab::Mask, const BinaryRepeatParams&);

template <class T, SELMODE mode>
NPU_LAB_NOT_EMULATED void Select(const LocalTensor<T>&, const LocalTensor<T>&,
                                 const LocalTensor<T>&, uint8_t, const BinaryRepeatParams&);

template <class T, class U>
NPU_LAB_NOT_EMULATED void Select(const LocalTensor<T>&, const LocalTensor<U>&,
                                 const LocalTensor<T>&, uint8_t, const BinaryRepeatParams&);

}  // namespace AscendC
