// How a call gets from a kernel to the emulator.
//
// `Send("Add", {dst, a, b, count})` appends a few 64-bit words to a buffer and returns at once.
// Python reads them (ascendc/wire.py) when the buffer is full, when the kernel ends, or when the
// kernel needs an answer and calls `Ask`. The lab knows the learner's line without being told.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <initializer_list>
#include <type_traits>

#include "npu_lab/numbers.h"

namespace npu_lab {

// What the launch tells each block. Python fills it in.
struct Block {
    int64_t index;
    int64_t count;
    int64_t tilingKey;
    uint8_t* workspace;
};
extern Block block;

// A view of a buffer in UB. Offsets are in bytes from the start of what `handle` names.
struct Local {
    int64_t dtype;
    int64_t handle;
    int64_t offset;
    int64_t origin;  // the offset of the tensor that this one was sliced from
};

struct Global {
    int64_t dtype;
    uintptr_t address;
    int64_t bypass;  // the directions that skip the L2 cache, as CacheRwMode
};

// Which lanes of each repeat take part: either the first so many, or one bit for each lane.
struct Mask {
    template <class T, std::enable_if_t<std::is_convertible_v<T, uint64_t>, int> = 0>
    Mask(T lanes) : isBits(false), low(static_cast<uint64_t>(lanes)), high(0)
    {
    }
    Mask(const uint64_t bits[]) : isBits(true), low(bits[0]), high(bits[1]) {}

    bool isBits;
    uint64_t low;
    uint64_t high;
};

// One argument on the wire. Its letter tells Python how to read its words.
struct Argument {
    template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0>
    Argument(T value)
        : Argument(std::is_same_v<T, uint64_t> ? 'u' : 'i', static_cast<int64_t>(value))
    {
    }
    Argument(double value);
    Argument(bfloat16_t value);
    Argument(const char* text);
    Argument(const void* address);
    Argument(const Local& tensor);
    Argument(const Global& tensor);
    Argument(const Mask& mask);
    Argument(char letter, int64_t word);

    char letter;
    int count;
    int64_t words[4];
};

// At most 16 arguments. `name` must be a literal, since Python remembers it by its address.
void Send(const char* name, std::initializer_list<Argument> arguments = {});

// Sends the call, and waits for its result.
int64_t Ask(const char* name, std::initializer_list<Argument> arguments = {});

// The kernel numbers its own tensors and queues, so AllocTensor need not wait for an answer.
int64_t NewHandle();

// The number whose bits Python sent back.
template <class T>
T FromBits(int64_t bits)
{
    T value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T>
uint64_t ToBits(T value)
{
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

}  // namespace npu_lab
