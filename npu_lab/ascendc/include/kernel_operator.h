// Ascend C for the vector core, as npu-lab emulates it.
//
// This is not the vendor's header. We wrote it from the documented interface, and the vendor's
// compiler has never seen it. Its functions compute nothing: each one sends its arguments to the
// emulator (npu_lab/wire.h), which checks them, carries the instruction out and records it.
#pragma once

#include "ascendc/activations.h"  // Sigmoid, Gelu, AscendQuant, Broadcast...
#include "ascendc/basics.h"       // qualifiers, number types, enumerations, constants
#include "ascendc/bitwise.h"      // And, ShiftLeft, CreateVecIndex...
#include "ascendc/copy.h"         // DataCopy, DataCopyPad, atomics
#include "ascendc/debug.h"        // printf, DumpTensor, assert
#include "ascendc/dequantise.h"   // CastDeq
#include "ascendc/elementwise.h"  // Add, Exp, Muls, Cast, Duplicate...
#include "ascendc/fused.h"        // AddRelu, MulCast...
#include "ascendc/gather.h"       // Gather, Gatherb, GatherMask
#include "ascendc/pipe.h"         // TPipe, TQue, TBuf
#include "ascendc/reduce.h"       // ReduceSum, WholeReduceMax...
#include "ascendc/rows.h"         // SoftMax, LayerNorm, RmsNorm, TopK
#include "ascendc/scalar.h"       // GetBlockIdx, and arithmetic on single numbers
#include "ascendc/select.h"       // Compare, Select
#include "ascendc/sort.h"         // Sort32, MrgSort, Sort, Extract
#include "ascendc/sync.h"         // flags and barriers
#include "ascendc/tensor.h"       // LocalTensor, GlobalTensor
#include "ascendc/tiling.h"       // GET_TILING_DATA, TILING_KEY_IS, workspaces
#include "ascendc/transpose.h"    // Transpose, TransDataTo5HD

// The namespace's name in the first releases.
namespace tik2 {
using namespace AscendC;
}
