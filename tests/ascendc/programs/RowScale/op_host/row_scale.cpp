// y = scale * x[:, window[0]:window[1]] + bias. The attribute `fault` chooses a way to go wrong.
#include "register/op_def_registry.h"
#include "row_scale_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
struct Swapped {
    float scale;
    uint32_t width;
    int64_t window[2];
};

static ge::graphStatus TilingFunc(gert::TilingContext* context)
{
    const gert::RuntimeAttrs* attrs = context->GetAttrs();
    const std::string fault = attrs->GetStr(2);
    const gert::Shape shape = context->GetInputShape(0)->GetStorageShape();
    const auto chip = platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
    if (shape.GetDim(0) > chip.GetCoreNumAiv() || fault == "fails") {
        return ge::GRAPH_FAILED;  // blame: fails
    }
    if (fault == "null") return context->GetInputShape(1)->GetStorageShape().GetDim(0);  // blame: null
    if (fault == "divide") return shape.GetDim(0) / shape.GetDim(2);                     // blame: divide
    if (fault == "values") return *context->GetInputTensor(0)->GetData<float>();         // blame: values

    RowScaleTiling tiling;
    tiling.set_width(shape.GetDim(1));
    tiling.set_scale(*attrs->GetFloat(0));
    tiling.set_window(attrs->GetListInt(1)->GetData());
    gert::TilingData* raw = context->GetRawTilingData();
    if (fault != "unsaved") tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());  // blame: unsized
    if (fault != "unsized") raw->SetDataSize(tiling.GetDataSize());                   // blame: unsaved
    if (fault == "swapped") context->GetTilingData<Swapped>()->width = 1;             // blame: swapped
    context->SetBlockDim(fault == "blocks" ? 0 : shape.GetDim(0));                    // blame: blocks
    context->SetTilingKey(fault == "key" ? 3 : context->GetOptionalInputShape(1) ? 2 : 1);  // blame: key
    context->GetWorkspaceSizes(1)[0] = chip.GetLibApiWorkSpaceSize() + shape.GetDim(0) * 1024;
    return ge::GRAPH_SUCCESS;
}
}

static ge::graphStatus InferShape(gert::InferShapeContext* context)
{
    const int64_t* window = context->GetAttrs()->GetListInt(1)->GetData();
    *context->GetOutputShape(0) = {context->GetInputShape(0)->GetDim(0), window[1] - window[0]};
    return ge::GRAPH_SUCCESS;
}

namespace ops {
class RowScale : public OpDef {
public:
    explicit RowScale(const char* name) : OpDef(name)
    {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).FormatList({ge::FORMAT_ND});
        Input("bias").ParamType(OPTIONAL).Follow("x");
        Output("y").ParamType(REQUIRED).Follow("x", FollowType::DTYPE);
        Attr("scale").AttrType(OPTIONAL).Float(0.1);
        Attr("window").ListInt();
        Attr("fault").AttrType(OPTIONAL).String("");
        SetInferShape(InferShape);
        AICore().SetTiling(optiling::TilingFunc).AddConfig("ascend310b");
    }
};
OP_ADD(RowScale);
}
