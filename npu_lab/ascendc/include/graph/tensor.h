// The shape that the tiling functions of the high-level APIs take.
#pragma once

#include <vector>

#include "graph/types.h"

namespace ge {

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims(dims) {}

    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return axis < dims.size() ? dims[axis] : 0; }
    std::vector<int64_t> GetDims() const { return dims; }

    int64_t GetShapeSize() const
    {
        int64_t count = dims.empty() ? 0 : 1;
        for (int64_t length : dims) {
            count *= length;
        }
        return count;
    }

private:
    std::vector<int64_t> dims;
};

}  // namespace ge
