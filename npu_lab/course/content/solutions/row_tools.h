#include "row_class.h"

template <typename T>
__aicore__ inline void RowTools<T>::Load(LocalTensor<float> target, GlobalTensor<T> source,
                                         uint32_t count)
{
    LocalTensor<T> xLocal = inQueue.AllocTensor<T>();
    DataCopyExtParams params{1, uint32_t(count * sizeof(T)), 0, 0, 0};
    DataCopyPad(xLocal, source, params, DataCopyPadExtParams<T>{false, 0, 0, 0});
    inQueue.EnQue(xLocal);
    xLocal = inQueue.DeQue<T>();
    Convert(target, xLocal, count);
    inQueue.FreeTensor(xLocal);
}

template <typename T>
__aicore__ inline void RowTools<T>::Store(GlobalTensor<T> target, LocalTensor<float> source,
                                          uint32_t count)
{
    LocalTensor<T> yLocal = outQueue.AllocTensor<T>();
    Convert(yLocal, source, count);
    outQueue.EnQue(yLocal);
    yLocal = outQueue.DeQue<T>();
    DataCopyPad(target, yLocal, DataCopyExtParams{1, uint32_t(count * sizeof(T)), 0, 0, 0});
    outQueue.FreeTensor(yLocal);
}
