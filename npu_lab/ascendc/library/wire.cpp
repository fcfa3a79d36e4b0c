// The buffer in which a kernel's calls wait until Python carries them out.
//
// A call is the learner's mark, the address of the call's name, two words that hold a letter for
// each argument, and then the arguments' own words.
#include "npu_lab/wire.h"

#include "npu_lab/import.h"

// Carries out every call in the buffer, empties it, and returns the result of the last one.
NPU_LAB_IMPORT("flush") int64_t Flush();

extern "C" int64_t npu_lab_mark;

namespace npu_lab {

constexpr int64_t CAPACITY = 4096;
constexpr int64_t LONGEST_CALL = 4 + 16 * 4;

struct Wire {
    int64_t used;
    int64_t words[CAPACITY];
};

Block block;
static Wire wire;
static int64_t handles;

Argument::Argument(char letter, int64_t word) : letter(letter), count(1), words{word} {}

Argument::Argument(double value) : Argument('f', __builtin_bit_cast(int64_t, value)) {}

Argument::Argument(bfloat16_t value) : Argument(static_cast<double>(static_cast<float>(value))) {}

Argument::Argument(const char* text) : Argument('s', reinterpret_cast<int64_t>(text)) {}

Argument::Argument(const void* address) : Argument('u', reinterpret_cast<int64_t>(address)) {}

Argument::Argument(const Local& tensor)
    : letter('L'), count(4), words{tensor.dtype, tensor.handle, tensor.offset, tensor.origin}
{
}

Argument::Argument(const Global& tensor)
    : letter('G'),
      count(3),
      words{tensor.dtype, static_cast<int64_t>(tensor.address), tensor.bypass}
{
}

Argument::Argument(const Mask& mask)
    : letter(mask.isBits ? 'B' : 'i'),
      count(mask.isBits ? 2 : 1),
      words{static_cast<int64_t>(mask.low), static_cast<int64_t>(mask.high)}
{
}

void Send(const char* name, std::initializer_list<Argument> arguments)
{
    if (wire.used > CAPACITY - LONGEST_CALL) {
        Flush();
    }
    int64_t* call = wire.words + wire.used;
    call[0] = npu_lab_mark;
    call[1] = reinterpret_cast<int64_t>(name);
    call[2] = call[3] = 0;
    char* letter = reinterpret_cast<char*>(call + 2);
    int64_t* word = call + 4;
    for (const Argument& argument : arguments) {
        *letter++ = argument.letter;
        for (int i = 0; i < argument.count; i++) {
            *word++ = argument.words[i];
        }
    }
    wire.used = word - wire.words;
}

int64_t Ask(const char* name, std::initializer_list<Argument> arguments)
{
    Send(name, arguments);
    return Flush();
}

int64_t NewHandle() { return ++handles; }

}  // namespace npu_lab

NPU_LAB_EXPORT("npu_lab_wire") void* WireAddress() { return &npu_lab::wire; }

NPU_LAB_EXPORT("npu_lab_block") void* BlockAddress() { return &npu_lab::block; }

// A kernel that includes <cassert> or <cstdio> ends up calling these two of the C library's.
extern "C" __attribute__((weak)) void __assert_fail(const char* condition, const char*, int,
                                                    const char*)
{
    npu_lab::Ask("assert", {condition});
    __builtin_trap();
}

extern "C" __attribute__((weak)) int printf(const char* format, ...)
{
    return npu_lab::Ask("printf", {format});
}
