// What a host asks about the high-level APIs: how much scratch each needs, and its tiling.
//
// Less than the least is an error, and more than the most gains nothing. The sizes follow the
// vendor's formulas as far as we know them, and are those of our own routines (npu_lab/library).
// A `Shape` is a ge::Shape. It is a template parameter so that a kernel may include this file too.
#pragma once

#include "ascendc/library_tiling.h"

namespace ge {
class Shape;
}

namespace optiling {
using namespace AscendC::tiling;
}

namespace npu_lab::sizes {

constexpr uint32_t BLOCK = 32;
constexpr uint32_t REPEAT = 256;

constexpr uint32_t Up(uint32_t size, uint32_t unit = BLOCK)
{
    return (size + unit - 1) / unit * unit;
}
constexpr uint32_t Least(uint32_t a, uint32_t b) { return a < b ? a : b; }
constexpr uint32_t Most(uint32_t a, uint32_t b) { return a > b ? a : b; }

// The product of the axes from `first` up to `stop`.
template <class Shape>
uint32_t Product(const Shape& shape, size_t first = 0, size_t stop = SIZE_MAX)
{
    uint32_t product = 1;
    for (size_t axis = first; axis < stop && axis < shape.GetDimNum(); axis++) {
        product *= shape.GetDim(axis);
    }
    return product;
}

struct Matrix {
    uint32_t rows;
    uint32_t columns;
};

// All the axes before the one that holds a row count as rows.
template <class Shape>
Matrix AsMatrix(const Shape& shape, size_t lastAxis = SIZE_MAX)
{
    const size_t axis = lastAxis < shape.GetDimNum() ? lastAxis : shape.GetDimNum() - 1;
    return {Most(1, Product(shape, 0, axis)), Most(1, Product(shape, axis, axis + 1))};
}

// An elementwise routine keeps `copies` of a piece of its input, and a piece is at least a repeat.
template <class Shape>
void Elementwise(const Shape& shape, uint32_t typeSize, uint32_t copies, uint32_t& most,
                 uint32_t& least)
{
    least = copies * REPEAT;
    most = copies * Most(REPEAT, Up(Product(shape), 16) * typeSize);
}

constexpr uint32_t SoftMaxRow(uint32_t k, uint32_t typeSize)
{
    return 4 * (Up(k, BLOCK / typeSize) + BLOCK / typeSize + 64);
}

constexpr uint32_t LayerNormRow(uint32_t h, uint32_t typeSize, bool isReuseSource)
{
    return (isReuseSource && typeSize == 4 ? 2 : 3) * 4 * Up(h, BLOCK / typeSize);
}

constexpr uint32_t LayerNormRows(Matrix x, uint32_t bytes, uint32_t typeSize, bool isReuseSource)
{
    const uint32_t room = bytes - Least(bytes, 2 * Up(4 * x.rows));
    return Most(1, Least(x.rows, room / LayerNormRow(x.columns, typeSize, isReuseSource)));
}

constexpr uint32_t RmsNormBytes(uint32_t rows, uint32_t h, uint32_t typeSize)
{
    return 4 * (4 / typeSize * rows * Up(h, BLOCK / typeSize) + Up(rows, 8));
}

constexpr bool IsBasicBlock(Matrix x)
{
    return x.columns % 64 == 0 && x.columns < 2048 && x.rows % 8 == 0;
}

}  // namespace npu_lab::sizes

