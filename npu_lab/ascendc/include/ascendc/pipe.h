// The TPipe owns a core's UB. Queues hand its buffers from one pipe to the next.
//
// EnQue sets a flag that DeQue waits for: the data is ready. FreeTensor sets a flag that the
// buffer's next AllocTensor waits for: the old data is no longer needed.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

class TPipe;

// `depth` is how many tensors may wait between EnQue and DeQue, not how many buffers there are.
template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
public:
    // Takes the next free buffer. It holds garbage.
    template <class T>
    LocalTensor<T> AllocTensor()
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("AllocTensor", {handle_, tensor.handle, tensor.dtype});
        return tensor;
    }

    template <class T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        npu_lab::Send("EnQue", {handle_, tensor});
        return true;
    }

    template <class T>
    LocalTensor<T> DeQue()
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("DeQue", {handle_, tensor.handle, tensor.dtype});
        return tensor;
    }

    template <class T>
    void FreeTensor(const LocalTensor<T>& tensor)
    {
        npu_lab::Send("FreeTensor", {handle_, tensor});
    }

    // The forms for a queue of depth 0, which fill in a tensor that the caller has.
    template <class T>
    void AllocTensor(LocalTensor<T>& tensor)
    {
        tensor = AllocTensor<T>();
    }

    template <class T>
    void DeQue(LocalTensor<T>& tensor)
    {
        tensor = DeQue<T>();
    }

    // The forms that name the two sides of one hand-over, for a buffer that goes both in and out.
    template <TPosition from, TPosition to, class T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        npu_lab::Send("EnQue", {handle_, tensor, from, to});
        return true;
    }

    template <TPosition from, TPosition to, class T>
    LocalTensor<T> DeQue()
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("DeQue", {handle_, tensor.handle, tensor.dtype, from, to});
        return tensor;
    }

    int32_t GetTensorCountInQue() { return npu_lab::Ask("GetTensorCountInQue", {handle_}); }
    bool HasTensorInQue() { return GetTensorCountInQue() > 0; }
    bool VacantInQue() { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() { return npu_lab::Ask("HasIdleBuffer", {handle_}); }
    void FreeAllEvent() { npu_lab::Send("FreeAllEvent", {handle_}); }

private:
    friend class TPipe;
    int64_t handle_ = 0;
};

// A VECIN queue goes from MTE2 to the vector unit, and a VECOUT queue from there to MTE3.
template <TPosition position, int32_t depth, auto mask = 0>
class TQue
    : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                      position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

// Scratch space: no flags, and nothing to free.
template <TPosition position = TPosition::VECCALC>
class TBuf {
public:
    template <class T>
    LocalTensor<T> Get()
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("Get", {handle_, tensor.handle, tensor.dtype});
        return tensor;
    }

    template <class T>
    LocalTensor<T> Get(uint32_t count)
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("Get", {handle_, tensor.handle, tensor.dtype, count});
        return tensor;
    }

    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offsetBytes)
    {
        auto tensor = LocalTensor<T>::Fresh();
        npu_lab::Send("GetWithOffset", {handle_, tensor.handle, tensor.dtype, count, offsetBytes});
        return tensor;
    }

    // A TBuf answers to a queue's calls too, but they set no flag and so order nothing.
    template <class T>
    LocalTensor<T> AllocTensor()
    {
        return Get<T>();
    }

    template <class T>
    LocalTensor<T> DeQue()
    {
        return Get<T>();
    }

    template <class T>
    void EnQue(const LocalTensor<T>&)
    {
    }

    template <class T>
    void FreeTensor(const LocalTensor<T>&)
    {
    }

private:
    friend class TPipe;
    int64_t handle_ = 0;
};

}  // namespace AscendC

namespace npu_lab {
inline AscendC::TPipe* currentPipe;
}

inline AscendC::TPipe* GetTPipePtr() { return npu_lab::currentPipe; }

namespace AscendC {

using ::GetTPipePtr;

class TPipe {
public:
    TPipe()
    {
        npu_lab::currentPipe = this;
        npu_lab::Send("TPipe");
    }

    ~TPipe() { npu_lab::Send("~TPipe"); }

    void Init() { npu_lab::Send("Init"); }

    // Gives a queue `count` buffers, each of `bytes` rounded up to 32.
    template <TPosition src, TPosition dst, int32_t depth, auto mask>
    bool InitBuffer(TQueBind<src, dst, depth, mask>& queue, uint8_t count, uint32_t bytes)
    {
        queue.handle_ = queue.handle_ ? queue.handle_ : npu_lab::NewHandle();
        npu_lab::Send("InitBuffer", {queue.handle_, bytes, count, src, dst, depth});
        return true;
    }

    template <TPosition position>
    bool InitBuffer(TBuf<position>& buffer, uint32_t bytes)
    {
        buffer.handle_ = buffer.handle_ ? buffer.handle_ : npu_lab::NewHandle();
        npu_lab::Send("InitBuffer", {buffer.handle_, bytes, position});
        return true;
    }

    // Older releases took a queue's arguments for a TBuf too.
    template <TPosition position>
    NPU_LAB_REFUSED("buffer-count")
    bool InitBuffer(TBuf<position>& buffer, uint8_t, uint32_t bytes)
    {
        return InitBuffer(buffer, bytes);
    }

    // The lowest id that no queue is using. It is not reserved, so use it at once.
    TEventID FetchEventID(HardEvent event) { return npu_lab::Ask("FetchEventID", {event}); }

    template <HardEvent event>
    TEventID FetchEventID()
    {
        return FetchEventID(event);
    }

    template <HardEvent event>
    TEventID AllocEventID()
    {
        return npu_lab::Ask("AllocEventID", {event});
    }

    template <HardEvent event>
    void ReleaseEventID(TEventID id)
    {
        npu_lab::Send("ReleaseEventID", {event, id});
    }

    // Forgets every buffer, and starts again at address 0. It is no barrier.
    void Reset() { npu_lab::Send("Reset"); }

    // Waits for all pipes. After this the kernel may make another TPipe.
    void Destroy() { npu_lab::Send("Destroy"); }
};

}  // namespace AscendC
