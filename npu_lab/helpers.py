"""The few lines that nearly every kernel repeats. Each is built in the lesson that explains it.

    from npu_lab.helpers import in_gm, load, store

They are ordinary pyasc, and none is part of the vendor's API. Answers to exercises may use them,
and `lab.to_ascendc` translates them with the kernel. For a board, copy this file beside your
kernel, and change its import to `import asc`.

A finding in a helper is shown on your line that called it, so no helper calls another.
"""

import npu_lab.asc as asc
from npu_lab.asc import GlobalAddress, GlobalTensor, LocalTensor, TQue
from npu_lab.asc.scalar import Scalar

__all__ = [
    "EPS",
    "buffer",
    "copy_in",
    "copy_out",
    "double_buffered",
    "in_gm",
    "load",
    "load_rows",
    "scale_for",
    "store",
    "store_rows",
    "sum_of",
]

# Lesson 03: the first and the last of a kernel's three stages.


@asc.jit
def copy_in(in_queue: TQue, source: GlobalTensor, count: int) -> None:
    """Load `count` elements into a buffer of the queue, where they wait for a `deque`."""
    x_local = in_queue.alloc_tensor(source.dtype)
    params = asc.DataCopyExtParams(block_count=1, block_len=count * source.dtype.sizeof())
    asc.data_copy_pad(x_local, source, params, asc.DataCopyPadExtParams(source.dtype))
    in_queue.enque(x_local)


@asc.jit
def copy_out(out_queue: TQue, target: GlobalTensor, count: int) -> None:
    """Store `count` elements of the tensor that waits in the queue, and free its buffer."""
    y_local = out_queue.deque(target.dtype)
    params = asc.DataCopyExtParams(block_count=1, block_len=count * target.dtype.sizeof())
    asc.data_copy_pad(target, y_local, params)
    out_queue.free_tensor(y_local)


# Lesson 05: the same copies, with all of their queue calls.


def in_gm(address: GlobalAddress) -> GlobalTensor:
    """Return the flat tensor that starts at `address` in GM."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def load(in_queue: TQue, source: GlobalTensor, count: int) -> LocalTensor:
    """Load `count` elements into UB, ready for V. Free them with `in_queue.free_tensor`."""
    x_local = in_queue.alloc_tensor(source.dtype)
    params = asc.DataCopyExtParams(1, count * source.dtype.sizeof())
    asc.data_copy_pad(x_local, source, params, asc.DataCopyPadExtParams(source.dtype))
    in_queue.enque(x_local)
    return in_queue.deque(source.dtype)


def store(out_queue: TQue, target: GlobalTensor, y_local: LocalTensor, count: int) -> None:
    """Store a tensor from `out_queue.alloc_tensor` once V has filled it, and free its buffer."""
    out_queue.enque(y_local)
    y_local = out_queue.deque(target.dtype)
    asc.data_copy_pad(target, y_local, asc.DataCopyExtParams(1, count * target.dtype.sizeof()))
    out_queue.free_tensor(y_local)


# Lesson 08: a row's statistics, as scalars on the scalar unit.

EPS = 1e-5


def sum_of(stat: LocalTensor, values: LocalTensor, count: int) -> Scalar:
    """Return the sum of `count` values. `stat` is scratch of their dtype. S waits for V."""
    asc.reduce_sum(stat, values, stat, count)
    return stat.get_value(0).cast(asc.float32)


def scale_for(stat: LocalTensor, variance: float) -> Scalar:
    """Return 1 / sqrt(variance + EPS). S has no square root, so V computes it in `stat`."""
    asc.duplicate(stat, variance + EPS, 1)
    asc.sqrt(stat, stat, 1)
    return 1.0 / stat.get_value(0).cast(asc.float32)


# Lesson 10: queues in one line, and several rows in one copy.


def double_buffered(
    pipe: asc.TPipe, position: asc.TPosition, count: int, dtype: asc.DataType = asc.float32
) -> TQue:
    """Return a queue with two buffers of `count` elements each."""
    queue = asc.TQue(position, 1)
    pipe.init_buffer(queue, 2, count * dtype.sizeof())
    return queue


def load_rows(in_queue: TQue, source: GlobalTensor, cols: int, lines: int) -> LocalTensor:
    """As `load`, for `lines` rows of `cols` elements. In UB, each row starts on a block."""
    x_local = in_queue.alloc_tensor(source.dtype)
    params = asc.DataCopyExtParams(lines, cols * source.dtype.sizeof())
    asc.data_copy_pad(x_local, source, params, asc.DataCopyPadExtParams(source.dtype))
    in_queue.enque(x_local)
    return in_queue.deque(source.dtype)


def store_rows(
    out_queue: TQue, target: GlobalTensor, y_local: LocalTensor, cols: int, lines: int
) -> None:
    """As `store`, for rows in the layout of `load_rows`. The padding is not copied."""
    out_queue.enque(y_local)
    y_local = out_queue.deque(target.dtype)
    asc.data_copy_pad(target, y_local, asc.DataCopyExtParams(lines, cols * target.dtype.sizeof()))
    out_queue.free_tensor(y_local)


# Lesson 17: scratch in one line.


def buffer(pipe: asc.TPipe, count: int, dtype: asc.DataType = asc.float32) -> LocalTensor:
    """Allocate a scratch tensor of `count` elements in UB, outside any queue."""
    scratch = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(scratch, count * dtype.sizeof())
    return scratch.get(dtype)
