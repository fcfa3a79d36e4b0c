// The words that Ascend C adds to C++, and its enumerations and constants.
#pragma once

#include <cfloat>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "npu_lab/numbers.h"

// A kernel, which the host can launch, and a function that runs on a core.
#define __global__ __attribute__((annotate("npu_lab.kernel"), used))
#define __aicore__ __attribute__((annotate("npu_lab.device")))
#define __host_aicore__ __aicore__
#define __host__
#define __forceinline__ inline
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

// Which kinds of core a kernel is built for.
#define NPU_LAB_KERNEL_TYPE(type) __attribute__((annotate("npu_lab.type." type)))
#define __vector__ __aicore__
#define __mix__(cube, vector) __aicore__ NPU_LAB_KERNEL_TYPE("KERNEL_TYPE_MIX_" #cube "_" #vector)
#define KERNEL_TASK_TYPE_DEFAULT(type) [](AscendC::KernelType) NPU_LAB_KERNEL_TYPE(#type) {}(type)
#define KERNEL_TASK_TYPE(key, type) KERNEL_TASK_TYPE_DEFAULT(type)
#define __schedmode__(mode)

// Which memory a pointer points into. Here its address says so.
#define __gm__
#define __ubuf__
#define GM_ADDR __gm__ uint8_t*

// The chip is an Ascend 910B, and the core a vector core.
#define __CCE_AICORE__ 220
#define __NPU_ARCH__ 2201
#define __DAV_C220_VEC__
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV

// The build of an operator sets ORIG_DTYPE_X to one of these, for use in #if. In host code they
// are the enumerators of graph/types.h.
#ifndef NPU_LAB_HOST
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_BF16 27
#endif

// On a form that the vendor has and we lack. Whole calls are in library/unsupported.py.
#define NPU_LAB_NOT_EMULATED __attribute__((unavailable("not emulated")))

using float32_t = float;
using float16_t = half;

enum pipe_t { PIPE_S = 0, PIPE_V = 1, PIPE_MTE2 = 4, PIPE_MTE3 = 5, PIPE_ALL = 6 };

enum event_t : int {
    EVENT_ID0,
    EVENT_ID1,
    EVENT_ID2,
    EVENT_ID3,
    EVENT_ID4,
    EVENT_ID5,
    EVENT_ID6,
    EVENT_ID7
};

enum KernelMetaType {
    KERNEL_TYPE_AIV_ONLY,
    KERNEL_TYPE_AIC_ONLY,
    KERNEL_TYPE_MIX_AIV_1_0,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
};

namespace AscendC {

using KernelType = KernelMetaType;
using TEventID = int8_t;

// VECIN, VECOUT and VECCALC are all UB. The position only chooses a queue's flags.
enum class TPosition { GM = 0, VECIN = 9, VECOUT = 10, VECCALC = 11, LCM = VECCALC, MAX = 12 };
using QuePosition = TPosition;

enum class Hardware { GM, UB };

// In P_Q, pipe P sets the flag and pipe Q waits for it.
enum class HardEvent : uint8_t {
    MTE2_V = 4,
    V_MTE2 = 5,
    MTE3_V = 6,
    V_MTE3 = 7,
    V_V = 10,
    MTE3_MTE2 = 19,
    MTE2_MTE3 = 20,
    S_V = 21,
    V_S = 22,
    S_MTE2 = 23,
    MTE2_S = 24,
    S_MTE3 = 25,
    MTE3_S = 26,
};

enum class RoundMode : uint8_t {
    CAST_NONE,  // for exact casts; otherwise as CAST_RINT
    CAST_RINT,  // to nearest, ties to even
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,  // to nearest, ties away from zero
    CAST_TRUNC,
    CAST_ODD,  // truncate, then set the last bit if anything was lost
};

// UB is addressed in blocks of 32 bytes, and one repeat of an instruction covers eight of them.
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint8_t ONE_BLK_HALF_NUM = 16;
constexpr uint8_t ONE_BLK_FLOAT_NUM = 8;
constexpr uint8_t ONE_REPEAT_HALF_SIZE = 128;
constexpr uint8_t ONE_REPEAT_FLOAT_SIZE = 64;
constexpr uint8_t ONE_BYTE_BIT_SIZE = 8;
constexpr uint8_t MAX_REPEAT_TIMES = 255;
constexpr int32_t DEFAULT_BLK_NUM = 8;
constexpr int32_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr uint8_t HALF_DEFAULT_REPEAT_STRIDE = 4;
constexpr uint32_t DEFAULT_C0_SIZE = 32;
constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024;
constexpr uint32_t TOTAL_VEC_LOCAL_SIZE = 184 * 1024;  // what Select and its kin leave free

// The bits of floats that are no finite number.
constexpr uint32_t F32_INF = 0x7f800000;
constexpr uint32_t F32_NEG_INF = 0xff800000;
constexpr uint32_t F32_NAN = 0x7fc00000;

// With isSetMask = false, an instruction ignores its mask argument and uses SetVectorMask's.
constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};

// Ascend C's own spellings of the standard type traits.
template <class A, class B>
using IsSameType = std::is_same<A, B>;

template <class T, class... Choices>
constexpr bool SupportType()
{
    return (std::is_same_v<T, Choices> || ...);
}

template <bool condition, class Then, class Else>
using Conditional = std::conditional<condition, Then, Else>;

template <class T>
using PrimT = T;

namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::false_type, std::integral_constant, std::true_type;
using std::is_floating_point, std::is_floating_point_v;
using std::is_integral, std::is_integral_v, std::is_same, std::is_same_v;
}  // namespace Std

}  // namespace AscendC
