// What host code can ask about the chip. The answers are those of the current `lab.device`.
#pragma once

#include <stdint.h>

#include "npu_lab/import.h"

NPU_LAB_IMPORT("chip") int64_t NpuLabChipFact(const char* name);

namespace fe {

struct PlatFormInfos {
    uint32_t GetCoreNum() const { return NpuLabChipFact("cores"); }
};
inline PlatFormInfos platform;

}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM };
enum class SocVersion {
    ASCEND910,
    ASCEND910B,
    ASCEND310P,
    ASCEND310B,
    ASCEND910_93,
    ASCEND910_95,
    ASCEND950 = ASCEND910_95,
    RESERVED_VERSION = 99999,
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos*) {}

    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }

    // A 910B has two vector cores for each cube core, and "core" alone means a vector core.
    uint32_t GetCoreNum() const { return NpuLabChipFact("cores"); }
    uint32_t GetCoreNumAiv() const { return GetCoreNum(); }
    uint32_t GetCoreNumAic() const { return (GetCoreNum() + 1) / 2; }
    uint32_t GetCoreNumVector() const { return 0; }  // Only the 310P has this third kind.

    // How many blocks it takes to start `slices` vector cores, if a block has both kinds of core.
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {
        const uint32_t perBlock = cubes == 0 || vectors < cubes ? 1 : vectors / cubes;
        return (slices + perBlock - 1) / perBlock;
    }

    // The library keeps the last 256 bytes of UB. The cube unit's memories are given as 0.
    void GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const
    {
        bytes = memory == CoreMemType::UB   ? NpuLabChipFact("ub_bytes") - 256
                : memory == CoreMemType::L2 ? NpuLabChipFact("l2_bytes")
                                            : 0;
    }

    // The library's share of a workspace, which comes before the kernel's own.
    uint32_t GetLibApiWorkSpaceSize() const { return 16 * 1024 * 1024; }
};

// For a program, which has no TilingContext to ask.
struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* /*chip*/ = nullptr)
    {
        static PlatformAscendC only(&fe::platform);
        return &only;
    }
};

}  // namespace platform_ascendc
