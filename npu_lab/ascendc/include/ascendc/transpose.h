// The transposes. The hardware turns 16 blocks at a time.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

constexpr uint8_t NCHW_CONV_ADDR_LIST_SIZE = 16;

// Transpose does only the last three.
enum class TransposeType : uint8_t {
    TRANSPOSE_TYPE_NONE,
    TRANSPOSE_NZ2ND_0213,
    TRANSPOSE_NZ2NZ_0213,
    TRANSPOSE_NZ2NZ_012_WITH_N,
    TRANSPOSE_NZ2ND_012_WITH_N,
    TRANSPOSE_NZ2ND_012_WITHOUT_N,
    TRANSPOSE_NZ2NZ_012_WITHOUT_N,
    TRANSPOSE_ND2ND_ONLY,
    TRANSPOSE_ND_UB_GM,
    TRANSPOSE_GRAD_ND_UB_GM,
    TRANSPOSE_ND2ND_B16,
    TRANSPOSE_NCHW2NHWC,
    TRANSPOSE_NHWC2NCHW,
};

struct TransposeParamsExt {
    TransposeParamsExt() = default;
    constexpr TransposeParamsExt(uint16_t n, uint16_t c, uint16_t h, uint16_t w, TransposeType type)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type)
    {
    }

    uint16_t nSize = 0;
    uint16_t cSize = 0;
    uint16_t hSize = 0;
    uint16_t wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

// One dense 16 x 16 matrix of 16-bit elements.
template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src)
{
    npu_lab::Send("Transpose", {dst, src});
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<uint8_t>& sharedTmpBuffer, const TransposeParamsExt& p)
{
    npu_lab::Send("Transpose.layout",
                  {dst, src, sharedTmpBuffer, p.nSize, p.cSize, p.hSize, p.wSize, p.transposeType});
}

// Strides count blocks. With exactly one repeat they are added once, so leave them 0 then.
struct TransDataTo5HDParams {
    TransDataTo5HDParams() = default;
    constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint8_t repeats, uint16_t dstRep,
                                   uint16_t srcRep)
        : dstHighHalf(dstHigh),
          srcHighHalf(srcHigh),
          repeatTimes(repeats),
          dstRepStride(dstRep),
          srcRepStride(srcRep)
    {
    }

    bool dstHighHalf = false;
    bool srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0;
    uint16_t srcRepStride = 0;
};

// Each list names 16 blocks anywhere in UB: as tensors, or by the addresses from GetPhyAddr.
#define NPU_LAB_TRANS_DATA(Block) \
    template <class T> \
    void TransDataTo5HD(const Block dstList[], const Block srcList[], \
                        const TransDataTo5HDParams& p) \
    { \
        for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; i++) { \
            npu_lab::Send("Park", {dstList[i], srcList[i]}); \
        } \
        npu_lab::Send("TransDataTo5HD", {npu_lab::DTYPE<T>, p.dstHighHalf, p.srcHighHalf, \
                                         p.repeatTimes, p.dstRepStride, p.srcRepStride}); \
    }

NPU_LAB_TRANS_DATA(LocalTensor<T>)
NPU_LAB_TRANS_DATA(uint64_t)

// The form that keeps its addresses in UB.
template <class T>
NPU_LAB_NOT_EMULATED void TransDataTo5HD(const LocalTensor<uint64_t>&, const LocalTensor<uint64_t>&,
                                         const TransDataTo5HDParams&);

}  // namespace AscendC
