// The plans that a host makes for the high-level APIs (tiling/library.h), and a kernel passes on.
//
// The emulator reads only the shape and the rows of one pass. A kernel that copies these structs
// gets on with ours as with the vendor's, but their sizes may differ.
#pragma once

#include "register/tilingdata_base.h"

namespace AscendC {

enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };

namespace tiling {

// srcM rows of srcK elements, splitM in a pass.
BEGIN_TILING_DATA_DEF(SoftMaxTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcM)
TILING_DATA_FIELD_DEF(uint32_t, srcK)
TILING_DATA_FIELD_DEF(uint32_t, srcSize)
TILING_DATA_FIELD_DEF(uint32_t, outMaxM)
TILING_DATA_FIELD_DEF(uint32_t, outMaxK)
TILING_DATA_FIELD_DEF(uint32_t, outMaxSize)
TILING_DATA_FIELD_DEF(uint32_t, splitM)
TILING_DATA_FIELD_DEF(uint32_t, splitK)
TILING_DATA_FIELD_DEF(uint32_t, splitSize)
TILING_DATA_FIELD_DEF(uint32_t, reduceM)
TILING_DATA_FIELD_DEF(uint32_t, reduceK)
TILING_DATA_FIELD_DEF(uint32_t, reduceSize)
TILING_DATA_FIELD_DEF(uint32_t, rangeM)
TILING_DATA_FIELD_DEF(uint32_t, tailM)
TILING_DATA_FIELD_DEF(uint32_t, tailSplitSize)
TILING_DATA_FIELD_DEF(uint32_t, tailReduceSize)
END_TILING_DATA_DEF

// bLength * sLength rows of hLength elements, oneTmpSize elements in a pass.
BEGIN_TILING_DATA_DEF(LayerNormTiling)
TILING_DATA_FIELD_DEF(uint32_t, bLength)
TILING_DATA_FIELD_DEF(uint32_t, sLength)
TILING_DATA_FIELD_DEF(uint32_t, hLength)
TILING_DATA_FIELD_DEF(uint32_t, originalHLength)
TILING_DATA_FIELD_DEF(uint32_t, inputXSize)
TILING_DATA_FIELD_DEF(uint32_t, meanVarSize)
TILING_DATA_FIELD_DEF(uint32_t, oneTmpSize)
TILING_DATA_FIELD_DEF(uint32_t, loopRound)
TILING_DATA_FIELD_DEF(uint32_t, inputTailSize)
TILING_DATA_FIELD_DEF(float, lastDimValueBack)
END_TILING_DATA_DEF

// For the LayerNorm that gives 1 / sqrt(variance + epsilon).
BEGIN_TILING_DATA_DEF(LayerNormSeparateTiling)
TILING_DATA_FIELD_DEF(uint32_t, aLength)
TILING_DATA_FIELD_DEF(uint32_t, rLength)
TILING_DATA_FIELD_DEF(uint32_t, oneTmpSize)
END_TILING_DATA_DEF

// bLength * sLength rows of hLength elements, mainBsLength in a pass.
BEGIN_TILING_DATA_DEF(RmsNormTiling)
TILING_DATA_FIELD_DEF(uint32_t, bLength)
TILING_DATA_FIELD_DEF(uint32_t, sLength)
TILING_DATA_FIELD_DEF(uint32_t, hLength)
TILING_DATA_FIELD_DEF(uint32_t, originalHLength)
TILING_DATA_FIELD_DEF(float, reciprocalOfHLength)
TILING_DATA_FIELD_DEF(uint32_t, mainBshLength)
TILING_DATA_FIELD_DEF(uint32_t, mainBsLength)
TILING_DATA_FIELD_DEF(uint32_t, mainBsLengthAlign)
TILING_DATA_FIELD_DEF(uint32_t, loopRound)
TILING_DATA_FIELD_DEF(uint32_t, inputTailPos)
TILING_DATA_FIELD_DEF(uint32_t, tailBshLength)
TILING_DATA_FIELD_DEF(uint32_t, tailBsLength)
END_TILING_DATA_DEF

// TopK takes its shape from a TopKInfo, so this only notes what was planned.
BEGIN_TILING_DATA_DEF(TopkTiling)
TILING_DATA_FIELD_DEF(uint32_t, tmpLocalSize)
TILING_DATA_FIELD_DEF(uint32_t, allDataSize)
TILING_DATA_FIELD_DEF(uint32_t, innerDataSize)
TILING_DATA_FIELD_DEF(uint32_t, sortRepeat)
END_TILING_DATA_DEF

}  // namespace tiling
}  // namespace AscendC

using namespace AscendC::tiling;
