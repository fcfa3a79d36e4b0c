// Copies. GM to UB runs on the pipe MTE2, UB to GM on MTE3, and UB to UB on the vector pipe.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

// `blockCount` bursts. For DataCopy the rest counts 32-byte blocks, and the strides are gaps.
struct DataCopyParams {
    DataCopyParams() = default;
    constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t srcGap, uint16_t dstGap)
        : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap)
    {
    }

    uint16_t blockCount = 1;
    uint16_t blockLen = 0;
    union {
        uint16_t srcStride = 0;
        uint16_t srcGap;
    };
    union {
        uint16_t dstStride = 0;
        uint16_t dstGap;
    };
};

// `blockCount` bursts of `blockLen` bytes. The gaps count bytes in GM, and blocks in UB.
struct DataCopyExtParams {
    DataCopyExtParams() = default;
    constexpr DataCopyExtParams(uint16_t count, uint32_t bytes, uint32_t srcGap, uint32_t dstGap,
                                uint32_t reserved)
        : blockCount(count), blockLen(bytes), srcStride(srcGap), dstStride(dstGap), rsv(reserved)
    {
    }

    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    uint32_t srcStride = 0;
    uint32_t dstStride = 0;
    uint32_t rsv = 0;
};

// Padding on each side of a loaded burst, in elements and at most 32 bytes.
template <class T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;
    constexpr DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value)
    {
    }

    bool isPad = false;
    uint8_t leftPadding = 0;
    uint8_t rightPadding = 0;
    T paddingValue{};
};

// The older padding struct, whose `paddingValue` is a raw bit pattern.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

// DataCopy moves whole blocks: a count is rounded down to 32 bytes.
#define NPU_LAB_DATA_COPY(Dst, Src) \
    template <class T> \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count) \
    { \
        npu_lab::Send("DataCopy", {dst, src, count}); \
    } \
    template <class T> \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& p) \
    { \
        npu_lab::Send("DataCopy", {dst, src, p.blockCount, p.blockLen, p.srcStride, p.dstStride}); \
    }

NPU_LAB_DATA_COPY(LocalTensor, GlobalTensor)
NPU_LAB_DATA_COPY(GlobalTensor, LocalTensor)
NPU_LAB_DATA_COPY(LocalTensor, LocalTensor)

// DataCopyPad moves exact bytes. A load fills the rest of each burst's last block.
template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& p,
                 const DataCopyPadExtParams<T>& pad)
{
    npu_lab::Send("DataCopyPad.ext",
                  {dst, src, p.blockCount, p.blockLen, p.srcStride, p.dstStride, pad.isPad,
                   pad.leftPadding, pad.rightPadding, npu_lab::ToBits(pad.paddingValue)});
}

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& p,
                 const DataCopyPadParams& pad)
{
    npu_lab::Send("DataCopyPad",
                  {dst, src, p.blockCount, p.blockLen, p.srcStride, p.dstStride, pad.isPad,
                   pad.leftPadding, pad.rightPadding, npu_lab::ToBits(pad.paddingValue)});
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& p)
{
    npu_lab::Send("DataCopyPad.ext",
                  {dst, src, p.blockCount, p.blockLen, p.srcStride, p.dstStride});
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& p)
{
    npu_lab::Send("DataCopyPad", {dst, src, p.blockCount, p.blockLen, p.srcStride, p.dstStride});
}

// What DataCopyPad pads with when `isPad` is false.
template <class T, TPosition position = TPosition::MAX>
void SetPadValue(T value)
{
    npu_lab::Send("SetPadValue", {value});
}

// From one of these three until SetAtomicNone, each store combines with what GM already holds.
template <class T>
void SetAtomicAdd()
{
    npu_lab::Send("SetAtomicAdd", {npu_lab::DTYPE<T>});
}

template <class T>
void SetAtomicMax()
{
    npu_lab::Send("SetAtomicMax", {npu_lab::DTYPE<T>});
}

template <class T>
void SetAtomicMin()
{
    npu_lab::Send("SetAtomicMin", {npu_lab::DTYPE<T>});
}

inline void SetAtomicNone() { npu_lab::Send("SetAtomicNone"); }

inline void DisableDmaAtomic() { SetAtomicNone(); }

}  // namespace AscendC
