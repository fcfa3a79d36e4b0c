"""Exp: every core streams its range of a flat tensor through UB, one tile at a time."""

import npu_lab.asc as asc


@asc.jit
def exp_kernel(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    total: int,
    unit: int,
    tile: int,
    buffers: asc.ConstExpr[int],
) -> None:
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, buffers, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, buffers, tile * x.dtype.sizeof())
    work = None
    if needs_widening(x.dtype):
        work_buf = asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(work_buf, tile * 4)
        work = work_buf.get(asc.float32)

    first, stop = get_core_range(total, unit)
    for start in range(first, stop, tile):
        count = tile if stop - start > tile else stop - start
        copy_in(in_queue, x_gm[start:], count, x.dtype)
        compute(in_queue, out_queue, work, count, x.dtype)
        copy_out(out_queue, y_gm[start:], count, x.dtype)


@asc.jit
def get_core_range(total: int, unit: int) -> tuple[int, int]:
    """Return this core's (start, stop) in `total` items. The first cores get one `unit` more."""
    core, units = asc.get_block_idx(), asc.ceildiv(total, unit)
    units_per_core, remainder = units // asc.get_block_num(), units % asc.get_block_num()
    first = (core * units_per_core + (core if core < remainder else remainder)) * unit
    stop = first + (units_per_core + 1 if core < remainder else units_per_core) * unit
    return first, (stop if stop < total else total)  # type: ignore[return-value]


def needs_widening(dtype: asc.DataType) -> bool:
    """Return whether `dtype` is bfloat16, which the vector unit can cast but not compute in."""
    return dtype not in (asc.float16, asc.float32)


def copy_in(in_queue: asc.TQue, source: asc.GlobalTensor, count: int, dtype: asc.DataType) -> None:
    x_tile = in_queue.alloc_tensor(dtype)
    burst = asc.DataCopyExtParams(1, count * dtype.sizeof(), 0, 0, 0)
    asc.data_copy_pad(x_tile, source, burst, asc.DataCopyPadExtParams(dtype, False, 0, 0, 0))
    in_queue.enque(x_tile)


def compute(
    in_queue: asc.TQue,
    out_queue: asc.TQue,
    work: asc.LocalTensor | None,
    count: int,
    dtype: asc.DataType,
) -> None:
    x_tile = in_queue.deque(dtype)
    y_tile = out_queue.alloc_tensor(dtype)
    if work is None:
        asc.exp(y_tile, x_tile, count)
    else:
        asc.cast(work, x_tile, asc.RoundMode.CAST_NONE, count)
        asc.exp(work, work, count)
        asc.cast(y_tile, work, asc.RoundMode.CAST_RINT, count)
    out_queue.enque(y_tile)
    in_queue.free_tensor(x_tile)


def copy_out(
    out_queue: asc.TQue, target: asc.GlobalTensor, count: int, dtype: asc.DataType
) -> None:
    y_tile = out_queue.deque(dtype)
    asc.data_copy_pad(target, y_tile, asc.DataCopyExtParams(1, count * dtype.sizeof(), 0, 0, 0))
    out_queue.free_tensor(y_tile)
