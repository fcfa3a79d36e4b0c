// Printing from a kernel, and stopping it. As on a board, the text appears after the launch.
#pragma once

#include "ascendc/tensor.h"

extern "C" __attribute__((noreturn)) void __assert_fail(const char*, const char*, int, const char*);

#define ascendc_assert(condition, ...) \
    ((condition) ? (void)0 : __assert_fail(#condition, "", 0, ""))
#undef assert
#define assert ascendc_assert

// These serve the vendor's CPU mode only. A board's build drops them unread, and so do we.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define KERNEL_LOG(...)

#ifdef NPU_LAB_HOST
extern "C" int printf(const char* format, ...);
#endif

namespace AscendC {

// Each value keeps its own type, so %d suits any integer and %f any float.
template <class... Values>
int printf(const char* format, Values... values)
{
#ifdef NPU_LAB_HOST
    if (npu_lab::block.count == 0) {  // The host is calling, after `using namespace AscendC`.
        return ::printf(format, values...);
    }
#endif
    (npu_lab::Send("printf.value", {values}), ...);
    return npu_lab::Ask("printf", {format});
}

template <class... Values>
void PRINTF(const char* format, Values... values)
{
    AscendC::printf(format, values...);
}

// Prints a tensor's first `count` elements, under the number `label`.
#define NPU_LAB_DUMP(Tensor) \
    template <class T> \
    void DumpTensor(const Tensor<T>& tensor, uint32_t label, uint32_t count, \
                    const ShapeInfo& = {}) \
    { \
        npu_lab::Send("DumpTensor", {tensor, label, count}); \
    } \
    template <class T> \
    void DumpAccChkPoint(const Tensor<T>& tensor, uint32_t label, uint32_t first, uint32_t count) \
    { \
        DumpTensor(tensor[first], label, count); \
    }

NPU_LAB_DUMP(LocalTensor)
NPU_LAB_DUMP(GlobalTensor)

[[noreturn]] inline void Trap() { __builtin_trap(); }

}  // namespace AscendC

// In a whole program, the name belongs to the host's printf.
#ifndef NPU_LAB_HOST
using AscendC::printf;
#endif
using AscendC::PRINTF;
