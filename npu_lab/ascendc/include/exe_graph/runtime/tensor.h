// What an operator's host code knows of a tensor: its shape, type and format, but seldom its
// values.
#pragma once

#include <stddef.h>

#include <initializer_list>

#include "graph/types.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() = default;
    Shape(std::initializer_list<int64_t> lengths)
    {
        for (int64_t length : lengths) {
            AppendDim(length);
        }
    }

    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count; }
    bool IsScalar() const { return rank == 0; }
    void SetScalar() { rank = 0; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims[axis] : kInvalidDimValue; }
    const int64_t& operator[](size_t axis) const { return dims[axis]; }
    int64_t& operator[](size_t axis) { return dims[axis]; }

    void SetDim(size_t axis, int64_t length)
    {
        if (axis < kMaxDimNum) {
            dims[axis] = length;
            rank = axis < rank ? rank : axis + 1;
        }
    }

    Shape& AppendDim(int64_t length)
    {
        SetDim(rank, length);
        return *this;
    }

    // The number of elements.
    int64_t GetShapeSize() const
    {
        int64_t count = 1;
        for (size_t axis = 0; axis < rank; axis++) {
            count *= dims[axis];
        }
        return count;
    }

    bool operator==(const Shape& other) const
    {
        return rank == other.rank && !__builtin_memcmp(dims, other.dims, rank * sizeof(int64_t));
    }

    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    // operators/host.py reads and writes these two.
    size_t rank = 0;
    int64_t dims[kMaxDimNum] = {};
};

// The origin shape is the mathematical one, and the storage shape the one in GM. In ND they agree.
class StorageShape {
public:
    StorageShape() = default;
    StorageShape(const Shape& origin, const Shape& storage) : origin(origin), storage(storage) {}

    const Shape& GetOriginShape() const { return origin; }
    const Shape& GetStorageShape() const { return storage; }
    const Shape& GetShape() const { return origin; }
    Shape& MutableOriginShape() { return origin; }
    Shape& MutableStorageShape() { return storage; }

    bool operator==(const StorageShape& other) const { return storage == other.storage; }
    bool operator!=(const StorageShape& other) const { return storage != other.storage; }

private:
    Shape origin, storage;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }

    ge::Format format;
};

class CompileTimeTensorDesc {
public:
    CompileTimeTensorDesc(ge::DataType type, ge::Format format) : type(type), format{format} {}

    ge::DataType GetDataType() const { return type; }
    void SetDataType(ge::DataType chosen) { type = chosen; }
    const StorageFormat& GetFormat() const { return format; }
    ge::Format GetOriginFormat() const { return format.format; }
    ge::Format GetStorageFormat() const { return format.format; }

private:
    ge::DataType type;
    StorageFormat format;
};

class Tensor : public CompileTimeTensorDesc {
public:
    Tensor(const Shape& shape, ge::DataType type, ge::Format format, void* data)
        : CompileTimeTensorDesc(type, format), shape(shape, shape), data(data)
    {
    }

    const StorageShape& GetShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    Shape& MutableOriginShape() { return shape.MutableOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), GetDataType()); }

    // The values are on the host only for an input that is declared with ValueDepend.
    const void* GetAddr() const { return data; }

    template <class T>
    const T* GetData() const
    {
        return static_cast<const T*>(data);
    }

private:
    StorageShape shape;
    void* data;
};

// The least and the greatest shape of a tensor in a graph. The lab always knows the exact one.
template <class T>
struct Range {
    T* GetMin() const { return least; }
    T* GetMax() const { return greatest; }
    void SetMin(T* value) { least = value; }
    void SetMax(T* value) { greatest = value; }

    T* least;
    T* greatest;
};

}  // namespace gert
