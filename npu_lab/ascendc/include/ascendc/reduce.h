// Reductions. Sums add neighbours as a tree, in the elements' own type.
//
// Mind the order of `mask` and `repeatTime`, which differs from call to call.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
enum class ReduceType { SUM, MAX, MIN };

// The arguments of a reduction within repeats, as they go on the wire.
#define NPU_LAB_REDUCTION \
    dst, src, mask, isSetMask, repeatTime, dstRepStride, srcBlkStride, srcRepStride

// One result for each repeat, `dstRepStride` results apart.
template <class T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, npu_lab::Mask mask,
                    int32_t repeatTime, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride)
{
    npu_lab::Send("WholeReduceSum", {NPU_LAB_REDUCTION});
}

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime,
                     int32_t mask, int32_t /* dstBlkStride */, int32_t srcBlkStride,
                     int32_t dstRepStride, int32_t srcRepStride)
{
    npu_lab::Send("RepeatReduceSum", {NPU_LAB_REDUCTION});
}

// Each repeat's extreme and, unless `order` says otherwise, its lane.
#define NPU_LAB_WHOLE_EXTREME(Name) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npu_lab::Mask mask, \
              int32_t repeatTime, int32_t dstRepStride, int32_t srcBlkStride, \
              int32_t srcRepStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) \
    { \
        npu_lab::Send(#Name, {order, NPU_LAB_REDUCTION}); \
    }

NPU_LAB_WHOLE_EXTREME(WholeReduceMax)
NPU_LAB_WHOLE_EXTREME(WholeReduceMin)

// One result for each 32-byte block, or for each pair of neighbours.
#define NPU_LAB_GROUP_REDUCE(Name) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTime, \
              npu_lab::Mask mask, int32_t dstRepStride, int32_t srcBlkStride, \
              int32_t srcRepStride) \
    { \
        npu_lab::Send(#Name, {NPU_LAB_REDUCTION}); \
    }

NPU_LAB_GROUP_REDUCE(BlockReduceMax)
NPU_LAB_GROUP_REDUCE(BlockReduceMin)
NPU_LAB_GROUP_REDUCE(BlockReduceSum)
NPU_LAB_GROUP_REDUCE(PairReduceSum)

// The newer names of the same instructions, which all take the mask first.
template <ReduceType type, class T, class U = T, bool isSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, npu_lab::Mask mask,
                  int32_t repeatTime, int32_t dstRepStride, int32_t srcBlkStride,
                  int32_t srcRepStride, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX)
{
    if constexpr (type == ReduceType::SUM) {
        npu_lab::Send("WholeReduceSum", {NPU_LAB_REDUCTION});
    } else {
        npu_lab::Send(type == ReduceType::MAX ? "WholeReduceMax" : "WholeReduceMin",
                      {order, NPU_LAB_REDUCTION});
    }
}

template <ReduceType type, class T, class U = T, bool isSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, npu_lab::Mask mask,
                     int32_t repeatTime, int32_t dstRepStride, int32_t srcBlkStride,
                     int32_t srcRepStride)
{
    constexpr const char* names[] = {"BlockReduceSum", "BlockReduceMax", "BlockReduceMin"};
    npu_lab::Send(names[static_cast<int>(type)], {NPU_LAB_REDUCTION});
}

template <ReduceType type, class T, class U = T, bool isSetMask = true>
void ReducePairElem(const LocalTensor<T>& dst, const LocalTensor<U>& src, npu_lab::Mask mask,
                    int32_t repeatTime, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride)
{
    static_assert(type == ReduceType::SUM, "pairs can only be summed");
    npu_lab::Send("PairReduceSum", {NPU_LAB_REDUCTION});
}

// A whole tensor down to dst[0]. These are library routines, which use `work` as scratch space.
template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               int32_t count)
{
    npu_lab::Send("ReduceSum", {dst, src, work, count});
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work,
               npu_lab::Mask mask, int32_t repeatTime, int32_t srcRepStride)
{
    npu_lab::Send("ReduceSum", {dst, src, work, mask, true, repeatTime, srcRepStride});
}

// With `calIndex`, dst[1] gets the bits of the extreme's index.
#define NPU_LAB_EXTREME(Name) \
    template <class T> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, \
              int32_t count, bool calIndex = false) \
    { \
        npu_lab::Send(#Name, {calIndex, dst, src, work, count}); \
    } \
    template <class T> \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, \
              npu_lab::Mask mask, int32_t repeatTime, int32_t srcRepStride, bool calIndex = false) \
    { \
        npu_lab::Send(#Name, {calIndex, dst, src, work, mask, true, repeatTime, srcRepStride}); \
    }

NPU_LAB_EXTREME(ReduceMax)
NPU_LAB_EXTREME(ReduceMin)

}  // namespace AscendC
