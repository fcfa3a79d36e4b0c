"""Checks that the learner's kernels, and not the host or a library, computed the output.

A host may move values (reshape, pad, slice, launch again) but not compute with them. To detect
which it did, it is called twice with the same shapes and different values. Every number that it
passes on is then a pair, one from each call. A number that was only moved is the same pair as an
element of the input or of an earlier kernel's output. A constant, such as padding or a tile size,
is the same in both calls. Anything else was computed on the host, including a row's maximum.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from npu_lab.checking.host_call import HostCall
from npu_lab.checking.launch_inputs import CollectiveRecord, LaunchInputs
from npu_lab.runtime.introspection import PACKAGE_DIRECTORY
from npu_lab.text.i18n import _

_BUNDLED_DIRECTORIES = (str(PACKAGE_DIRECTORY / "ops"), str(PACKAGE_DIRECTORY / "course"))
_BASIC_APIS = ("Sort", "Extract")  # composites that only sequence the sorting instructions


def find_python_kernel(launches: Sequence[LaunchInputs]) -> str | None:
    """Return a message if any kernel in `launches` is written in Python."""
    for launch in launches:
        if not launch.is_ascend_c:
            return _(
                "`{kernel}` is a Python kernel. This exercise asks for Ascend C, in an `%%ascendc` "
                "cell or a file."
            ).format(kernel=launch.trace.name)
    return None


def find_bundled_code(launches: Sequence[LaunchInputs]) -> str | None:
    """Return a message if any instruction comes from `npu_lab.ops` or a bundled solution."""
    for launch in launches:
        records = {record for core in launch.trace.cores for record in core.records}
        if any(record.site.file.startswith(_BUNDLED_DIRECTORIES) for record in records):
            return _(
                "`{kernel}` runs code that ships with npu-lab. The answer must be your own kernel."
            ).format(kernel=launch.trace.name)
    return None


def find_high_level_api(launches: Sequence[LaunchInputs], allowed: Sequence[str]) -> str | None:
    """Return a message if a high-level API is not in `allowed`. The vendor's exam allows none."""
    for launch in launches:
        for core in launch.trace.cores:
            for record in dict.fromkeys(core.records):
                if record.api and record.api not in (*_BASIC_APIS, *allowed):
                    return _(
                        "Line {line} calls `{call}`, a high-level API. As in the vendor's exam, "
                        "build the answer from the basic instructions."
                    ).format(line=record.site.line, call=record.site.call)
    return None


def find_host_arithmetic(first: HostCall, second: HostCall) -> str | None:
    """Return a message unless kernels alone computed both calls' outputs from their inputs."""
    for launch, twin in zip(first.launch_inputs, second.launch_inputs):
        if launch.is_ascend_c and launch.trace.name == twin.trace.name and launch.code != twin.code:
            return _(
                "`{kernel}` is compiled with other macros or code when the input's values change, "
                "so the host is working on them."
            ).format(kernel=launch.trace.name)
    if _get_call_signature(first) != _get_call_signature(second):
        return _("The launches change with the input's values, so the host is working on them.")
    arguments = zip(first.args, second.args)
    inputs = [
        _PairSet(_pair_bits(a, np.asarray(b))) for a, b in arguments if isinstance(a, np.ndarray)
    ]
    results: list[_PairSet] = []
    for step, twin_step in zip(_list_steps(first), _list_steps(second)):
        if isinstance(step, CollectiveRecord) and isinstance(twin_step, CollectiveRecord):
            contributions, result = (
                _pair_bits(step.contributions, twin_step.contributions),
                _pair_bits(step.result, twin_step.result),
            )
            if not _is_subset(
                contributions, contributions[:, 0] != contributions[:, 1], inputs + results[::-1]
            ):
                return _("all_reduce gets values that the host computed from the data.")
            results.append(_PairSet(result))
            continue
        assert isinstance(step, LaunchInputs) and isinstance(
            twin_step, LaunchInputs
        )  # the signatures are equal
        for name, pairs in _pair_inputs(step, twin_step):
            varying = pairs[:, 0] != pairs[:, 1]
            if not _is_subset(pairs, varying, inputs + results[::-1]):
                return _(
                    "`{kernel}` gets values in `{name}` that the host computed from the data."
                ).format(kernel=step.trace.name, name=name)
        results += _pair_outputs(step, twin_step)
        if variable_name := _find_gm_bypass(step, twin_step):
            return _(
                "`{kernel}` takes data from `{name}`, not from GM. Pass arrays as arguments."
            ).format(kernel=step.trace.name, name=variable_name)
    for pairs in map(_pair_bits, first.arrays, second.arrays):
        if not _is_subset(pairs, np.ones(len(pairs), bool), results):
            return _("The output holds values that no kernel wrote. A cast on the host counts too.")
    return None


