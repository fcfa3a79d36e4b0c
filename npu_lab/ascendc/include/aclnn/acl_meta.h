// The arguments of an aclnn call. They only describe memory, and programs/aclnn.py reads them.
//
// This is not the vendor's header. We wrote it from the documented interface.
#pragma once

#include "acl/acl.h"

using aclnnStatus = int32_t;
constexpr aclnnStatus OK = 0;
constexpr aclnnStatus ACLNN_SUCCESS = 0;
constexpr aclnnStatus ACLNN_ERR_PARAM_NULLPTR = 161001;
constexpr aclnnStatus ACLNN_ERR_PARAM_INVALID = 161002;

// A call that has been planned, and can be run once.
struct aclOpExecutor;

namespace npu_lab {

// A copy of some numbers on the host.
struct Numbers {
    Numbers(const void* values, uint64_t count, aclDataType type)
        : type(type), count(count), data(new char[count * aclDataTypeSize(type)])
    {
        __builtin_memcpy(data, values, count * aclDataTypeSize(type));
    }

    Numbers(const Numbers&) = delete;
    ~Numbers() { delete[] data; }

    int64_t type, count;
    char* data;
};

}  // namespace npu_lab

// The offset and the strides count elements. With no strides, the elements follow one another.
struct aclTensor {
    npu_lab::Numbers shape, strides;
    int64_t type, offset;
    void* data;
};

inline aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type,
                                  const int64_t* strides, int64_t offset, aclFormat,
                                  const int64_t* /*storageShape*/, uint64_t /*storageRank*/,
                                  void* data)
{
    return new aclTensor{
        {shape, rank, ACL_INT64}, {strides, strides ? rank : 0, ACL_INT64}, type, offset, data};
}

inline aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* type)
{
    return npu_lab::Answer(type, static_cast<aclDataType>(tensor->type));
}

// The caller deletes the array.
inline aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** shape, uint64_t* rank)
{
    *shape = new int64_t[*rank = tensor->shape.count];
    __builtin_memcpy(*shape, tensor->shape.data, *rank * sizeof(int64_t));
    return OK;
}

struct aclScalar : npu_lab::Numbers {
    using Numbers::Numbers;
};

inline aclScalar* aclCreateScalar(const void* value, aclDataType type)
{
    return new aclScalar(value, 1, type);
}

#define NPU_LAB_ACL_DESTROY(Name) \
    inline aclnnStatus aclDestroy##Name(const acl##Name* made) \
    { \
        delete made; \
        return OK; \
    }

#define NPU_LAB_ACL_ARRAY(Name, Element, type) \
    struct acl##Name : npu_lab::Numbers { \
        using Numbers::Numbers; \
    }; \
    inline acl##Name* aclCreate##Name(const Element* values, uint64_t count) \
    { \
        return new acl##Name(values, count, type); \
    } \
    NPU_LAB_ACL_DESTROY(Name)

NPU_LAB_ACL_DESTROY(Tensor)
NPU_LAB_ACL_DESTROY(Scalar)
NPU_LAB_ACL_ARRAY(IntArray, int64_t, ACL_INT64)
NPU_LAB_ACL_ARRAY(FloatArray, float, ACL_FLOAT)
NPU_LAB_ACL_ARRAY(BoolArray, bool, ACL_BOOL)

// After this, an executor may be run any number of times.
NPU_LAB_IMPORT("aclnn.keep") aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
NPU_LAB_IMPORT("aclnn.drop") aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

inline aclnnStatus aclnnInit(const char* /*configPath*/) { return OK; }
inline aclnnStatus aclnnFinalize() { return OK; }
