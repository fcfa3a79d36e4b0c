#include "exp_custom_tiling.h"
#include "register/op_def_registry.h"          // OpDef, and the contexts
#include "tiling/platform/platform_ascendc.h"  // facts about the chip

namespace optiling {
static uint32_t CeilDiv(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

static void SavePlan(gert::TilingContext *context, uint32_t total, uint32_t share, uint32_t tile)
{
    ExpTilingData tiling;
    tiling.set_total(total);
    tiling.set_share(share);
    tiling.set_tile(tile);
    auto raw = context->GetRawTilingData();  // the bytes that will be sent to the cores
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(total > 0 ? CeilDiv(total, share) : 1);  // a core for each share
    context->GetWorkspaceSizes(1)[0] = 0;  // one workspace, of no bytes
}
}

#include "../../cpp_tiling.cpp"

namespace ge {
static graphStatus InferShape(gert::InferShapeContext *context)
{
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return GRAPH_SUCCESS;
}
}

namespace ops {
class ExpCustom : public OpDef {
public:
    explicit ExpCustom(const char *name) : OpDef(name)
    {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16, ge::DT_FLOAT})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});  // ND is NumPy's plain layout
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT16, ge::DT_FLOAT})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Attr("tile").AttrType(OPTIONAL).Int(4096);
        this->SetInferShape(ge::InferShape);
        this->AICore().SetTiling(optiling::TilingFunc).AddConfig("ascend910b");
    }
};
OP_ADD(ExpCustom);  // tells the framework about the class
}
