// Every access through a pointer in the learner's code comes here first (toolchain/instrument.py).
//
// The program's own memory holds its stack and its variables. Any other address is Python's to
// answer: it is in global memory, or it is a bad pointer.
#include <stddef.h>
#include <stdint.h>

#include "npu_lab/import.h"

NPU_LAB_IMPORT("read") void ReadElsewhere(const void* address, size_t size, void* into);
NPU_LAB_IMPORT("write") void WriteElsewhere(void* address, size_t size, const void* source);

namespace {

// Address 0 is ordinary memory in WebAssembly, at the far end of the stack. We disown the lowest
// addresses unless the stack has grown into them. They are null pointers, or point into UB.
constexpr uintptr_t FIRST_OWN_ADDRESS = 256 * 1024;
constexpr size_t PAGE_BYTES = 65536;

// A value from elsewhere waits here while the program reads or writes it.
alignas(16) unsigned char parcel[256];

// Python also answers for these addresses. A copy between the host and the device is using them.
struct {
    uintptr_t start, stop;
} watched;

bool IsOwn(const void* pointer, size_t size)
{
    const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
    const size_t end = __builtin_wasm_memory_size(0) * PAGE_BYTES;
    const bool isHighEnough = address >= FIRST_OWN_ADDRESS || pointer >= __builtin_frame_address(0);
    const bool isWatched = address < watched.stop && address + size > watched.start;
    return isHighEnough && !isWatched && address <= end && size <= end - address;
}

// One counter for each page, or null in a kernel. host/limits.py measures progress by them.
uint64_t* accessCounts;

template <typename T>
T* CountAccess(T* address)
{
    if (accessCounts) {
        ++accessCounts[reinterpret_cast<uintptr_t>(address) / PAGE_BYTES];
    }
    return address;
}

size_t Smaller(size_t a, size_t b) { return a < b ? a : b; }

}  // namespace

NPU_LAB_EXPORT("npu_lab_watched") void* WatchedAddress() { return &watched; }
NPU_LAB_EXPORT("npu_lab_count_accesses") void SetCounters(uint64_t* table) { accessCounts = table; }

extern "C" {

// The number of the learner's step that is running.
int64_t npu_lab_mark;

// Returns where to read the value from.
const void* npu_lab_load(const void* address, size_t size)
{
    if (IsOwn(address, size)) {
        return CountAccess(address);
    }
    ReadElsewhere(address, size, parcel);
    return parcel;
}

// Returns where to write the value. npu_lab_stored follows once it is there.
void* npu_lab_store(void* address, size_t size)
{
    return IsOwn(address, size) ? CountAccess(address) : parcel;
}

void npu_lab_stored(void* address, size_t size)
{
    if (!IsOwn(address, size)) {
        WriteElsewhere(address, size, parcel);
    }
}

// The copy of a struct or an array.
void npu_lab_move(char* target, const char* source, size_t size)
{
    if (size == 0 || (IsOwn(target, size) && IsOwn(source, size))) {
        __builtin_memmove(size ? CountAccess(target) : target, source, size);
        return;
    }
    for (size_t done = 0; done < size; done += sizeof parcel) {
        const size_t part = Smaller(size - done, sizeof parcel);
        __builtin_memmove(npu_lab_store(target + done, part), npu_lab_load(source + done, part),
                          part);
        npu_lab_stored(target + done, part);
    }
}

void npu_lab_fill(char* target, char byte, size_t size)
{
    if (IsOwn(target, size)) {
        __builtin_memset(target, byte, size);
        return;
    }
    __builtin_memset(parcel, byte, sizeof parcel);
    for (size_t done = 0; done < size; done += sizeof parcel) {
        WriteElsewhere(target + done, Smaller(size - done, sizeof parcel), parcel);
    }
}

}  // extern "C"
