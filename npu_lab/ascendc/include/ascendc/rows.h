// The high-level APIs that work along rows: SoftMax, LayerNorm, RmsNorm and TopK.
//
// Each is a routine of ordinary instructions (npu_lab/library), whose bits and times are ours.
// Without a `sharedTmpBuffer` it takes the free UB.
#pragma once

#include "ascendc/activations.h"
#include "ascendc/library_tiling.h"

namespace AscendC {

// srcM rows of srcK elements, of which oriSrcK are real and the rest padding.
struct SoftMaxShapeInfo {
    uint32_t srcM = 0;
    uint32_t srcK = 0;
    uint32_t oriSrcM = 0;
    uint32_t oriSrcK = 0;
};

// It lets the vendor's compiler specialise the routine, and changes no result.
struct SoftmaxConfig {
    bool isCheckTiling = true;
    uint32_t oriSrcM = 0;
    uint32_t oriSrcK = 0;
};
inline constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;

struct LayerNormPara {
    uint32_t aLength;
    uint32_t rLength;
    uint32_t rLengthWithPadding;
};

// `outter` rows of `inner` scores, of which `n` are real.
struct TopKInfo {
    int32_t outter = 1;
    int32_t inner;
    int32_t n;
};

}  // namespace AscendC

namespace npu_lab {

// The shape is the one given, or else the one that the source carries, or else the tiling's.
template <class T, class... Statistics>
void SendSoftMax(Argument tmp, const AscendC::LocalTensor<T>& dst,
                 const AscendC::LocalTensor<T>& src, const SoftMaxTiling& tiling,
                 AscendC::SoftMaxShapeInfo shape, const Statistics&... statistics)
{
    const AscendC::ShapeInfo carried = src.GetShapeInfo();
    if (shape.srcM == 0 && shape.srcK == 0) {
        shape = {tiling.srcM, tiling.srcK, tiling.srcM, tiling.srcK};
        if (carried.shapeDim && carried.originalShapeDim && AscendC::GetShapeSize(carried)) {
            shape.srcK = carried.shape[carried.shapeDim - 1];
            shape.srcM = AscendC::GetShapeSize(carried) / shape.srcK;
            shape.oriSrcK = carried.originalShape[carried.originalShapeDim - 1];
        }
    }
    const bool isPlanned = shape.srcM == tiling.srcM && shape.srcK == tiling.srcK;
    Send("SoftMax", {tmp, shape.srcM, shape.srcK, shape.oriSrcK, isPlanned ? tiling.splitM : 0, dst,
                     src, statistics...});
}

// A tensor that a routine is told to ignore need not have a buffer.
inline Argument If(bool isUsed, const Local& tensor)
{
    return isUsed ? Argument(tensor) : Argument(0);
}

inline uint32_t RowsIn(uint32_t elements, uint32_t row) { return row ? elements / row : 0; }

}  // namespace npu_lab

namespace AscendC {

// Each macro below declares a routine twice: with a scratch parameter, and without.
#define NPU_LAB_WITH_AND_WITHOUT_SCRATCH(Declare) \
    Declare((const npu_lab::Scratch& sharedTmpBuffer, ), sharedTmpBuffer) \
        Declare((), npu_lab::FREE_UB)

// `sum` and `max` get a block for each row. For half they may be float.
#define NPU_LAB_SOFTMAX(ScratchParameter, tmp) \
    template <class T, bool isReuseSource = false, bool isBasicBlock = false, \
              bool isDataFormatNZ = false, const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG, \
              class U> \
    void SoftMax(const LocalTensor<T>& dst, const LocalTensor<U>& sum, const LocalTensor<U>& max, \
                 const LocalTensor<T>& src, \
                 NPU_LAB_OPEN ScratchParameter const SoftMaxTiling& tiling, \
                 const SoftMaxShapeInfo& shape = {}) \
    { \
        static_assert(!isDataFormatNZ, "the NZ format is not emulated"); \
        npu_lab::SendSoftMax(tmp, dst, src, tiling, shape, sum, max); \
    } \
    template <class T, bool isReuseSource = false, bool isBasicBlock = false, \
              const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG> \
    void SoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, \
                 NPU_LAB_OPEN ScratchParameter const SoftMaxTiling& tiling, \
                 const SoftMaxShapeInfo& shape = {}) \
    { \
        npu_lab::SendSoftMax(tmp, dst, src, tiling, shape); \
    }

