// An operator declares the parameters of a template kernel with these macros. Its TilingFunc then
// chooses an instance by packing the arguments into the tiling key (operators/instances.py).
#pragma once

#include <stdint.h>

// The numbers of ge::DataType, and of ge::Format.
enum {
    C_DT_FLOAT = 0,
    C_DT_FLOAT16 = 1,
    C_DT_INT8 = 2,
    C_DT_INT32 = 3,
    C_DT_UINT8 = 4,
    C_DT_INT16 = 6,
    C_DT_UINT16 = 7,
    C_DT_UINT32 = 8,
    C_DT_INT64 = 9,
    C_DT_UINT64 = 10,
    C_DT_DOUBLE = 11,
    C_DT_BOOL = 12,
    C_DT_BF16 = 27,
};
enum { C_FORMAT_NCHW = 0, C_FORMAT_NHWC = 1, C_FORMAT_ND = 2, C_FORMAT_FRACTAL_NZ = 29 };

// The vendor's build compiles the instances that this lists. Here each is built when it is chosen.
#define ASCENDC_TPL_SEL(...)

#ifndef NPU_LAB_HOST
#define ASCENDC_TPL_ARGS_DECL(...)
#else

#include <initializer_list>

#include "npu_lab/operator.h"

NPU_LAB_IMPORT("template_key") uint64_t NpuLabTemplateKey(const int64_t* arguments, size_t count);

// How many bits of the key a number takes, and how its values are listed.
enum { ASCENDC_TPL_1_BW = 1, ASCENDC_TPL_2_BW = 2, ASCENDC_TPL_4_BW = 4, ASCENDC_TPL_8_BW = 8 };
enum { ASCENDC_TPL_UI_RANGE, ASCENDC_TPL_UI_LIST, ASCENDC_TPL_UI_MIX };

namespace npu_lab {

struct TemplateParameter {
    const char* name;
    const char* kind;
    std::initializer_list<int64_t> numbers;
};

inline bool DeclareTemplate(const char* op, std::initializer_list<TemplateParameter> parameters)
{
    for (const auto& [name, kind, numbers] : parameters) {
        NpuLabDeclare(op, "template", name, kind, numbers.begin(), 8 * numbers.size());
    }
    return true;
}

template <class... Arguments>
uint64_t TemplateKey(Arguments... arguments)
{
    const int64_t numbers[] = {static_cast<int64_t>(arguments)...};
    return NpuLabTemplateKey(numbers, sizeof...(arguments));
}

}  // namespace npu_lab

// clang-format off
#define ASCENDC_TPL_ARGS_DECL(Op, ...) \
    static const bool npuLabTemplateOf##Op = npu_lab::DeclareTemplate(#Op, {__VA_ARGS__});
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) {#name, "dtype", {__VA_ARGS__}}
#define ASCENDC_TPL_DTYPE_DECL(name, ...) {#name, "byte", {__VA_ARGS__}}
#define ASCENDC_TPL_FORMAT_DECL(name, ...) {#name, "byte", {__VA_ARGS__}}
#define ASCENDC_TPL_BOOL_DECL(name, ...) {#name, "bool", {__VA_ARGS__}}
#define ASCENDC_TPL_UINT_DECL(name, ...) {#name, "number", {__VA_ARGS__}}
// clang-format on

// In a list of types, these stand for all the types of one of the operator's tensors.
#define ASCENDC_TPL_INPUT(index) -1
#define ASCENDC_TPL_OUTPUT(index) -1

#define GET_TPL_TILING_KEY(...) npu_lab::TemplateKey(__VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))

#endif
