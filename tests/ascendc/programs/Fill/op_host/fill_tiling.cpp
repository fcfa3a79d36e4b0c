#include "../op_kernel/fill_plan.h"
#include "log/log.h"
#include "register/op_impl_registry.h"

struct Facts {
    uint32_t blocks;
};

static ge::graphStatus Parse(gert::TilingParseContext* context)
{
    context->GetCompiledInfo<Facts>()->blocks = 1;
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context)
{
    const int64_t count = context->GetOutputShape(0)->GetStorageShape().GetShapeSize();
    OP_CHECK_IF(count > 8, OP_LOGE(context, "%ld is too many", count), return ge::GRAPH_FAILED);
    context->GetTilingData<FillPlan>()->count = count;
    ASCENDC_TPL_SEL_PARAM(context, context->GetOutputDesc(0)->GetDataType(), *context->GetAttrs()->GetInt(0));
    return context->SetBlockDim(context->GetCompileInfo<Facts>()->blocks);
}

static ge::graphStatus Shape(gert::InferShapeContext* context)
{
    context->GetOutputShape(0)->AppendDim(*context->GetInputTensor(0)->GetData<int64_t>());
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Type(gert::InferDataTypeContext* context)
{
    return context->SetOutputDataType(0, *context->GetAttrs()->GetBool(1) ? ge::DT_FLOAT : ge::DT_INT32);
}

IMPL_OP_OPTILING(Fill).Tiling(Tile).TilingParse<Facts>(Parse);
IMPL_OP_INFERSHAPE(Fill).InferShape(Shape).InferDataType(Type);
