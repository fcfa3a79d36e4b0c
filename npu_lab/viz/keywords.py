"""Splits the keywords of an explorer or a sweep into fixed arguments and varied parameters."""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from itertools import combinations
from typing import TypeVar, cast

import numpy as np

from npu_lab.machine.findings import KernelError
from npu_lab.runtime.recording import profile

Value = TypeVar("Value")
Keywords = dict[str, object]
Choices = dict[str, Sequence[object]]
MAX_SLIDER_VALUES = 4096


def copy_arrays(value: Value) -> Value:
    """Return `value` with its arrays copied, since the host or a later cell may mutate them."""
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return cast(Value, type(value)(map(copy_arrays, value)))
    return cast(Value, value.copy("K")) if isinstance(value, np.ndarray) else value


def split_keywords(
    host: Callable[..., object], args: Sequence[object], keywords: Mapping[str, object]
) -> tuple[Keywords, Choices]:
    """Return the fixed keywords and the varied ones. A one-element sequence is a fixed value."""
    arrays = {
        name: value.tolist()
        for name, value in keywords.items()
        if isinstance(value, np.ndarray) and value.ndim == 1 and 0 < value.size <= MAX_SLIDER_VALUES
    }
    # A slider's values are distinct, whereas most tensors contain duplicates.
    arrays = {name: values for name, values in arrays.items() if _are_distinct(values)}
    if not arrays:
        return _split_sequences(keywords)
    # `tile=2 ** np.arange(8, 12)` lists values and `gamma=gamma` is data, yet both are arrays. Only
    # the host can distinguish them, so as many as it accepts are passed as arrays.
    for count in range(len(arrays) + 1):
        for names in combinations(arrays, count):
            fixed, varied = _split_sequences({**keywords, **{name: arrays[name] for name in names}})
            if varied and _accepts_arguments(
                host, args, fixed | {k: v[0] for k, v in varied.items()}
            ):
                return fixed, varied
    # The host rejects every combination, so treat arrays of the chip's float dtypes as data.
    lists = {k: v for k, v in arrays.items() if not _is_chip_float(np.asarray(keywords[k]).dtype)}
    return _split_sequences({**keywords, **lists})


def _split_sequences(keywords: Mapping[str, object]) -> tuple[Keywords, Choices]:
    fixed: Keywords = {}
    varied: Choices = {}
    for name, value in keywords.items():
        if not isinstance(value, list | tuple | range):
            fixed[name] = value
        elif not value:
            raise ValueError(f"{name} lists no values to try")
        elif len(value) == 1:
            fixed[name] = value[0]
        else:
            varied[name] = value
    return fixed, varied


def _are_distinct(values: list[object]) -> bool:
    return len(set(map(repr, values))) == len(values)


def _is_chip_float(dtype: np.dtype) -> bool:
    return dtype.name in ("float32", "float16", "bfloat16")


def _accepts_arguments(
    host: Callable[..., object], args: Sequence[object], keywords: Keywords
) -> bool:
    try:
        with redirect_stdout(io.StringIO()):
            profile(
                host, *map(copy_arrays, args), **{k: copy_arrays(v) for k, v in keywords.items()}
            )
    except KernelError as error:
        # any other finding means that it accepted them
        return error.findings[0].kind != "bad-parameter"
    except Exception:
        return False
    return True
