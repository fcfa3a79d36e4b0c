"""The enumerations of the vector core. pyasc and Ascend C give them the same names."""

from enum import IntEnum


class TPosition(IntEnum):
    """VECIN, VECOUT and VECCALC are all in UB. The position only selects a queue's flags."""

    GM = 0
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    MAX = 12  # no position


class HardEvent(IntEnum):
    """In P_Q, pipe P sets the flag and pipe Q waits for it."""

    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    V_V = 10
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26


class PipeID(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6


class RoundMode(IntEnum):
    CAST_NONE = 0  # for exact casts; otherwise as CAST_RINT
    CAST_RINT = 1  # to nearest, ties to even
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4  # to nearest, ties away from zero
    CAST_TRUNC = 5
    CAST_ODD = 6  # truncate, then set the last bit if anything was lost


class CMPMODE(IntEnum):
    LT = 0
    GT = 1
    EQ = 2
    LE = 3
    GE = 4
    NE = 5


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR = 0  # every repeat uses the first repeat's bits
    VSEL_TENSOR_SCALAR_MODE = 1
    VSEL_TENSOR_TENSOR_MODE = 2


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX = 0
    ORDER_INDEX_VALUE = 1
    ORDER_ONLY_VALUE = 2
    ORDER_ONLY_INDEX = 3


class MaskMode(IntEnum):
    NORMAL = 0
    COUNTER = 1


class GatherMaskMode(IntEnum):
    DEFAULT = 0


class TransposeType(IntEnum):
    """The vector core's `transpose` supports only the last three."""

    TRANSPOSE_TYPE_NONE = 0
    TRANSPOSE_NZ2ND_0213 = 1
    TRANSPOSE_NZ2NZ_0213 = 2
    TRANSPOSE_NZ2NZ_012_WITH_N = 3
    TRANSPOSE_NZ2ND_012_WITH_N = 4
    TRANSPOSE_NZ2ND_012_WITHOUT_N = 5
    TRANSPOSE_NZ2NZ_012_WITHOUT_N = 6
    TRANSPOSE_ND2ND_ONLY = 7
    TRANSPOSE_ND_UB_GM = 8
    TRANSPOSE_GRAD_ND_UB_GM = 9
    TRANSPOSE_ND2ND_B16 = 10
    TRANSPOSE_NCHW2NHWC = 11
    TRANSPOSE_NHWC2NCHW = 12


class Hardware(IntEnum):
    GM = 0
    UB = 1


class CacheLine(IntEnum):
    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum):
    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


class CacheMode(IntEnum):
    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    READ = 1
    WRITE = 2
    RW = 3
