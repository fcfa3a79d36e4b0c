// The numbers by which an operator's host code names types, formats and outcomes.
#pragma once

#include <stdint.h>

#include <string>

namespace ge {

using graphStatus = uint32_t;
using Status = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xffffffff;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = GRAPH_SUCCESS;
constexpr Status FAILED = GRAPH_FAILED;
constexpr int64_t UNKNOWN_DIM = -1;
constexpr int64_t UNKNOWN_DIM_NUM = -2;

enum DataType {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_INT16 = 6,
    DT_UINT16 = 7,
    DT_UINT32 = 8,
    DT_INT64 = 9,
    DT_UINT64 = 10,
    DT_DOUBLE = 11,
    DT_BOOL = 12,
    DT_STRING = 13,
    DT_COMPLEX64 = 16,
    DT_COMPLEX128 = 17,
    DT_BF16 = 27,
    DT_UNDEFINED = 28,
    DT_INT4 = 29,
    DT_UINT1 = 30,
    DT_COMPLEX32 = 33,
    DT_MAX = 64,
};

// The emulator lays every tensor out as ND: in the order of its axes, with no padding.
enum Format {
    FORMAT_NCHW = 0,
    FORMAT_NHWC = 1,
    FORMAT_ND = 2,
    FORMAT_NC1HWC0 = 3,
    FORMAT_FRACTAL_Z = 4,
    FORMAT_HWCN = 16,
    FORMAT_NDHWC = 27,
    FORMAT_FRACTAL_NZ = 29,
    FORMAT_NCDHW = 30,
    FORMAT_NDC1HWC0 = 32,
    FORMAT_NCL = 47,
};

// The size of one element in bytes, or -1 if it has none.
inline int GetSizeByDataType(DataType type)
{
    constexpr int BY_NUMBER[] = {4, 2, 1, 4, 1, -1, 2, 2, 4, 8, 8, 8, 1, -1, -1, -1, 8, 16};
    return type == DT_BF16 ? 2 : type <= DT_COMPLEX128 ? BY_NUMBER[type] : -1;
}

inline int64_t GetSizeInBytes(int64_t count, DataType type)
{
    return count * GetSizeByDataType(type);
}
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }

class AscendString {
public:
    AscendString(const char* text = "") : text(text) {}
    const char* GetString() const { return text.c_str(); }

private:
    std::string text;
};

// A node of a graph. Functions that take one are accepted, and never called.
class Operator {};

}  // namespace ge
