// Sorting. It writes records of 8 bytes, a score and its uint32_t index, largest score first.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4;

template <class T>
struct MrgSortSrcList {
    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second,
                   const LocalTensor<T>& third, const LocalTensor<T>& fourth)
        : src1(first), src2(second), src3(third), src4(fourth)
    {
    }

    LocalTensor<T> src1, src2, src3, src4;
};

// The lengths count records. `validBit` is 3, 7 or 15 for two, three or four lists.
struct MrgSort4Info {
    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t lengths[], bool suspends, uint16_t lists, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(suspends),
          validBit(lists),
          repeatTimes(repeats)
    {
    }

    uint16_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};

// Each repeat sorts 32 scores. The repeats are not merged.
template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0,
            const LocalTensor<uint32_t>& src1, int32_t repeatTime)
{
    npu_lab::Send("Sort32", {dst, src0, src1, repeatTime});
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& p)
{
    // A list that takes no part need not have a buffer.
    const LocalTensor<T>& third = p.validBit & 4 ? src.src3 : src.src1;
    const LocalTensor<T>& fourth = p.validBit & 8 ? src.src4 : src.src1;
    const uint16_t* lengths = p.elementLengths;
    npu_lab::Send("MrgSort",
                  {dst, src.src1, src.src2, third, fourth, p.validBit, p.repeatTimes,
                   p.ifExhaustedSuspension, lengths[0], lengths[1], lengths[2], lengths[3]});
}

// How many records the last merge took from each list.
inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth)
{
    const uint64_t counts = npu_lab::Ask("GetMrgSortResult");
    first = counts, second = counts >> 16, third = counts >> 32, fourth = counts >> 48;
}

template <class T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& sortList,
             const uint16_t elementCountList[], uint32_t sortedNum[], uint16_t validBit,
             int32_t repeatTime)
{
    MrgSort(dst, sortList,
            MrgSort4Info(elementCountList, isExhaustedSuspension, validBit, repeatTime));
    if constexpr (isExhaustedSuspension) {
        uint16_t counts[MRG_SORT_ELEMENT_LEN];
        GetMrgSortResult(counts[0], counts[1], counts[2], counts[3]);
        for (int list = 0; list < MRG_SORT_ELEMENT_LEN; list++) {
            sortedNum[list] = counts[list];
        }
    }
}

// Sorts 32 * repeatTime scores: into one list if `isFullSort`, and else in runs of 32.
template <class T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& concat,
          const LocalTensor<uint32_t>& index, const LocalTensor<T>& tmp, int32_t repeatTime)
{
    npu_lab::Send("Sort", {dst, concat, index, tmp, repeatTime, isFullSort});
}

// On this chip nothing moves: `concat` becomes another name for `src`.
template <class T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t)
{
    concat = src;
}

// Splits 32 records a repeat into their scores and their indices.
template <class T>
void Extract(const LocalTensor<T>& dstValue, const LocalTensor<uint32_t>& dstIndex,
             const LocalTensor<T>& sorted, int32_t repeatTime)
{
    npu_lab::Send("Extract", {dstValue, dstIndex, sorted, repeatTime});
}

// The elements of T that so many records take.
template <class T>
constexpr uint32_t GetSortLen(uint32_t records)
{
    return records * (8 / sizeof(T));
}

template <class T>
constexpr uint32_t GetSortOffset(uint32_t records)
{
    return GetSortLen<T>(records);
}

// Only other Ascend chips have these. The emulator says what to use in their place.
#define NPU_LAB_ABSENT(Name) \
    template <class T = void, class... Arguments> \
    void Name(const Arguments&...) \
    { \
        npu_lab::Send(#Name); \
    }

NPU_LAB_ABSENT(MrgSort4)
NPU_LAB_ABSENT(RpSort16)
NPU_LAB_ABSENT(ProposalConcat)
NPU_LAB_ABSENT(ProposalExtract)
NPU_LAB_ABSENT(Scatter)

}  // namespace AscendC
