// Registering an operator's host functions apart from its OpDef, as the operator libraries do.
#pragma once

// Projects count on the vendor's headers to bring these in.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "exe_graph/runtime/context.h"
#include "graph/tensor.h"
#include "graph/utils/type_utils.h"

namespace npu_lab {

// Something that an operator declares: a tensor, an attribute, or its "own" functions.
struct Declaration {
    void Tell(const char* key, const void* value, size_t bytes) const
    {
        NpuLabDeclare(op, part, name, key, value, bytes);
    }

    template <class T>
    void Tell(const char* key, T value) const
    {
        Tell(key, &value, sizeof value);
    }

    template <class T>
    void Tell(const char* key, const std::vector<T>& values) const
    {
        Tell(key, values.data(), values.size() * sizeof(T));
    }

    const char* op;
    const char* part = "own";
    const char* name = "";
};

using InferShapeFunction = ge::graphStatus (*)(gert::InferShapeContext*);
using InferTypeFunction = ge::graphStatus (*)(gert::InferDataTypeContext*);
using TilingFunction = ge::graphStatus (*)(gert::TilingContext*);
using ParseFunction = ge::graphStatus (*)(gert::TilingParseContext*);

}  // namespace npu_lab

// A setter of a class with a Declaration `declared`. Setters can be chained.
#define NPU_LAB_SETTER(Name, Type, key) \
    auto& Name(Type value) \
    { \
        declared.Tell(key, value); \
        return *this; \
    }

// A setter that matters only to a graph or to the vendor's build.
#define NPU_LAB_IGNORED(Name) \
    template <class... Values> \
    auto& Name(const Values&...) \
    { \
        return *this; \
    }

namespace gert {

struct OpImplRegister {
    NPU_LAB_SETTER(InferShape, npu_lab::InferShapeFunction, "InferShape")
    NPU_LAB_SETTER(InferDataType, npu_lab::InferTypeFunction, "InferDataType")
    NPU_LAB_SETTER(InputsDataDependency, const std::vector<int32_t>&, "values_needed")
    NPU_LAB_SETTER(TilingInputsDataDependency, const std::vector<int32_t>&, "values_needed_too")
    NPU_LAB_IGNORED(InferShapeRange)

    OpImplRegister& Tiling(npu_lab::TilingFunction function, size_t /*capacity*/ = 0)
    {
        declared.Tell("TilingFunc", function);
        return *this;
    }

    // The function fills an Info once, and TilingFunc reads that with GetCompileInfo.
    template <class Info>
    OpImplRegister& TilingParse(npu_lab::ParseFunction function)
    {
        declared.Tell("TilingParse", function);
        declared.Tell(
            "CompileInfo", +[](void*) -> ge::graphStatus {
                npu_lab::call.compileInfo = new Info();
                return ge::GRAPH_SUCCESS;
            });
        return *this;
    }

    npu_lab::Declaration declared;
};

}  // namespace gert

#define NPU_LAB_JOIN(a, b) a##b
#define NPU_LAB_UNIQUE(name, number) NPU_LAB_JOIN(name, number)
#define IMPL_OP(Op) \
    static auto NPU_LAB_UNIQUE(npuLabImplementation, __COUNTER__) = gert::OpImplRegister \
    { \
        { \
            #Op \
        } \
    }
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
