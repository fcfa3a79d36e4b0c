// The logging and checking macros of the vendor's operator libraries. Only errors are printed.
#pragma once

#include <cstdio>

#include "graph/types.h"
#include "npu_lab/operator.h"

#define OP_LOGD(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGW(...) ((void)0)
#define OP_LOGE(who, ...) \
    (fputs("[ERROR] ", stderr), fprintf(stderr, __VA_ARGS__), fputs("\n", stderr))

#define OP_CHECK_IF(condition, log, leave) \
    do { \
        if (condition) { \
            log; \
            leave; \
        } \
    } while (0)
#define OP_TILING_CHECK OP_CHECK_IF

#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), \
                return (npu_lab::Note("failure"), ge::GRAPH_FAILED))
