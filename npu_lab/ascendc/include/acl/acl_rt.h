// ACL's runtime. Python carries out the calls that have no body here (programs/runtime.py).
#pragma once

#include "acl/acl_base.h"

#define NPU_LAB_ACL(name) NPU_LAB_IMPORT(#name) aclError name

// There is one device, number 0. A context is no more than a choice of device.
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
    ACL_DEV_ATTR_CUBE_CORE_NUM = 102,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
};

NPU_LAB_IMPORT("chip") int64_t NpuLabChipFact(const char* name);
NPU_LAB_ACL(aclrtSetDevice)(int32_t device);
NPU_LAB_ACL(aclrtSynchronizeDevice)();

inline aclError aclrtResetDevice(int32_t) { return aclrtSynchronizeDevice(); }
inline aclError aclrtResetDeviceForce(int32_t device) { return aclrtResetDevice(device); }
inline aclError aclrtSynchronizeDeviceWithTimeout(int32_t) { return aclrtSynchronizeDevice(); }
inline aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }

namespace npu_lab {

template <class T, class Value>
aclError Answer(T* into, Value value)
{
    *into = value;
    return ACL_SUCCESS;
}

}  // namespace npu_lab

inline aclError aclrtGetDevice(int32_t* device) { return npu_lab::Answer(device, 0); }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return npu_lab::Answer(count, 1); }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return npu_lab::Answer(mode, ACL_HOST); }

inline aclError aclrtGetCurrentContext(aclrtContext* context)
{
    static int only;
    return npu_lab::Answer(context, &only);
}

inline aclError aclrtCreateContext(aclrtContext* context, int32_t device)
{
    aclrtGetCurrentContext(context);
    return aclrtSetDevice(device);
}

inline aclError aclrtGetDeviceInfo(uint32_t /*device*/, aclrtDevAttr fact, int64_t* value)
{
    const int64_t cores = NpuLabChipFact("cores");
    return npu_lab::Answer(value, fact == ACL_DEV_ATTR_VECTOR_CORE_NUM ? cores : cores / 2);
}

inline const char* aclrtGetSocName()
{
    static char name[] = "Ascend910B?";
    name[sizeof name - 2] = static_cast<char>('0' + NpuLabChipFact("model"));
    return name;
}

// Memory. An address from aclrtMalloc is in GM, and the host cannot follow it.
enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST,
    ACL_MEM_MALLOC_HUGE_ONLY,
    ACL_MEM_MALLOC_NORMAL_ONLY,
    ACL_MEM_MALLOC_HUGE_FIRST_P2P,
    ACL_MEM_MALLOC_HUGE_ONLY_P2P,
    ACL_MEM_MALLOC_NORMAL_ONLY_P2P,
    ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100,
    ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000,
};

enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
};

NPU_LAB_ACL(aclrtMalloc)(void** address, size_t size, aclrtMemMallocPolicy policy);
NPU_LAB_ACL(aclrtMallocAlign32)(void** address, size_t size, aclrtMemMallocPolicy policy);
NPU_LAB_ACL(aclrtMallocHost)(void** address, size_t size);
NPU_LAB_ACL(aclrtFree)(void* address);
NPU_LAB_ACL(aclrtFreeHost)(void* address);
NPU_LAB_ACL(aclrtMemset)(void* dst, size_t destMax, int32_t byte, size_t count);
NPU_LAB_ACL(aclrtMemsetAsync)(void* dst, size_t destMax, int32_t byte, size_t count, aclrtStream);
NPU_LAB_ACL(aclrtMemcpy)(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind);
NPU_LAB_ACL(aclrtMemcpyAsync)(void* dst, size_t destMax, const void* src, size_t count,
                              aclrtMemcpyKind, aclrtStream);

inline aclError aclrtMallocCached(void** address, size_t size, aclrtMemMallocPolicy policy)
{
    return aclrtMalloc(address, size, policy);
}

inline aclError aclrtMemcpy2d(void* dst, size_t dstPitch, const void* src, size_t srcPitch,
                              size_t width, size_t height, aclrtMemcpyKind kind)
{
    aclError status = ACL_SUCCESS;
    for (size_t row = 0; row < height && status == ACL_SUCCESS; row++) {
        status = aclrtMemcpy(static_cast<char*>(dst) + row * dstPitch, dstPitch,
                             static_cast<const char*>(src) + row * srcPitch, width, kind);
    }
    return status;
}

// A stream is a queue of work that the host does not wait for. The null stream is the default one.
NPU_LAB_ACL(aclrtCreateStream)(aclrtStream* stream);
NPU_LAB_ACL(aclrtSynchronizeStream)(aclrtStream stream);
NPU_LAB_ACL(aclrtDestroyStream)(aclrtStream stream);

inline aclError aclrtDestroyStreamForce(aclrtStream stream) { return aclrtDestroyStream(stream); }

inline aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t)
{
    return aclrtCreateStream(stream);
}

inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t)
{
    return aclrtSynchronizeStream(stream);
}

// An event marks a place in a stream. The time between two is the lab's estimate for the launches.
constexpr uint32_t ACL_EVENT_SYNC = 1;
constexpr uint32_t ACL_EVENT_TIME_LINE = 8;

NPU_LAB_ACL(aclrtCreateEvent)(aclrtEvent* event);
NPU_LAB_ACL(aclrtRecordEvent)(aclrtEvent event, aclrtStream stream);
NPU_LAB_ACL(aclrtSynchronizeEvent)(aclrtEvent event);
NPU_LAB_ACL(aclrtStreamWaitEvent)(aclrtStream stream, aclrtEvent event);
NPU_LAB_ACL(aclrtEventElapsedTime)(float* milliseconds, aclrtEvent start, aclrtEvent end);

inline aclError aclrtCreateEventWithFlag(aclrtEvent* made, uint32_t)
{
    return aclrtCreateEvent(made);
}
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* made, uint32_t)
{
    return aclrtCreateEvent(made);
}
inline aclError aclrtResetEvent(aclrtEvent, aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtDestroyEvent(aclrtEvent) { return ACL_SUCCESS; }