namespace AscendC {

#define NPU_LAB_SIZES(Name, copiesOfFloat, copiesOfHalf) \
    template <class Shape = ge::Shape> \
    void Name(const Shape& srcShape, uint32_t typeSize, bool, uint32_t& maxValue, \
              uint32_t& minValue) \
    { \
        const uint32_t copies = typeSize == 4 ? copiesOfFloat : copiesOfHalf; \
        npu_lab::sizes::Elementwise(srcShape, typeSize, copies, maxValue, minValue); \
    }

NPU_LAB_SIZES(GetSigmoidMaxMinTmpSize, 1, 1)
NPU_LAB_SIZES(GetSiluTmpSize, 0, 0)
NPU_LAB_SIZES(GetTanhMaxMinTmpSize, 1, 4)
NPU_LAB_SIZES(GetErfMaxMinTmpSize, 3, 8)
NPU_LAB_SIZES(GetXorMaxMinTmpSize, 1, 1)

template <class Shape = ge::Shape>
void GetSwiGLUMaxMinTmpSize(const Shape& srcShape, uint32_t typeSize, uint32_t& maxValue,
                            uint32_t& minValue, bool)
{
    npu_lab::sizes::Elementwise(srcShape, typeSize, typeSize == 4 ? 0 : 6, maxValue, minValue);
}

template <class Shape = ge::Shape>
void GetGeluMaxMinTmpSize(const Shape& srcShape, uint32_t, uint32_t& maxValue, uint32_t& minValue)
{
    npu_lab::sizes::Elementwise(srcShape, sizeof(float), 3, maxValue, minValue);
}

template <class Shape = ge::Shape>
uint32_t GetGeluMaxTmpSize(const Shape& srcShape, uint32_t typeSize)
{
    uint32_t most, least;
    GetGeluMaxMinTmpSize(srcShape, typeSize, most, least);
    return most;
}

template <class Shape = ge::Shape>
uint32_t GetGeluMinTmpSize(const Shape&, uint32_t)
{
    return 3 * npu_lab::sizes::REPEAT;
}

template <class Shape = ge::Shape>
void GetAscendQuantMaxMinTmpSize(const Shape& srcShape, uint32_t, uint32_t& maxValue,
                                 uint32_t& minValue)
{
    using namespace npu_lab::sizes;
    minValue = 2 * REPEAT;
    maxValue = Most(minValue, 2 * Up(Product(srcShape)));
}

template <class Platform, class Shape = ge::Shape>
void GetBroadCastMaxMinTmpSize(const Platform&, const Shape& srcShape, const Shape& dstShape,
                               uint32_t typeSize, bool, uint32_t& maxValue, uint32_t& minValue)
{
    using namespace npu_lab::sizes;
    const uint32_t given = Product(srcShape), count = Product(dstShape), size = Most(2, typeSize);
    minValue = maxValue = typeSize == 1 ? Up(2 * given) + Up(2 * count) : 0;
    if (given == 1 || given == count) {
        return;
    }
    const Matrix y = AsMatrix(dstShape);
    const uint32_t row = BLOCK + (y.columns * size % BLOCK ? Up(y.columns * size) : 0);
    const bool alongRows = AsMatrix(srcShape).columns == 1;
    minValue += alongRows ? row * BLOCK / size : BLOCK;
    maxValue += alongRows ? row * Up(y.rows, BLOCK / size) : BLOCK;
}

template <class Shape = ge::Shape>
uint32_t GetSoftMaxMinTmpSize(const Shape& srcShape, uint32_t typeSize, bool)
{
    return npu_lab::sizes::SoftMaxRow(npu_lab::sizes::AsMatrix(srcShape).columns, typeSize);
}

template <class Shape = ge::Shape>
uint32_t GetSoftMaxMaxTmpSize(const Shape& srcShape, uint32_t typeSize, bool)
{
    return npu_lab::sizes::AsMatrix(srcShape).rows *
           GetSoftMaxMinTmpSize(srcShape, typeSize, false);
}

// As many rows in a pass as fit, cut to a multiple of 8 if more than 8 fit but not all.
template <class Shape = ge::Shape>
void SoftMaxTilingFunc(const Shape& srcShape, uint32_t typeSize, uint32_t localWorkSpaceSize,
                       SoftMaxTiling& t)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape);
    const uint32_t fit = Most(1, localWorkSpaceSize / SoftMaxRow(x.columns, typeSize));
    t.srcM = t.outMaxM = x.rows;
    t.srcK = t.splitK = x.columns;
    t.outMaxK = t.reduceK = BLOCK / typeSize;
    t.splitM = t.reduceM = fit >= x.rows ? x.rows : fit > 8 ? fit / 8 * 8 : fit;
    t.rangeM = t.srcM / t.splitM;
    t.tailM = t.srcM % t.splitM;
    t.srcSize = t.srcM * t.srcK;
    t.outMaxSize = t.srcM * t.outMaxK;
    t.splitSize = t.splitM * t.srcK;
    t.reduceSize = t.splitM * t.reduceK;
    t.tailSplitSize = t.tailM * t.srcK;
    t.tailReduceSize = t.tailM * t.reduceK;
}

// The shape is {B, S, H, H without its padding}.
template <class Shape = ge::Shape>
void GetLayerNormMaxMinTmpSize(const Shape& srcShape, uint32_t typeSize, bool isReuseSource,
                               uint32_t& maxValue, uint32_t& minValue)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape, 2);
    const uint32_t row = LayerNormRow(x.columns, typeSize, isReuseSource);
    minValue = 2 * Up(4 * x.rows) + row;
    maxValue = 2 * Up(4 * x.rows) + row * x.rows;
}

template <class Shape = ge::Shape>
void GetLayerNormNDTilingInfo(const Shape& srcShape, uint32_t stackBufferSize, uint32_t typeSize,
                              bool isReuseSource, LayerNormTiling& t)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape, 2);
    t.bLength = srcShape.GetDimNum() > 2 ? srcShape.GetDim(0) : 1;
    t.sLength = x.rows / Most(1, t.bLength);
    t.hLength = x.columns;
    t.originalHLength = srcShape.GetDimNum() > 3 ? srcShape.GetDim(3) : x.columns;
    t.inputXSize = x.rows * x.columns;
    t.meanVarSize = x.rows;
    t.oneTmpSize = LayerNormRows(x, stackBufferSize, typeSize, isReuseSource) * x.columns;
    t.loopRound = t.inputXSize / t.oneTmpSize;
    t.inputTailSize = t.inputXSize % t.oneTmpSize;
    t.lastDimValueBack = 1.0f / t.originalHLength;
}

