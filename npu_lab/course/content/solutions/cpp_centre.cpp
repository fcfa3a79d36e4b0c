#include "row_tools.h"

extern "C" __global__ __aicore__ void centre_custom(
    GM_ADDR x, GM_ADDR y, uint32_t rows, uint32_t cols, uint32_t tile)
{
    RowTools<float> tools;
    tools.Init(tile);
    LocalTensor<float> values = tools.values;
    for (uint32_t row = GetBlockIdx(); row < rows; row += GetBlockNum()) {
        GlobalTensor<float> xRow = InGm<float>(x)[row * cols], yRow = InGm<float>(y)[row * cols];
        float sum = 0.0f;
        for (uint32_t start = 0; start < cols; start += tile) {
            uint32_t count = cols - start < tile ? cols - start : tile;
            tools.Load(values, xRow[start], count);
            sum += tools.Sum(values, count);
        }
        for (uint32_t start = 0; start < cols; start += tile) {
            uint32_t count = cols - start < tile ? cols - start : tile;
            tools.Load(values, xRow[start], count);
            Adds(values, values, -sum / int32_t(cols), count);
            tools.Store(yRow[start], values, count);
        }
    }
}
