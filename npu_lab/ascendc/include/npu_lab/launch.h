// How a host program launches a kernel. Every file of a program includes this first.
#pragma once

#include <stdint.h>

#include <initializer_list>
#include <type_traits>

#include "npu_lab/import.h"

namespace npu_lab {

// `add<<<8, nullptr, stream>>>(x, y)` is rewritten as `Configure(8, nullptr, stream), add(x, y)`.
// The call then hands its arguments to Python (toolchain/instrument.py).
NPU_LAB_IMPORT("configure") void NpuLabConfigure(uint32_t blocks, void* stream);

// The second value is not used on this chip. People write nullptr or 0 there.
template <class Unused = int>
void Configure(uint32_t blocks, Unused = {}, void* stream = nullptr)
{
    NpuLabConfigure(blocks, stream);
}

// An argument of a call whose parameters only Python knows.
struct Value {
    template <class T>
    Value(const T& value)
    {
        if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, __fp16>) {
            kind = 'f', word = __builtin_bit_cast(int64_t, static_cast<double>(value));
        } else if constexpr (std::is_class_v<T>) {
            kind = 's', word = reinterpret_cast<int64_t>(&value);
        } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            kind = 'i', word = static_cast<int64_t>(value);
        } else {
            kind = 'p', word = reinterpret_cast<int64_t>(static_cast<const void*>(value));
        }
    }

    int64_t kind, word;
};

NPU_LAB_IMPORT("launch_by_name")
void NpuLabLaunchByName(const char* name, const Value* values, int64_t count);

// The function that the vendor's build writes for each kernel, in aclrtlaunch_NAME.h.
struct Launcher {
    template <class... Arguments>
    uint32_t operator()(uint32_t blocks, void* stream, const Arguments&... arguments) const
    {
        const std::initializer_list<Value> values{Value(arguments)...};
        NpuLabConfigure(blocks, stream);
        NpuLabLaunchByName(name, values.begin(), values.size());
        return 0;
    }

    const char* name;
};

}  // namespace npu_lab

#define ACLRT_LAUNCH_KERNEL(kernel) (npu_lab::Launcher{#kernel})