// The second form has float statistics, and gives 1 / sqrt(variance + epsilon).
#define NPU_LAB_LAYER_NORM(ScratchParameter, tmp) \
    template <class T, bool isReuseSource = false> \
    void LayerNorm(const LocalTensor<T>& output, const LocalTensor<T>& mean, \
                   const LocalTensor<T>& variance, const LocalTensor<T>& x, \
                   const LocalTensor<T>& gamma, const LocalTensor<T>& beta, \
                   NPU_LAB_OPEN ScratchParameter T epsilon, const LayerNormTiling& t) \
    { \
        npu_lab::Send("LayerNorm", \
                      {tmp, output, mean, variance, x, gamma, beta, epsilon, isReuseSource, false, \
                       uint64_t{t.bLength} * t.sLength, t.hLength, t.originalHLength, \
                       npu_lab::RowsIn(t.oneTmpSize, t.hLength)}); \
    } \
    template <class U, class T, bool isReuseSource = false> \
    void LayerNorm(const LocalTensor<T>& output, const LocalTensor<float>& mean, \
                   const LocalTensor<float>& rstd, const LocalTensor<T>& x, \
                   const LocalTensor<U>& gamma, const LocalTensor<U>& beta, float epsilon, \
                   NPU_LAB_OPEN ScratchParameter const LayerNormPara& p, \
                   const LayerNormSeparateTiling& t) \
    { \
        npu_lab::Send("LayerNorm", \
                      {tmp, output, mean, rstd, x, gamma, beta, epsilon, isReuseSource, true, \
                       p.aLength, p.rLengthWithPadding, p.rLength, \
                       npu_lab::RowsIn(t.oneTmpSize, p.rLengthWithPadding)}); \
    }

#define NPU_LAB_RMS_NORM(ScratchParameter, tmp) \
    template <class T, bool isBasicBlock = false> \
    void RmsNorm(const LocalTensor<T>& dst, const LocalTensor<T>& src, \
                 const LocalTensor<T>& gamma, NPU_LAB_OPEN ScratchParameter T epsilon, \
                 const RmsNormTiling& t) \
    { \
        npu_lab::Send("RmsNorm", \
                      {dst, src, gamma, tmp, epsilon, uint64_t{t.bLength} * t.sLength, t.hLength, \
                       t.originalHLength, t.mainBsLength, t.reciprocalOfHLength, isBasicBlock}); \
    }

// A row that is flagged in `finish` gets n for every index.
#define NPU_LAB_TOP_K(ScratchParameter, tmp) \
    template <class T, bool isInitIndex = false, bool isHasfinish = false, \
              bool isReuseSrc = false, TopKMode mode = TopKMode::TOPK_NORMAL> \
    void TopK(const LocalTensor<T>& dstValue, const LocalTensor<int32_t>& dstIndex, \
              const LocalTensor<T>& src, const LocalTensor<int32_t>& srcIndex, \
              const LocalTensor<bool>& finish, NPU_LAB_OPEN ScratchParameter int32_t k, \
              const TopkTiling&, const TopKInfo& info, bool isLargest = true) \
    { \
        npu_lab::Send("TopK", {dstValue, dstIndex, src, npu_lab::If(isInitIndex, srcIndex), \
                               npu_lab::If(isHasfinish, finish), tmp, k, info.outter, info.inner, \
                               info.n, isLargest, mode == TopKMode::TOPK_NSMALL}); \
    }

NPU_LAB_WITH_AND_WITHOUT_SCRATCH(NPU_LAB_SOFTMAX)
NPU_LAB_WITH_AND_WITHOUT_SCRATCH(NPU_LAB_LAYER_NORM)
NPU_LAB_WITH_AND_WITHOUT_SCRATCH(NPU_LAB_RMS_NORM)
NPU_LAB_WITH_AND_WITHOUT_SCRATCH(NPU_LAB_TOP_K)

}  // namespace AscendC
