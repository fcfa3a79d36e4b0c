// How an operator's host code tells Python what it declares and decides (operators/host.py).
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npu_lab/import.h"

NPU_LAB_IMPORT("note") void NpuLabNote(const char* what, int64_t value);
NPU_LAB_IMPORT("declare")
void NpuLabDeclare(const char* op, const char* part, const char* name, const char* key,
                   const void* value, size_t bytes);

namespace npu_lab {

// Python keeps the value, and the learner's line.
inline uint32_t Note(const char* what, int64_t value = 0)
{
    NpuLabNote(what, value);
    return 0;
}

// The build describes a kernel's parameters, and a call to one goes to Python. So by passing for a
// kernel, this shows Python the fields of the struct that the host is filling in. Its second
// annotation says that there is nothing to launch.
template <class T>
__attribute__((annotate("npu_lab.kernel"), annotate("npu_lab.shows"))) void ShowStruct(
    [[maybe_unused]] const T* tiling)
{
}

}  // namespace npu_lab
