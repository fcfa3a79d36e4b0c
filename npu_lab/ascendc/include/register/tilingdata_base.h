// The macros with which an operator's host side defines its tiling struct.
//
// The host fills it through set_ and get_ functions, and the kernel reads the same bytes as fields.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef NPU_LAB_HOST
#include "npu_lab/operator.h"
#define NPU_LAB_SHOW_STRUCT npu_lab::ShowStruct(this)
#else
#define NPU_LAB_SHOW_STRUCT
#endif

// To generate the kernel's copy of a struct, the lab reads these two deliberate errors
// (translation_unit.py). The first gives a name, and the second a field's type and length.
#ifdef NPU_LAB_DESCRIBE_TILING
template <class Type, size_t length>
struct NpuLabField;
#define NPU_LAB_DESCRIBE(text) static_assert(false, "npu_lab " text);
#define NPU_LAB_DESCRIBE_FIELD(Type, length, name) \
    NPU_LAB_DESCRIBE("field " #name) static_assert(sizeof(NpuLabField<Type, (length)>));
#else
#define NPU_LAB_DESCRIBE(text)
#define NPU_LAB_DESCRIBE_FIELD(Type, length, name)
#endif

#define BEGIN_TILING_DATA_DEF(Name) \
    struct Name { \
        NPU_LAB_DESCRIBE("struct " #Name) \
        size_t GetDataSize() const { return sizeof(Name); } \
        void SaveToBuffer(void* buffer, size_t capacity) const \
        { \
            NPU_LAB_SHOW_STRUCT; \
            __builtin_memcpy(buffer, this, capacity < sizeof(Name) ? capacity : sizeof(Name)); \
        }

#define TILING_DATA_FIELD_DEF(Type, name) \
    NPU_LAB_DESCRIBE_FIELD(Type, 0, name) \
    Type name = {}; \
    void set_##name(Type value) { this->name = value; } \
    Type get_##name() const { return name; }

#define TILING_DATA_FIELD_DEF_ARR(Type, count, name) \
    NPU_LAB_DESCRIBE_FIELD(Type, count, name) \
    Type name[count] = {}; \
    void set_##name(const Type* values) \
    { \
        __builtin_memcpy(this->name, values, sizeof(this->name)); \
    } \
    Type* get_##name() { return name; }

#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
    NPU_LAB_DESCRIBE_FIELD(Type, 0, name) \
    Type name = {};

// clang-format off
#define END_TILING_DATA_DEF };
// clang-format on

// This says which struct GET_TILING_DATA means.
#define REGISTER_TILING_DATA_CLASS(Operator, Struct) \
    NPU_LAB_DESCRIBE("register " #Operator " " #Struct)
