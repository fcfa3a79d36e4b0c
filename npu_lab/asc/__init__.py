"""The kernel language: the vector subset of pyasc 1.1.1, the Python front end of Ascend C.

Swap `import npu_lab.asc as asc` for `import asc`, and the same kernel compiles for a board.
The one name that pyasc lacks is `bfloat16`.
"""

# ruff: noqa: F401
import types as _types

from npu_lab.asc import adv, lib, runtime
from npu_lab.asc import namespace as _namespace
from npu_lab.asc.bindings.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    CopyRepeatParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    UnaryRepeatParams,
)
from npu_lab.asc.bindings.permutation import (
    GatherMaskParams,
    GatherRepeatParams,
    TransDataTo5HDParams,
    TransposeParamsExt,
    gather,
    gather_mask,
    gatherb,
    trans_data_to_5hd,
    transpose,
)
from npu_lab.asc.bindings.reductions import (
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    pair_reduce_sum,
    reduce_max,
    reduce_min,
    reduce_sum,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from npu_lab.asc.bindings.scalar_unit import (
    dump_tensor,
    printf,
    scalar_count_leading_zero,
    scalar_get_count_of_value,
    scalar_get_sff_value,
)
from npu_lab.asc.bindings.sorting import (
    MrgSort4Info,
    MrgSortSrcList,
    get_mrg_sort_result,
    mrg_sort,
    mrg_sort4,
    proposal_concat,
    proposal_extract,
    rp_sort16,
    scatter,
    sort,
    sort32,
)
from npu_lab.asc.bindings.sync import (
    data_cache_clean_and_invalid,
    init_soc_state,
    pipe_barrier,
    set_flag,
    sync_all,
    wait_flag,
)
from npu_lab.asc.bindings.transfer import (
    data_copy,
    data_copy_pad,
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_pad_value,
)
from npu_lab.asc.bindings.vector import (
    VdeqInfo,
    add_deq_relu,
    brcb,
    cast,
    cast_deq,
    compare,
    compare_scalar,
    copy,
    duplicate,
    reset_mask,
    select,
    set_deq_scale,
    set_mask_count,
    set_mask_norm,
    set_vector_mask,
    shift_left,
    shift_right,
)
from npu_lab.asc.bindings.vector import bind_lanewise as _bind
from npu_lab.asc.builtins import (
    ceildiv,
    get_block_idx,
    get_block_num,
    get_data_block_size_in_bytes,
    number,
    scalar_cast,
    static_assert,
    static_range,
)
from npu_lab.asc.builtins import runtime_range as range
from npu_lab.asc.jit_function import ConstExpr
from npu_lab.asc.kernel import jit
from npu_lab.asc.pipe import (
    LocalMemAllocator,
    LocalTensorAuto,
    TBuf,
    TPipe,
    TQue,
    TQueBind,
    get_tpipe_ptr,
)
from npu_lab.asc.shapes import DataFormat, ShapeInfo, array, get_shape_size
from npu_lab.asc.tensor import GlobalAddress, GlobalTensor, LocalTensor
from npu_lab.isa.enums import (
    CMPMODE,
    CacheLine,
    CacheMode,
    CacheRwMode,
    DcciDst,
    GatherMaskMode,
    HardEvent,
    Hardware,
    MaskMode,
    PipeID,
    ReduceOrder,
    RoundMode,
    SelMode,
    TPosition,
    TransposeType,
)
from npu_lab.machine.constants import BLOCK_BYTES as ONE_BLK_SIZE
from npu_lab.machine.dtypes import (
    DataType,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

half, float_, double, int_ = float16, float32, float64, int32

# The instructions of isa/vector/registry.py, listed explicitly for editors and type checkers.
abs = _bind("abs")
add = _bind("add")
add_relu = _bind("add_relu")
add_relu_cast = _bind("add_relu_cast")
adds = _bind("adds")
axpy = _bind("axpy")
bitwise_and = _bind("bitwise_and")
bitwise_not = _bind("bitwise_not")
bitwise_or = _bind("bitwise_or")
div = _bind("div")
exp = _bind("exp")
fused_mul_add = _bind("fused_mul_add")
fused_mul_add_relu = _bind("fused_mul_add_relu")
leaky_relu = _bind("leaky_relu")
ln = _bind("ln")
max = _bind("max")
maxs = _bind("maxs")
min = _bind("min")
mins = _bind("mins")
mul = _bind("mul")
mul_add_dst = _bind("mul_add_dst")
mul_cast = _bind("mul_cast")
muls = _bind("muls")
reciprocal = _bind("reciprocal")
relu = _bind("relu")
rsqrt = _bind("rsqrt")
sqrt = _bind("sqrt")
sub = _bind("sub")
sub_relu = _bind("sub_relu")
sub_relu_cast = _bind("sub_relu_cast")

__all__ = [
    name
    for name, value in globals().items()
    if not name.startswith("_") and not isinstance(value, _types.ModuleType)
]


def __dir__() -> list[str]:
    return __all__


_namespace.register_pyasc_names()
