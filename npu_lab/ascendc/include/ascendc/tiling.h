// How the host's plan reaches a kernel: a struct in GM, a key that picks a branch, and a workspace.
#pragma once

#include "ascendc/basics.h"
#include "npu_lab/wire.h"

namespace npu_lab {

// The lab finds the struct's fields through this function, so that a launch can take a dict.
template <class T>
__attribute__((annotate("npu_lab.tiling"))) void ReadTiling(T& tiling, const __gm__ void* address)
{
    __builtin_memcpy(&tiling, address, sizeof(T));
}

// The lab finds the keys that a kernel tests in the instances of this function.
template <bool isConstant, uint64_t constantKey>
__attribute__((annotate("npu_lab.tiling_key"))) bool IsTilingKey(int64_t key)
{
    return block.tilingKey == key;
}

}  // namespace npu_lab

#define REGISTER_TILING_DEFAULT(Struct) using NpuLabTiling [[maybe_unused]] = Struct
#define REGISTER_TILING_FOR_TILINGKEY(condition, Struct)
#define REGISTER_NONE_TILING

#define GET_TILING_DATA_WITH_STRUCT(Struct, name, address) \
    Struct name; \
    npu_lab::ReadTiling(name, address)

#define GET_TILING_DATA_MEMBER(Struct, member, name, address) \
    GET_TILING_DATA_WITH_STRUCT(Struct, name##Whole, address); \
    auto& name = name##Whole.member

// Kernels from before operator projects define this macro themselves.
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(NpuLabTiling, name, address)
#endif

#define TILING_KEY_VAR npu_lab::block.tilingKey
#define TILING_KEY_IS(key) \
    (npu_lab::IsTilingKey<__builtin_constant_p(key), \
                          (__builtin_constant_p(key) ? static_cast<uint64_t>(key) : 0)>( \
        static_cast<int64_t>(key)))

inline __gm__ uint8_t* GetSysWorkSpacePtr() { return npu_lab::block.workspace; }

namespace AscendC {

using ::GetSysWorkSpacePtr;

// The first 16 MiB of an operator's workspace are the library's. The kernel's own part follows.
constexpr size_t RESERVED_WORKSPACE = 16 * 1024 * 1024;

inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace + RESERVED_WORKSPACE; }

inline void SetSysWorkspace(GM_ADDR workspace) { npu_lab::block.workspace = workspace; }

inline void SetSysWorkspaceForce(GM_ADDR workspace) { SetSysWorkspace(workspace); }

}  // namespace AscendC
