// A tensor is only a view: an address, and a type for the elements that lie there.
#pragma once

#include "ascendc/basics.h"
#include "npu_lab/wire.h"

namespace npu_lab {

// `tensor(i)` is a reference. Its address holds the tensor's handle and an offset, and is outside
// the kernel's own memory, so Python sees it being followed (ascendc/bindings/scalar.py).
constexpr int64_t ELEMENTS = int64_t{1} << 62;
constexpr int HANDLE_SHIFT = 36;

// `a + b` on whole tensors, until it is assigned to a third.
struct Operation {
    const char* name;
    Local first;
    Local second;
};

}  // namespace npu_lab

namespace AscendC {

enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };
enum class CacheMode {
    CACHE_MODE_NORMAL,
    CACHE_MODE_DISABLE,
    CACHE_MODE_LAST,
    CACHE_MODE_PERSISTENT = 4
};
enum class CacheRwMode { READ = 1, WRITE = 2, RW = 3 };

constexpr uint8_t K_MAX_DIM = 8;

// A note that a tensor can carry. No basic instruction reads it.
struct ShapeInfo {
    ShapeInfo() = default;
    ShapeInfo(uint8_t dims, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(dims, sizes, dims, sizes, format)
    {
    }
    ShapeInfo(uint8_t dims, const uint32_t sizes[], uint8_t originalDims,
              const uint32_t originalSizes[], DataFormat format)
        : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format)
    {
        for (int i = 0; i < K_MAX_DIM; i++) {
            shape[i] = i < dims ? sizes[i] : 0;
            originalShape[i] = i < originalDims ? originalSizes[i] : 0;
        }
    }

    uint8_t shapeDim;
    uint8_t originalShapeDim;
    uint32_t shape[K_MAX_DIM];
    uint32_t originalShape[K_MAX_DIM];
    DataFormat dataFormat;
};

inline uint64_t GetShapeSize(const ShapeInfo& info)
{
    uint64_t size = 1;
    for (int i = 0; i < info.shapeDim; i++) {
        size *= info.shape[i];
    }
    return size;
}

// A view of the core's Unified Buffer (UB).
template <class T>
class LocalTensor : public npu_lab::Local {
public:
    using PrimType = T;

    LocalTensor() : Local{npu_lab::DTYPE<T>, 0, 0, 0} {}

    // A static tensor: `tileSize` elements, placed by hand at the byte `address`.
    LocalTensor(TPosition position, uint32_t address, uint32_t tileSize) : LocalTensor(Fresh())
    {
        npu_lab::Send("LocalTensor", {handle, dtype, position, address, tileSize});
    }

    // The view from element `index` on.
    LocalTensor operator[](uint32_t index) const
    {
        LocalTensor part = *this;
        part.origin = offset;
        part.offset += static_cast<int32_t>(index) * static_cast<int64_t>(sizeof(T));
        return part;
    }

    // The same bytes as another type. Nothing is converted.
    template <class U>
    LocalTensor<U> ReinterpretCast() const
    {
        LocalTensor<U> other;
        other.handle = handle;
        other.offset = other.origin = offset;
        return other;
    }

    // These three go through the scalar unit, one element at a time.
    T GetValue(uint32_t index) const
    {
        return npu_lab::FromBits<T>(npu_lab::Ask("GetValue", {*this, static_cast<int32_t>(index)}));
    }

    template <class S>
    void SetValue(uint32_t index, S value) const
    {
        npu_lab::Send("SetValue", {*this, static_cast<int32_t>(index), static_cast<T>(value)});
    }

    T& operator()(uint32_t index) const
    {
        const int64_t start = npu_lab::ELEMENTS + (handle << npu_lab::HANDLE_SHIFT) + offset;
        return reinterpret_cast<T*>(start)[static_cast<int32_t>(index)];
    }

    uint64_t GetPhyAddr(uint32_t index = 0) const
    {
        return npu_lab::Ask("GetPhyAddr", {(*this)[index]});
    }
    int32_t GetPosition() const { return npu_lab::Ask("GetPosition", {*this}); }
    uint32_t GetLength() const { return npu_lab::Ask("GetLength", {*this}); }  // in bytes
    uint32_t GetSize() const { return GetLength() / sizeof(T); }

    void SetSize(uint32_t size) { SetBufferLen(size * sizeof(T)); }
    void SetBufferLen(uint32_t bytes)
    {
        const Local whole = *this;
        static_cast<Local&>(*this) = Fresh();
        npu_lab::Send("SetSize", {handle, whole, bytes});
    }

