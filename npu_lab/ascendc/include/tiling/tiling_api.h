// All that host code needs in order to plan a launch.
#pragma once

#include "register/tilingdata_base.h"
#include "tiling/library.h"
#include "tiling/platform/platform_ascendc.h"

// A kernel meets this header when it shares a file of tiling structs with the host.
#ifdef NPU_LAB_HOST
#include "exe_graph/runtime/context.h"
#include "graph/tensor.h"
#include "graph/utils/type_utils.h"
#endif