// These two are for the LayerNorm that gives 1 / sqrt(variance + epsilon). The shape is {A, R}.
template <class Shape = ge::Shape>
void GetLayerNormMaxMinTmpSize(const Shape& srcShape, uint32_t typeSize, bool isReuseSource, bool,
                               bool, uint32_t& maxValue, uint32_t& minValue)
{
    GetLayerNormMaxMinTmpSize(srcShape, typeSize, isReuseSource, maxValue, minValue);
}

template <class Shape = ge::Shape>
void GetLayerNormNDTilingInfo(const Shape& srcShape, uint32_t stackBufferSize, uint32_t typeSize,
                              bool isReuseSource, bool, LayerNormSeparateTiling& t)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape, 2);
    t.aLength = x.rows;
    t.rLength = x.columns;
    t.oneTmpSize = LayerNormRows(x, stackBufferSize, typeSize, isReuseSource) *
                   Up(x.columns, BLOCK / typeSize);
}

// False if the shape is no basic block, though it was said to be one.
template <class Shape = ge::Shape>
bool GetRmsNormMaxMinTmpSize(const Shape& srcShape, uint32_t typeSize, uint32_t& maxValue,
                             uint32_t& minValue, bool isBasicBlock = false)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape);
    minValue = RmsNormBytes(1, x.columns, typeSize);
    maxValue = RmsNormBytes(x.rows, x.columns, typeSize);
    return !isBasicBlock || IsBasicBlock(x);
}

// False too if not even one row fits.
template <class Shape = ge::Shape>
bool GetRmsNormTilingInfo(const Shape& srcShape, const Shape& originSrcShape,
                          uint32_t stackBufferByteSize, uint32_t typeSize, RmsNormTiling& t,
                          bool isBasicBlock = false)
{
    using namespace npu_lab::sizes;
    const Matrix x = AsMatrix(srcShape);
    uint32_t rows = isBasicBlock ? x.rows : Least(x.rows, 255);
    while (rows && RmsNormBytes(rows, x.columns, typeSize) > stackBufferByteSize) {
        rows--;
    }
    if (rows == 0 || (isBasicBlock && !IsBasicBlock(x))) {
        return false;
    }
    t.bLength = srcShape.GetDimNum() > 2 ? srcShape.GetDim(0) : 1;
    t.sLength = x.rows / Most(1, t.bLength);
    t.hLength = x.columns;
    t.originalHLength = AsMatrix(originSrcShape).columns;
    t.reciprocalOfHLength = 1.0f / t.originalHLength;
    t.mainBsLength = isBasicBlock && rows > 8 ? rows / 8 * 8 : rows;
    t.mainBsLengthAlign = Up(t.mainBsLength, 8);
    t.mainBshLength = t.mainBsLength * x.columns;
    t.loopRound = x.rows / t.mainBsLength;
    t.tailBsLength = x.rows % t.mainBsLength;
    t.tailBshLength = t.tailBsLength * x.columns;
    t.inputTailPos = x.rows * x.columns - t.tailBshLength;
    return true;
}

template <class Platform>
bool GetTopKMaxMinTmpSize(const Platform&, int32_t inner, int32_t outter, bool, bool isInitIndex,
                          TopKMode mode, bool isLargest, uint32_t, uint32_t& maxValue,
                          uint32_t& minValue)
{
    const bool isSmall = mode == TopKMode::TOPK_NSMALL;
    maxValue = minValue = isSmall ? 64 + inner * outter * (8 + 4 * !isInitIndex + 4 * !isLargest)
                                  : inner * (isInitIndex ? 16 : 20);
    return outter > 0 && inner > 0 && inner % 32 == 0 && inner <= (isSmall ? 32 : 4096);
}

template <class Platform>
bool TopKTilingFunc(const Platform& platform, int32_t inner, int32_t outter, int32_t k,
                    uint32_t typeSize, bool isInitIndex, TopKMode mode, bool isLargest,
                    TopkTiling& t)
{
    uint32_t bytes;
    const bool fits = GetTopKMaxMinTmpSize(platform, inner, outter, false, isInitIndex, mode,
                                           isLargest, typeSize, bytes, bytes);
    t.tmpLocalSize = bytes / typeSize;
    t.allDataSize = inner * outter;
    t.innerDataSize = inner * 8 / typeSize;
    t.sortRepeat = inner / 32;
    return fits && k >= 1 && k <= inner;
}

template <class Platform>
uint32_t GetSortTmpSize(const Platform&, uint32_t elemCount, uint32_t)
{
    return 8 * elemCount;
}

template <class Platform>
uint32_t GetConcatTmpSize(const Platform&, uint32_t, uint32_t)
{
    return 0;
}

}  // namespace AscendC