    void SetUserTag(int32_t tag) { npu_lab::Send("SetUserTag", {*this, tag}); }
    int32_t GetUserTag() const { return npu_lab::Ask("GetUserTag", {*this}); }
    void SetShapeInfo(const ShapeInfo& info) { shapeInfo_ = info; }
    ShapeInfo GetShapeInfo() const { return shapeInfo_; }

    // `z = x + y` is Add on all of z.
    npu_lab::Operation operator+(const LocalTensor& other) const { return {"Add", *this, other}; }
    npu_lab::Operation operator-(const LocalTensor& other) const { return {"Sub", *this, other}; }
    npu_lab::Operation operator*(const LocalTensor& other) const { return {"Mul", *this, other}; }
    npu_lab::Operation operator/(const LocalTensor& other) const { return {"Div", *this, other}; }
    void operator=(const npu_lab::Operation& operation)
    {
        npu_lab::Send(operation.name, {*this, operation.first, operation.second, GetSize()});
    }

    // Ours: a tensor with a new handle, which the next call gives a meaning.
    static LocalTensor Fresh()
    {
        LocalTensor tensor;
        tensor.handle = npu_lab::NewHandle();
        return tensor;
    }

private:
    ShapeInfo shapeInfo_{};
};

// A view of global memory (GM). It points nowhere until SetGlobalBuffer.
template <class T>
class GlobalTensor : public npu_lab::Global {
public:
    using PrimType = T;

    GlobalTensor() : Global{npu_lab::DTYPE<T>, 0, 0} {}

    // A board checks nothing against `size`. GetSize merely gives it back.
    void SetGlobalBuffer(__gm__ T* buffer, uint64_t size = UNKNOWN)
    {
        address = reinterpret_cast<uintptr_t>(buffer);
        size_ = size;
    }

    GlobalTensor operator[](uint64_t index) const
    {
        GlobalTensor part = *this;
        part.address += address ? index * sizeof(T) : 0;
        part.size_ = size_ == UNKNOWN ? UNKNOWN : size_ > index ? size_ - index : 0;
        return part;
    }

    template <class U>
    GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> other;
        const uint64_t size = size_ == UNKNOWN ? UNKNOWN : size_ * sizeof(T) / sizeof(U);
        other.SetGlobalBuffer(reinterpret_cast<__gm__ U*>(address), size);
        return other;
    }

    // These three go through the scalar unit's cache, whose lines are 64 bytes.
    T GetValue(uint64_t index) const
    {
        return npu_lab::FromBits<T>(npu_lab::Ask("GetValue", {*this, static_cast<int64_t>(index)}));
    }

    void SetValue(uint64_t index, T value) const
    {
        npu_lab::Send("SetValue", {*this, static_cast<int64_t>(index), value});
    }

    __gm__ T& operator()(uint64_t index) const { return *GetPhyAddr(index); }

    __gm__ T* GetPhyAddr(uint64_t index = 0) const
    {
        return reinterpret_cast<__gm__ T*>(address) + index;
    }

    uint64_t GetSize() const
    {
        if (size_ == UNKNOWN) {
            npu_lab::Send("GetSize.unknown");
            return 0;
        }
        return size_;
    }

    void SetShapeInfo(const ShapeInfo& info) { shapeInfo_ = info; }
    ShapeInfo GetShapeInfo() const { return shapeInfo_; }

    // CACHE_MODE_DISABLE keeps data that is used only once out of the L2 cache.
    template <CacheRwMode directions = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode)
    {
        bypass = mode == CacheMode::CACHE_MODE_DISABLE ? static_cast<int64_t>(directions) : 0;
    }

private:
    static constexpr uint64_t UNKNOWN = UINT64_MAX;
    uint64_t size_ = UNKNOWN;
    ShapeInfo shapeInfo_{};
};

// Places static tensors end to end. Unlike a TPipe it does not round up to 32 bytes.
template <Hardware memory = Hardware::UB>
class LocalMemAllocator {
public:
    LocalMemAllocator() { npu_lab::Send("LocalMemAllocator"); }

    uint32_t GetCurAddr() const { return used_; }

    template <TPosition position, class T>
    LocalTensor<T> Alloc(uint32_t tileSize)
    {
        const uint32_t address = used_;
        used_ += tileSize * sizeof(T);
        return LocalTensor<T>(position, address, tileSize);
    }

    template <TPosition position, class T, uint32_t tileSize>
    LocalTensor<T> Alloc()
    {
        return Alloc<position, T>(tileSize);
    }

    template <class T>
    LocalTensor<T> Alloc(uint32_t tileSize)
    {
        return Alloc<TPosition::VECCALC, T>(tileSize);
    }

    template <class T, uint32_t tileSize>
    LocalTensor<T> Alloc()
    {
        return Alloc<T>(tileSize);
    }

private:
    uint32_t used_ = 0;
};

}  // namespace AscendC
