// Flags and barriers. The four pipes run side by side, and the hardware tracks no dependencies.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

// A flag is one bit. One pipe sets it once all its earlier work has finished.
template <HardEvent event>
void SetFlag(int32_t id)
{
    npu_lab::Send("SetFlag", {event, id});
}

// The other pipe waits for it, and clears it.
template <HardEvent event>
void WaitFlag(int32_t id)
{
    npu_lab::Send("WaitFlag", {event, id});
}

// Lets one pipe, or all of them, finish earlier work before later work.
template <pipe_t pipe>
void PipeBarrier()
{
    npu_lab::Send("PipeBarrier", {pipe});
}

// Waits for the other cores, in hardware.
template <bool isAIVOnly = true>
void SyncAll()
{
    npu_lab::Ask("SyncAll");
}

// Waits for the other cores by counting in GM, which must hold zeros at the launch.
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& gmWorkspace, const LocalTensor<int32_t>& ubWorkspace,
             int32_t usedCores = 0)
{
    npu_lab::Ask("SyncAll", {gmWorkspace, ubWorkspace, usedCores});
}

// Writes back and drops one line of the scalar unit's cache, or all of them.
template <class T, CacheLine lines, DcciDst target = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor)
{
    if constexpr (lines == CacheLine::ENTIRE_DATA_CACHE) {
        npu_lab::Send("DataCacheCleanAndInvalid");
    } else {
        npu_lab::Send("DataCacheCleanAndInvalid", {tensor});
    }
}

template <class T, CacheLine lines, DcciDst target>
void DataCacheCleanAndInvalid(const LocalTensor<T>& tensor)
{
    npu_lab::Send("DataCacheCleanAndInvalid", {tensor});
}

// Resets the mask and the atomic mode, as a new TPipe does.
inline void InitSocState() { npu_lab::Send("InitSocState"); }

// A hint to fetch the kernel's code early. Fetching code takes no time here.
inline void ICachePreLoad(int64_t) {}

// A flag, named by its two pipes.
template <pipe_t setter, pipe_t waiter>
class TQueSync {
public:
    void SetFlag(TEventID id) { npu_lab::Send("SetFlag", {setter, waiter, id}); }
    void WaitFlag(TEventID id) { npu_lab::Send("WaitFlag", {setter, waiter, id}); }
};

}  // namespace AscendC

// The compiler's own spellings, which older kernels use.
inline void set_flag(pipe_t setter, pipe_t waiter, int32_t id)
{
    npu_lab::Send("SetFlag", {setter, waiter, id});
}

inline void wait_flag(pipe_t setter, pipe_t waiter, int32_t id)
{
    npu_lab::Send("WaitFlag", {setter, waiter, id});
}

inline void pipe_barrier(pipe_t pipe) { npu_lab::Send("PipeBarrier", {pipe}); }

// pyasc's output tells the hardware barrier where it lives. The emulator's needs no address.
inline void set_ffts_base_addr(uint64_t) {}
