// The types and status codes that all of ACL shares.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npu_lab/import.h"

using aclError = int;
using aclrtStream = void*;
using aclrtEvent = void*;
using aclrtContext = void*;

constexpr aclError ACL_SUCCESS = 0;
constexpr aclError ACL_ERROR_NONE = 0;
constexpr aclError ACL_ERROR_INVALID_PARAM = 100000;
constexpr aclError ACL_ERROR_UNINITIALIZE = 100001;
constexpr aclError ACL_ERROR_REPEAT_INITIALIZE = 100002;
constexpr aclError ACL_ERROR_BAD_ALLOC = 200000;
constexpr aclError ACL_ERROR_FAILURE = 500000;

enum aclDataType {
    ACL_DT_UNDEFINED = -1,
    ACL_FLOAT = 0,
    ACL_FLOAT16 = 1,
    ACL_INT8 = 2,
    ACL_INT32 = 3,
    ACL_UINT8 = 4,
    ACL_INT16 = 6,
    ACL_UINT16 = 7,
    ACL_UINT32 = 8,
    ACL_INT64 = 9,
    ACL_UINT64 = 10,
    ACL_DOUBLE = 11,
    ACL_BOOL = 12,
    ACL_STRING = 13,
    ACL_COMPLEX64 = 16,
    ACL_COMPLEX128 = 17,
    ACL_BF16 = 27,
};

enum aclFormat {
    ACL_FORMAT_UNDEFINED = -1,
    ACL_FORMAT_NCHW = 0,
    ACL_FORMAT_NHWC = 1,
    ACL_FORMAT_ND = 2,
    ACL_FORMAT_NC1HWC0 = 3,
    ACL_FORMAT_FRACTAL_Z = 4,
    ACL_FORMAT_HWCN = 16,
    ACL_FORMAT_NDHWC = 27,
    ACL_FORMAT_FRACTAL_NZ = 29,
    ACL_FORMAT_NCDHW = 30,
    ACL_FORMAT_NC = 35,
    ACL_FORMAT_NCL = 47,
};

inline size_t aclDataTypeSize(aclDataType type)
{
    constexpr size_t BY_NUMBER[] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1, 0, 0, 0, 8, 16};
    return type == ACL_BF16 ? 2 : type >= 0 && type <= ACL_COMPLEX128 ? BY_NUMBER[type] : 0;
}

// The host has no half. It keeps the bits in an integer, and converts with these two.
using aclFloat16 = uint16_t;

inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(__fp16, bits); }

inline aclFloat16 aclFloatToFloat16(float value)
{
    return __builtin_bit_cast(aclFloat16, static_cast<__fp16>(value));
}

// A description of a tensor, which test programs use to keep their shapes in.
struct aclTensorDesc {
    aclDataType type;
    aclFormat format;
    size_t rank;
    int64_t* dims;
};

inline aclTensorDesc* aclCreateTensorDesc(aclDataType type, int rank, const int64_t* dims,
                                          aclFormat format)
{
    auto* made = new aclTensorDesc{type, format, static_cast<size_t>(rank), new int64_t[rank]};
    __builtin_memcpy(made->dims, dims, rank * sizeof(int64_t));
    return made;
}

inline void aclDestroyTensorDesc(const aclTensorDesc* desc)
{
    if (desc) {
        delete[] desc->dims;
    }
    delete desc;
}

inline aclDataType aclGetTensorDescType(const aclTensorDesc* desc) { return desc->type; }
inline aclFormat aclGetTensorDescFormat(const aclTensorDesc* desc) { return desc->format; }
inline size_t aclGetTensorDescNumDims(const aclTensorDesc* desc) { return desc->rank; }

inline int64_t aclGetTensorDescDim(const aclTensorDesc* desc, size_t axis)
{
    return axis < desc->rank ? desc->dims[axis] : -1;
}

inline aclError aclGetTensorDescDimV2(const aclTensorDesc* desc, size_t axis, int64_t* length)
{
    *length = aclGetTensorDescDim(desc, axis);
    return axis < desc->rank ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

inline size_t aclGetTensorDescElementCount(const aclTensorDesc* desc)
{
    size_t count = 1;
    for (size_t axis = 0; axis < desc->rank; axis++) {
        count *= desc->dims[axis];
    }
    return count;
}

inline size_t aclGetTensorDescSize(const aclTensorDesc* desc)
{
    return aclGetTensorDescElementCount(desc) * aclDataTypeSize(desc->type);
}

struct aclDataBuffer {
    void* data;
    size_t size;
};

inline aclDataBuffer* aclCreateDataBuffer(void* data, size_t size)
{
    return new aclDataBuffer{data, size};
}

inline aclError aclDestroyDataBuffer(const aclDataBuffer* buffer)
{
    delete buffer;
    return ACL_SUCCESS;
}

inline void* aclGetDataBufferAddr(const aclDataBuffer* buffer) { return buffer->data; }
inline size_t aclGetDataBufferSizeV2(const aclDataBuffer* buffer) { return buffer->size; }
inline uint32_t aclGetDataBufferSize(const aclDataBuffer* buffer) { return buffer->size; }

// The lab explains each failure itself, as a finding.
inline const char* aclGetRecentErrMsg() { return "see the findings of npu-lab"; }
