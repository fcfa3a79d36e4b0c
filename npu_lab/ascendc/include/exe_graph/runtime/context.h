// What InferShape, InferDataType and TilingFunc are given: the call's tensors and attributes.
//
// GetInputShape(i) and its kin count only the inputs that were passed. The Optional and Required
// forms count those of the OpDef. Each returns a null pointer for a tensor that is not there.
#pragma once

#include <vector>

#include "exe_graph/runtime/runtime_attrs.h"
#include "exe_graph/runtime/tensor.h"
#include "npu_lab/operator.h"
#include "tiling/platform/platform_ascendc.h"

namespace npu_lab {

// The call that the host code is being asked about. library/host/operator.cpp fills it in.
struct Call {
    const char* name;
    std::vector<gert::Tensor*> declared, inputs, outputs;
    gert::RuntimeAttrs attributes;
    void* compileInfo;
};
extern Call call;

inline gert::Tensor* At(const std::vector<gert::Tensor*>& tensors, size_t index)
{
    return index < tensors.size() ? tensors[index] : nullptr;
}

}  // namespace npu_lab

// One getter in each of its forms. `of` takes the answer from a tensor that may be null.
#define NPU_LAB_INPUT_GETTERS(What, of) \
    auto GetInput##What(size_t i) const { return of(npu_lab::At(npu_lab::call.inputs, i)); } \
    auto GetOptionalInput##What(size_t i) const \
    { \
        return of(npu_lab::At(npu_lab::call.declared, i)); \
    } \
    auto GetRequiredInput##What(size_t i) const { return GetOptionalInput##What(i); } \
    auto GetDynamicInput##What(size_t i, size_t member) const \
    { \
        return GetOptionalInput##What(member == 0 ? i : SIZE_MAX); \
    }

namespace gert {

class ExtendedKernelContext {
protected:
    static const Tensor* Itself(const Tensor* tensor) { return tensor; }
    static const CompileTimeTensorDesc* DescOf(const Tensor* tensor) { return tensor; }
    static Tensor* Output(size_t index) { return npu_lab::At(npu_lab::call.outputs, index); }

public:
    const char* GetNodeName() const { return npu_lab::call.name; }
    const char* GetNodeType() const { return npu_lab::call.name; }
    const RuntimeAttrs* GetAttrs() const { return &npu_lab::call.attributes; }
    size_t GetComputeNodeInputNum() const { return npu_lab::call.inputs.size(); }
    size_t GetComputeNodeOutputNum() const { return npu_lab::call.outputs.size(); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return Output(index); }
    NPU_LAB_INPUT_GETTERS(Desc, DescOf)
};

class InferShapeContext : public ExtendedKernelContext {
    static const Shape* ShapeOf(const Tensor* at) { return at ? &at->GetOriginShape() : nullptr; }

public:
    NPU_LAB_INPUT_GETTERS(Shape, ShapeOf)
    NPU_LAB_INPUT_GETTERS(Tensor, Itself)
    Shape* GetOutputShape(size_t i)
    {
        return Output(i) ? &Output(i)->MutableOriginShape() : nullptr;
    }
};

class InferDataTypeContext : public ExtendedKernelContext {
    static ge::DataType TypeOf(const Tensor* at)
    {
        return at ? at->GetDataType() : ge::DT_UNDEFINED;
    }

public:
    NPU_LAB_INPUT_GETTERS(DataType, TypeOf)
    ge::DataType GetOutputDataType(size_t index) const { return TypeOf(Output(index)); }

    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type)
    {
        npu_lab::Note("dtype", index);
        if (Output(index)) {
            Output(index)->SetDataType(type);
        }
        return Output(index) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
    }
};

// Only a graph needs ranges. A function that infers them is accepted, and never called.
class InferShapeRangeContext : public ExtendedKernelContext {
public:
    const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
    Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};

// The bytes that reach the kernel's `tiling` parameter.
class TilingData {
public:
    void* GetData() { return bytes; }
    size_t GetCapacity() const { return sizeof bytes; }
    size_t GetDataSize() const { return size; }

    void SetDataSize(size_t given) { npu_lab::Note("size", size = given); }

    template <class T>
    ge::graphStatus Append(const T* values, size_t count)
    {
        if (count > (GetCapacity() - size) / sizeof(T)) {
            return ge::GRAPH_FAILED;
        }
        __builtin_memcpy(bytes + size, values, count * sizeof(T));
        SetDataSize(size + count * sizeof(T));
        return ge::GRAPH_SUCCESS;
    }

    template <class T>
    ge::graphStatus Append(const T& value)
    {
        return Append(&value, 1);
    }

private:
    // A board makes room for the struct that is registered. We cannot tell which that is.
    alignas(16) unsigned char bytes[1 << 20];
    size_t size;
};

class TilingParseContext : public ExtendedKernelContext {
public:
    fe::PlatFormInfos* GetPlatformInfo() const { return &fe::platform; }

    template <class T>
    T* GetCompiledInfo() const
    {
        return static_cast<T*>(npu_lab::call.compileInfo);
    }
};

class TilingContext : public ExtendedKernelContext {
    static const StorageShape* ShapeOf(const Tensor* at) { return at ? &at->GetShape() : nullptr; }

public:
    NPU_LAB_INPUT_GETTERS(Shape, ShapeOf)
    NPU_LAB_INPUT_GETTERS(Tensor, Itself)
    const StorageShape* GetOutputShape(size_t index) const { return ShapeOf(Output(index)); }
    fe::PlatFormInfos* GetPlatformInfo() const { return &fe::platform; }

    template <class T = void>
    const T* GetCompileInfo() const
    {
        return static_cast<const T*>(npu_lab::call.compileInfo);
    }

    uint32_t GetBlockDim() const { return blocks; }
    uint64_t GetTilingKey() const { return key; }
    ge::graphStatus SetBlockDim(uint32_t count) { return npu_lab::Note("blocks", blocks = count); }
    ge::graphStatus SetSimdNumBlocks(uint32_t count) { return SetBlockDim(count); }
    ge::graphStatus SetTilingKey(uint64_t chosen) { return npu_lab::Note("key", key = chosen); }

    TilingData* GetRawTilingData() { return &data; }

    template <class T>
    T* GetTilingData()
    {
        T* tiling = static_cast<T*>(data.GetData());
        npu_lab::ShowStruct(tiling);
        data.SetDataSize(sizeof(T));
        return tiling;
    }

    size_t GetWorkspaceNum() const { return MOST_WORKSPACES; }
    size_t* GetWorkspaceSizes(size_t count)
    {
        return count <= MOST_WORKSPACES ? workspaces : nullptr;
    }

    // The emulator's launches are always alone on the chip, and always give the same bits.
    int32_t GetDeterministic() const { return 0; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetTilingCond(int32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }

private:
    static constexpr size_t MOST_WORKSPACES = 16;
    uint32_t blocks;
    uint64_t key;
    size_t workspaces[MOST_WORKSPACES];
    TilingData data;
};

}  // namespace gert
