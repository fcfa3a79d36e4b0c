// How Python sets up a call for an operator's host functions, and runs them (operators/host.py).
#include "exe_graph/runtime/context.h"

npu_lab::Call npu_lab::call;
using npu_lab::call;

// Only this kind of context holds anything itself, so it can stand for them all.
static gert::TilingContext& Context()
{
    static auto* context =
        static_cast<gert::TilingContext*>(calloc(1, sizeof(gert::TilingContext)));
    return *context;
}

NPU_LAB_EXPORT("npu_lab_name") void SetName(const char* name) { call.name = name; }

// An optional input that was left out has no shape.
NPU_LAB_EXPORT("npu_lab_tensor")
void AddTensor(bool isOutput, const gert::Shape* shape, ge::DataType type, ge::Format format,
               void* data)
{
    gert::Tensor* tensor = shape ? new gert::Tensor(*shape, type, format, data) : nullptr;
    (isOutput ? call.outputs : call.declared).push_back(tensor);
    if (tensor && !isOutput) {
        call.inputs.push_back(tensor);
    }
}

NPU_LAB_EXPORT("npu_lab_attribute") void AddAttribute(const void* value)
{
    call.attributes.values.push_back(value);
}

NPU_LAB_EXPORT("npu_lab_run") ge::graphStatus Run(ge::graphStatus (*function)(void*))
{
    return function(&Context());
}

NPU_LAB_EXPORT("npu_lab_shape") const void* ShapeOf(size_t output)
{
    return &call.outputs[output]->GetOriginShape();
}

NPU_LAB_EXPORT("npu_lab_dtype") int TypeOf(size_t output)
{
    return call.outputs[output]->GetDataType();
}

NPU_LAB_EXPORT("npu_lab_tiling") void* Tiling() { return Context().GetRawTilingData()->GetData(); }

NPU_LAB_EXPORT("npu_lab_workspace") size_t Workspace() { return *Context().GetWorkspaceSizes(1); }
