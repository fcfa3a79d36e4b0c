namespace optiling {
static ge::graphStatus TilingFunc(gert::TilingContext *context)
{
    uint32_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    uint32_t itemBytes = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    auto platform = platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
    uint32_t cores = platform.GetCoreNumAiv();
    uint64_t ubBytes;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);  // by reference

    uint32_t block = 32 / itemBytes;
    uint32_t share = CeilDiv(CeilDiv(total, cores), block) * block;
    uint32_t tile = ubBytes / 5 / 32 * block;  // four buffers, and room to spare

    SavePlan(context, total, share, tile);
    context->SetTilingKey(total * itemBytes % 32 == 0 ? 1 : 2);
    return ge::GRAPH_SUCCESS;
}
}
