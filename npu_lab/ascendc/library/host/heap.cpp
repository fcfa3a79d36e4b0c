// malloc and new. Each size is rounded up to a power of two, and freed pieces are reused.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <new>

#include "npu_lab/import.h"

extern "C" char __heap_base;

// These apply the limits of host/limits.py.
NPU_LAB_IMPORT("check_growth") void CheckGrowth(size_t size, size_t growthCount);
NPU_LAB_IMPORT("check_allocation_count") void CheckAllocationCount(size_t count);

namespace {

constexpr size_t PAGE_BYTES = 65536;
constexpr size_t ALIGNMENT = 64;
constexpr size_t LARGE = 1 << 20;  // From here on, sizes are rounded only to a multiple of this.
constexpr size_t CLASSES = 20 + 2048;
constexpr size_t ALLOCATIONS_PER_CHECK = 1 << 16;

// What stands just before each piece.
struct Header {
    size_t sizeClass;
    Header* nextFree;
    size_t size;         // as requested
    size_t growthCount;  // how often the contents have moved to a larger allocation
};

Header* freed[CLASSES];
uintptr_t top;
size_t allocationCount;  // in use or waiting for reuse
Header* latest;          // the last allocation, until the next free

size_t ClassOf(size_t size)
{
    return size > LARGE ? 20 + (size - 1) / LARGE : 64 - __builtin_clzl((size - 1) | 15);
}

size_t RoomIn(size_t sizeClass)
{
    return sizeClass > 20 ? (sizeClass - 19) * LARGE : size_t{1} << sizeClass;
}

Header* Fresh(size_t sizeClass)
{
    const uintptr_t bottom = top ? top : reinterpret_cast<uintptr_t>(&__heap_base);
    const uintptr_t start = (bottom + sizeof(Header) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    const size_t pages = (start + RoomIn(sizeClass)) / PAGE_BYTES + 1;
    const size_t had = __builtin_wasm_memory_size(0);
    if (pages > had && __builtin_wasm_memory_grow(0, pages - had) == SIZE_MAX) {
        return nullptr;
    }
    top = start + RoomIn(sizeClass);
    if (++allocationCount % ALLOCATIONS_PER_CHECK == 1) {
        CheckAllocationCount(allocationCount);
    }
    return reinterpret_cast<Header*>(start) - 1;
}

// A container grows by allocating about twice its size, and then freeing `old`.
void TrackGrowth(const Header* old)
{
    if (latest && latest->size > old->size + old->size / 2) {
        latest->growthCount = old->growthCount + 1;
        if (latest->size > LARGE) {
            CheckGrowth(latest->size, latest->growthCount);
        }
    }
    latest = nullptr;
}

}  // namespace

extern "C" {

void* malloc(size_t size)
{
    const size_t sizeClass = ClassOf(size ? size : 1);
    Header* header = nullptr;
    if (sizeClass < CLASSES && freed[sizeClass]) {
        header = freed[sizeClass];
        freed[sizeClass] = header->nextFree;
    } else if (sizeClass >= CLASSES || !(header = Fresh(sizeClass))) {
        errno = ENOMEM;
        return nullptr;
    }
    *header = {sizeClass, header, size, 0};  // A piece that is in use points to itself.
    latest = header;
    return header + 1;
}

NPU_LAB_IMPORT("bad_free") void BadFree(void* piece);

void free(void* piece)
{
    if (!piece) {
        return;
    }
    const uintptr_t address = reinterpret_cast<uintptr_t>(piece);
    Header* header = static_cast<Header*>(piece) - 1;
    if (piece < &__heap_base || address >= top || header->nextFree != header) {
        BadFree(piece);
    }
    TrackGrowth(header);
    header->nextFree = freed[header->sizeClass];
    freed[header->sizeClass] = header;
}

void* calloc(size_t count, size_t size)
{
    size_t bytes;
    void* piece = __builtin_mul_overflow(count, size, &bytes) ? nullptr : malloc(bytes);
    return piece ? memset(piece, 0, bytes) : nullptr;
}

void* realloc(void* old, size_t size)
{
    const size_t room = old ? RoomIn((static_cast<Header*>(old) - 1)->sizeClass) : 0;
    if (old && size <= room) {
        return old;
    }
    void* piece = malloc(size);
    if (piece) {
        memcpy(piece, old, room);
        free(old);
    }
    return piece;
}

// No emulated instruction needs more than the alignment that every piece has.
void* aligned_alloc(size_t, size_t size) { return malloc(size); }

int posix_memalign(void** piece, size_t, size_t size)
{
    return (*piece = malloc(size)) ? 0 : ENOMEM;
}

}  // extern "C"

NPU_LAB_EXPORT("npu_lab_allocate") void* Allocate(size_t size) { return malloc(size); }
NPU_LAB_EXPORT("npu_lab_release") void Release(void* piece) { free(piece); }

void* operator new(size_t size)
{
    void* piece = malloc(size);
    return piece ? piece : throw std::bad_alloc();
}

void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return malloc(size); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return malloc(size); }
void operator delete(void* piece) noexcept { free(piece); }
void operator delete[](void* piece) noexcept { free(piece); }
void operator delete(void* piece, size_t) noexcept { free(piece); }
void operator delete[](void* piece, size_t) noexcept { free(piece); }
