// An operator's attributes, by their order in its OpDef. operators/host.py lays the values out.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <vector>

namespace gert {

// A list: its length, and then its elements.
class ContinuousVector {
public:
    size_t GetSize() const { return size; }
    size_t GetCapacity() const { return size; }
    const void* GetData() const { return this + 1; }

private:
    size_t size;
};

template <class T>
class TypedContinuousVector : public ContinuousVector {
public:
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

// A list of lists. Its elements say how many bytes from here each inner list starts.
class ContinuousVectorVector : private TypedContinuousVector<size_t> {
public:
    using ContinuousVector::GetSize;

    const ContinuousVector* Get(size_t index) const
    {
        const char* start = reinterpret_cast<const char*>(this);
        return index < GetSize()
                   ? reinterpret_cast<const ContinuousVector*>(start + GetData()[index])
                   : nullptr;
    }
};

// As on a board, nothing checks that the type asked for is the one that was declared.
struct RuntimeAttrs {
    size_t GetAttrNum() const { return values.size(); }

    template <class T>
    const T* GetAttrPointer(size_t index) const
    {
        return index < values.size() ? static_cast<const T*>(values[index]) : nullptr;
    }

    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }

    auto* GetListInt(size_t at) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(at); }
    auto* GetListFloat(size_t at) const { return GetAttrPointer<TypedContinuousVector<float>>(at); }
    auto* GetListListInt(size_t at) const { return GetAttrPointer<ContinuousVectorVector>(at); }

    std::vector<const void*> values;
};

}  // namespace gert
