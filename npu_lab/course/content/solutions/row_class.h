#include "reducer.h"

template <typename T>
struct RowTools : public Reducer {
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inQueue;
    TQue<TPosition::VECOUT, 1> outQueue;
    TBuf<TPosition::VECCALC> valuesBuf, workBuf, statBuf;
    LocalTensor<float> values;

    __aicore__ inline void Init(uint32_t tile)
    {
        pipe.InitBuffer(inQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(outQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(valuesBuf, tile * sizeof(float));
        pipe.InitBuffer(workBuf, tile * sizeof(float));
        pipe.InitBuffer(statBuf, 32);
        values = valuesBuf.Get<float>();
        work = workBuf.Get<float>();
        stat = statBuf.Get<float>();
    }

    __aicore__ inline void Load(LocalTensor<float> target, GlobalTensor<T> source, uint32_t count);
    __aicore__ inline void Store(GlobalTensor<T> target, LocalTensor<float> source, uint32_t count);
};
