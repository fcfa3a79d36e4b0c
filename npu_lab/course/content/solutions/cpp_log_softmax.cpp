#include "row_tools.h"

template <typename T>
__global__ __aicore__ void log_softmax_custom(
    GM_ADDR x, GM_ADDR y, uint32_t rows, uint32_t cols, uint32_t tile)
{
    RowTools<T> tools;
    tools.Init(tile);
    LocalTensor<float> values = tools.values;
    for (uint32_t row = GetBlockIdx(); row < rows; row += GetBlockNum()) {
        GlobalTensor<T> xRow = InGm<T>(x)[row * cols], yRow = InGm<T>(y)[row * cols];
        float top = -3.4e38f, sum = 0.0f;
        for (uint32_t start = 0; start < cols; start += tile) {
            uint32_t count = cols - start < tile ? cols - start : tile;
            tools.Load(values, xRow[start], count);
            float high = tools.Max(values, count);
            high = high > top ? high : top;
            Adds(values, values, -high, count);
            Exp(values, values, count);
            sum = sum * tools.ExpOf(top - high) + tools.Sum(values, count);
            top = high;
        }
        Duplicate(tools.stat, sum, 1);
        Ln(tools.stat, tools.stat, 1);
        float logSum = tools.stat.GetValue(0);
        for (uint32_t start = 0; start < cols; start += tile) {
            uint32_t count = cols - start < tile ? cols - start : tile;
            tools.Load(values, xRow[start], count);
            Adds(values, values, -top, count);
            Adds(values, values, -logSum, count);
            tools.Store(yRow[start], values, count);
        }
    }
}
