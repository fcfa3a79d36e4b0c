// Facts about a ge::DataType.
#pragma once

#include "graph/types.h"

namespace ge {

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& bytes)
    {
        const int size = GetSizeByDataType(type);
        bytes = size > 0 ? size : bytes;
        return size > 0;
    }

    static std::string DataTypeToSerialString(DataType type)
    {
        constexpr const char* NAMES[] = {"FLOAT",  "FLOAT16", "INT8",   "INT32",  "UINT8",
                                         "",       "INT16",   "UINT16", "UINT32", "INT64",
                                         "UINT64", "DOUBLE",  "BOOL"};
        return std::string("DT_") + (type == DT_BF16   ? "BF16"
                                     : type <= DT_BOOL ? NAMES[type]
                                                       : "UNDEFINED");
    }

    static AscendString DataTypeToAscendString(DataType type)
    {
        return DataTypeToSerialString(type).c_str();
    }

    static std::string FormatToSerialString(Format format)
    {
        return format == FORMAT_ND ? "ND" : std::to_string(format);
    }
};

}  // namespace ge
