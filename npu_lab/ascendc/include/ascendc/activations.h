// The high-level APIs that work element by element, and Broadcast.
//
// Each is a routine of ordinary instructions (npu_lab/library), whose bits and times are ours.
// Without a `sharedTmpBuffer` it takes the free UB, and without a count all of its source.
#pragma once

#include "ascendc/tensor.h"

namespace npu_lab {

using Scratch = AscendC::LocalTensor<uint8_t>;
constexpr int FREE_UB = 0;   // on the wire, in place of a scratch tensor
constexpr int64_t ALL = -1;  // in place of a count

}  // namespace npu_lab

namespace AscendC {

// Declares the four forms of a routine. `Parameters` and `Arguments` are in brackets, and hold
// what stands between dst and the scratch.
#define NPU_LAB_OPEN(...) __VA_ARGS__
#define NPU_LAB_ROUTINE(Name, Parameters, Arguments) \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T>& dst, NPU_LAB_OPEN Parameters, \
              const npu_lab::Scratch& sharedTmpBuffer, int64_t calCount = npu_lab::ALL) \
    { \
        npu_lab::Send(#Name, {sharedTmpBuffer, calCount, dst, NPU_LAB_OPEN Arguments}); \
    } \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T>& dst, NPU_LAB_OPEN Parameters, int64_t calCount = npu_lab::ALL) \
    { \
        npu_lab::Send(#Name, {npu_lab::FREE_UB, calCount, dst, NPU_LAB_OPEN Arguments}); \
    }

NPU_LAB_ROUTINE(Sigmoid, (const LocalTensor<T>& src), (src))
NPU_LAB_ROUTINE(Tanh, (const LocalTensor<T>& src), (src))
NPU_LAB_ROUTINE(Erf, (const LocalTensor<T>& src), (src))
NPU_LAB_ROUTINE(Xor, (const LocalTensor<T>& src0, const LocalTensor<T>& src1), (src0, src1))

// dst = src0 * src1 / (1 + exp(-beta * src1))
NPU_LAB_ROUTINE(SwiGLU, (const LocalTensor<T>& src0, const LocalTensor<T>& src1, float beta),
                (src0, src1, beta))

template <class T, bool isReuseSource = false>
void Silu(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t dataSize)
{
    npu_lab::Send("Silu", {npu_lab::FREE_UB, dataSize, dst, src});
}

// `highPrecision` computes on half in float. `highPerformance` divides by a rough reciprocal.
#define NPU_LAB_GELU(Name) \
    template <class T, bool highPrecision = false, bool highPerformance = false> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, \
              const npu_lab::Scratch& sharedTmpBuffer, uint32_t dataSize) \
    { \
        npu_lab::Send(#Name, \
                      {sharedTmpBuffer, dataSize, dst, src, highPrecision, highPerformance}); \
    } \
    template <class T, bool highPrecision = false, bool highPerformance = false> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t dataSize) \
    { \
        npu_lab::Send(#Name, \
                      {npu_lab::FREE_UB, dataSize, dst, src, highPrecision, highPerformance}); \
    }

NPU_LAB_GELU(Gelu)
NPU_LAB_GELU(FasterGelu)

// Lengths that are known at compile time. Any that is not 0 takes the place of its argument.
struct AscendQuantConfig {
    uint32_t calcCount = 0;
    uint32_t offsetCount = 0;
    uint32_t scaleCount = 0;
    uint32_t workLocalSize = 0;
};
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG;

// dst = int8_t(src * scale + offset). Each of the two is a scalar, or has a value for each channel.
#define NPU_LAB_QUANT(Parameters, scales, offsets) \
    NPU_LAB_QUANT_FORM((const npu_lab::Scratch& tmp, NPU_LAB_OPEN Parameters), tmp, scales, \
                       offsets) \
    NPU_LAB_QUANT_FORM(Parameters, npu_lab::FREE_UB, scales, offsets)
#define NPU_LAB_QUANT_FORM(Parameters, tmp, scales, offsets) \
    template <class T, bool isReuseSource = false, \
              const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG> \
    void AscendQuant(const LocalTensor<int8_t>& dst, const LocalTensor<T>& src, \
                     NPU_LAB_OPEN Parameters, int64_t calCount = npu_lab::ALL) \
    { \
        npu_lab::Send("AscendQuant", \
                      {tmp, config.calcCount ? config.calcCount : calCount, dst, src, scale, \
                       offset, config.scaleCount ? config.scaleCount : scales, \
                       config.offsetCount ? config.offsetCount : offsets}); \
    }

NPU_LAB_QUANT((float scale, float offset), npu_lab::ALL, npu_lab::ALL)
NPU_LAB_QUANT((const LocalTensor<T>& scale, T offset, int64_t scaleCount = npu_lab::ALL),
              scaleCount, scaleCount)
NPU_LAB_QUANT((const LocalTensor<T>& scale, const LocalTensor<T>& offset,
               int64_t scaleCount = npu_lab::ALL, int64_t offsetCount = npu_lab::ALL),
              scaleCount, offsetCount)

// Stretches the axis of length 1: [1, k] or [m, 1] to [m, k], or [1] to [k].
#define NPU_LAB_BROADCAST_FORM(Name, Parameters, tmp) \
    template <class T, int32_t dim, int32_t axis, bool isReuseSource = false> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[], \
              NPU_LAB_OPEN Parameters) \
    { \
        static_assert(dim == 1 || dim == 2, "on this chip Broadcast takes one or two axes"); \
        static_assert(axis >= 0 && axis < dim, "the shape has no such axis"); \
        npu_lab::Send("Broadcast", \
                      {dst, src, dim == 1 ? 1 : dstShape[0], dstShape[dim - 1], \
                       dim == 1 ? 1 : srcShape[0], srcShape[dim - 1], tmp, dim == 1 ? 1 : axis}); \
    }
#define NPU_LAB_BROADCAST(Name) \
    NPU_LAB_BROADCAST_FORM(Name, (const uint32_t srcShape[], const npu_lab::Scratch& tmp), tmp) \
    NPU_LAB_BROADCAST_FORM(Name, (const uint32_t srcShape[]), npu_lab::FREE_UB)

NPU_LAB_BROADCAST(Broadcast)
NPU_LAB_BROADCAST(BroadCast)  // its older name

}  // namespace AscendC