def _get_call_signature(call: HostCall) -> list[object]:
    collectives = [
        (collective.launch_count, collective.contributions.shape) for collective in call.collectives
    ]
    return [*(launch.signature for launch in call.launch_inputs), *collectives]


def _list_steps(call: HostCall) -> list[LaunchInputs | CollectiveRecord]:
    steps: list[LaunchInputs | CollectiveRecord] = list(call.launch_inputs)
    for collective in reversed(call.collectives):
        steps.insert(collective.launch_count, collective)
    return steps


def _pair_bits(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each element's float32 bits in both calls, with NaN payloads made equal."""
    pairs = np.empty((first.size, 2), np.float32)
    pairs[:, 0], pairs[:, 1] = first.ravel(), second.ravel()
    pairs[np.isnan(pairs)] = np.nan
    return pairs.view(np.uint32)


def _pair_inputs(launch: LaunchInputs, twin: LaunchInputs) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the pairs of each input that the kernel read from the host."""
    for index, array in enumerate(launch.trace.arrays):
        if array.name not in launch.structs:
            read = launch.access_masks[index][0] | twin.access_masks[index][0]
            yield (
                array.name,
                _pair_bits(launch.initial_values[index][read], twin.initial_values[index][read]),
            )
    for name, values in launch.scalars.items():
        if len(twin_values := twin.scalars.get(name, ())) == len(values):
            yield name, _pair_bits(values, np.asarray(twin_values))


def _find_gm_bypass(launch: LaunchInputs, twin: LaunchInputs) -> str | None:
    """Return the name of a global or ConstExpr that holds several data-dependent values."""
    for name, values in launch.scalars.items():
        if name not in twin.scalars or twin.scalars[name].size != values.size:
            return name
        pairs = _pair_bits(values, twin.scalars[name])
        if name not in launch.structs and (pairs[:, 0] != pairs[:, 1]).sum() > 1:
            return name
    return None


def _pair_outputs(launch: LaunchInputs, twin: LaunchInputs) -> Iterator["_PairSet"]:
    for index, arrays in enumerate(zip(launch.trace.arrays, twin.trace.arrays)):
        written = launch.access_masks[index][1] | twin.access_masks[index][1]
        if written.any():
            yield _PairSet(_pair_bits(*(array.get_values().ravel()[written] for array in arrays)))


class _PairSet:
    """Pairs that the host may pass to a kernel or return."""

    def __init__(self, pairs: np.ndarray) -> None:
        self.keys = pairs.view(np.uint64).ravel()

    @cached_property
    def sorted_keys(self) -> np.ndarray:
        return np.sort(self.keys)


def _is_subset(pairs: np.ndarray, mask: np.ndarray, sources: Sequence[_PairSet]) -> bool:
    """Return whether each pair that `mask` selects is in one of `sources`. Modifies `mask`."""
    keys = pairs.view(np.uint64).ravel()
    for source in sources:  # most hosts keep the order, which avoids the search
        common = min(len(keys), len(source.keys))
        mask[:common] &= keys[:common] != source.keys[:common]
    keys = np.sort(keys[mask])
    for source in sources:
        if len(keys) and len(source.keys):
            keys = keys[
                source.sorted_keys.take(source.sorted_keys.searchsorted(keys), mode="clip") != keys
            ]
    return not len(keys)
