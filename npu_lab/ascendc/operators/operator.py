"""An operator project as a function: infer the outputs, plan the launch, and launch."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.kernel import Kernel
from npu_lab.ascendc.operators.arguments import Arguments, Arrays, to_host_tensor
from npu_lab.ascendc.operators.definition import Declarations, create_definition
from npu_lab.ascendc.operators.host import HostTensor, OperatorHost, RecordedValue, build_host_side
from npu_lab.ascendc.operators.instances import NO_INSTANCE, Instances
from npu_lab.ascendc.operators.tiling_abi import check_tiling_abi
from npu_lab.ascendc.operators.unwritten_output import UnwrittenOutputFilter
from npu_lab.ascendc.toolchain.instrument import Mark
from npu_lab.machine.constants import MAX_BLOCKS
from npu_lab.machine.findings import Finding, FindingTemplate, KernelError, merge_findings
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.observers import register_observer
from npu_lab.runtime.program import to_array
from npu_lab.text.i18n import N_, _

MAX_TENSOR_BYTES = 2**31  # of one output or workspace
EMULATED_CHIPS = ("ascend910b", "ascend910_93")

BAD_BLOCK_COUNT = FindingTemplate(
    "bad-parameter",
    N_("TilingFunc asks for {blocks:,} blocks, for {inputs}"),
    (),
    N_("On a board the launch fails, and the outputs keep what they held."),
    N_("call SetBlockDim on every path, with between 1 and {limit:,} blocks."),
    lesson=PROJECT_LESSON,
)
BAD_SHAPE = FindingTemplate(
    "bad-parameter",
    N_("InferShape gives `{name}` the shape {shape}, for {inputs}"),
    (),
    N_("No length may be negative, and the emulator holds at most 2 GiB in one tensor."),
    N_("set every axis of the output. If only the caller knows its shape, pass out=."),
    lesson=PROJECT_LESSON,
)
WORKSPACE_TOO_LARGE = FindingTemplate(
    "bad-parameter",
    N_("TilingFunc asks for a workspace of {size:,} bytes"),
    (),
    N_("No length may be negative, and the emulator holds at most 2 GiB in one tensor."),
    N_(
        "check the arithmetic behind GetWorkspaceSizes: an unsigned number may have passed below 0."
    ),
    lesson=PROJECT_LESSON,
)
PARAMETER_COUNT_MISMATCH = FindingTemplate(
    "bad-parameter",
    N_("the kernel has {count} parameters, but is passed {passed}"),
    (),
    N_("The vendor's build passes the OpDef's inputs and outputs, the workspace and the tiling."),
    N_("give the kernel one GM_ADDR for each of these, in this order: {names}."),
    lesson=PROJECT_LESSON,
)


@dataclass(frozen=True)
class LaunchPlan:
    """The results of TilingFunc."""

    blocks: int
    tiling_key: int
    workspace_bytes: int
    tiling: bytes
    kernel: Kernel = field(repr=False)
    site: SourceLocation = field(repr=False)  # of SetBlockDim


class Operator:
    """Call it with the inputs in order and the attributes by keyword. It returns the outputs.

    With `out=`, the caller gives the outputs, as in an aclnn call, and nothing is inferred.
    """

    def __init__(self, directory: Path, name: str | None = None) -> None:
        self.directory, self._build = directory, build_host_side(directory)
        with OperatorHost.start_process(self._build) as host:
            self.__name__, declarations = _select_operator(host.declarations, directory, name)
        self.definition = create_definition(self.__name__, declarations)
        self._declaration = declarations["own"][""]
        if "TilingFunc" not in self._declaration.values:
            self._declaration.raise_compile_error(
                _("no TilingFunc is given: add this->AICore().SetTiling(...)")
            )
        self._instances = Instances(directory, self.definition, declarations)

    def __repr__(self) -> str:
        definition = self.definition
        parameter_names = definition.parameters
        output_names = ", ".join(port.name for port in definition.outputs)
        return "\n".join(
            [
                f"<operator {self.__name__}({', '.join(parameter_names)}) -> {output_names}>",
                *self.notes,
            ]
        )

    @property
    def sources(self) -> list[Path]:
        """The user's files that the host and the kernels built so far have included."""
        sources = (*self._build.included_sources, *self._instances.files)
        return list(dict.fromkeys(Path(source.file) for source in sources if not source.is_cell))

    @property
    def notes(self) -> list[str]:
        """The assumptions that the emulator makes about this operator."""
        definition, notes = self.definition, []
        if not {chip.lower() for chip in definition.chips} & {*EMULATED_CHIPS}:
            text = _(
                "{name} is written for {chips}. It runs here by the 910B's rules, with the 910B's "
                "cores, UB and times."
            )
            notes.append(text.format(name=self.__name__, chips=", ".join(definition.chips) or "-"))
        if "InferShape" not in self._declaration.values and not all(
            o.shape_of for o in definition.outputs
        ):
            text = _(
                "{name} has no InferShape. Unless out= is given, an output is shaped like the "
                "first input."
            )
            notes.append(text.format(name=self.__name__))
        return notes

    def __call__(
        self, /, *args: object, **kwargs: object
    ) -> np.ndarray | tuple[np.ndarray | None, ...] | None:
        __tracebackhide__ = True
        arguments, outputs = self._bind_arguments(args, kwargs)
        plan = self.run_tiling(arguments, outputs)
        self.launch_kernel(
            plan,
            arguments.inputs,
            outputs,
            np.full(plan.workspace_bytes, UNINITIALIZED_BYTE, np.uint8),
            plan.site,
        )
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def infer_outputs(
        self, /, *args: object, **kwargs: object
    ) -> list[tuple[tuple[int, ...], np.dtype]]:
        """Return the shape and dtype of each output."""
        return self._run_inference(Arguments.from_call(self.definition, args, kwargs))

    def plan_launch(self, /, *args: object, **kwargs: object) -> LaunchPlan:
        return self.run_tiling(*self._bind_arguments(args, kwargs))

    def check_portability(self) -> list[Finding]:
        """Return the portability warnings of the kernel, for every combination of dtypes."""
        site, findings = self._declaration.site, []
        for dtypes in self.definition.combinations:
            for key in self._instances.sample_keys(dtypes):
                kernel = self._instances.get_kernel(dtypes, key, site)
                self._check_parameters(kernel)
                findings += kernel.check_portability()
        return merge_findings(findings)

    def run_tiling(self, arguments: Arguments, outputs: Arrays) -> LaunchPlan:
        """Run TilingFunc, and validate its results against the kernel."""
        definition, row = self.definition, arguments.find_combinations(outputs)[0]
        host_outputs = [
            to_host_tensor(port, array, row) for port, array in zip(definition.outputs, outputs)
        ]
        with OperatorHost.start_process(
            self._build, request := arguments.create_request(row, host_outputs)
        ) as host:
            for function in ("CompileInfo", "TilingParse", "TilingFunc"):
                host.run_function(function)
            unset = RecordedValue(0, self._declaration.sites["TilingFunc"])
            blocks, key, size = (
                host.recorded.get(name, unset) for name in ("blocks", "key", "size")
            )
            tiling = host.read_tiling()
            workspace_bytes = host.guest.call_export("npu_lab_workspace") % 2**64
        if not 1 <= blocks.value <= MAX_BLOCKS:
            host.raise_finding(
                BAD_BLOCK_COUNT,
                blocks.site,
                blocks=blocks.value,
                inputs=str(request),
                limit=MAX_BLOCKS,
            )
        if workspace_bytes > MAX_TENSOR_BYTES:
            host.raise_finding(WORKSPACE_TOO_LARGE, unset.site, size=workspace_bytes)
        kernel = self._instances.get_kernel(
            definition.combinations[row], key.value % 2**64, key.site
        )
        self._check_parameters(kernel)
        self._check_key(kernel, key)
        size_site = host.tiling_struct[1] if host.tiling_struct and size is unset else size.site
        if finding := check_tiling_abi(kernel, tiling, host.tiling_struct, size_site):
            raise KernelError([finding])
        return LaunchPlan(
            blocks.value, key.value % 2**64, workspace_bytes, tiling, kernel, blocks.site
        )

    def launch_kernel(
        self,
        plan: LaunchPlan,
        inputs: Arrays,
        outputs: Arrays,
        workspace: np.ndarray,
        site: SourceLocation,
    ) -> None:
        for port, output in zip(self.definition.outputs, outputs):
            if port.initial is not None and output is not None:
                output[...] = port.initial
        # The kernel reads the entire struct, including its trailing padding.
        tiling_bytes = max(
            (struct.size_bytes for struct in plan.kernel.signature.tilings), default=1
        )
        # An empty array would suppress the warning that a kernel writes nothing.
        is_needed = workspace.size or plan.kernel.signature.uses_workspace
        tensors = (
            *inputs,
            *outputs,
            workspace if is_needed else None,
            plan.tiling.ljust(tiling_bytes, b"\0"),
        )
        # An in-place input, or an output with an initial value, may be partly written.
        input_names = {port.name for port in self.definition.inputs}
        ports = zip(plan.kernel.signature.parameters, self.definition.ports)
        initialized = [
            parameter.name
            for parameter, port in ports
            if port.name in input_names or port.initial is not None
        ]
        with register_observer(UnwrittenOutputFilter(initialized)):
            plan.kernel.run_launch(plan.blocks, tensors, {"tiling_key": plan.tiling_key}, site)

    def _check_parameters(self, kernel: Kernel) -> None:
        names = [*(port.name for port in self.definition.ports), "workspace", "tiling"]
        if (count := len(kernel.signature.parameters)) != len(names):
            site = kernel.resolve_mark(Mark(kernel.signature.location, kernel.name))
            counts = {"count": count, "passed": len(names)}
            raise KernelError(
                [PARAMETER_COUNT_MISMATCH.create_finding(site, names=", ".join(names), **counts)]
            )

    def _check_key(self, kernel: Kernel, key: RecordedValue) -> None:
        keys = () if self._instances.parameters else kernel.signature.tiling_keys
        if keys and key.value % 2**64 not in keys:
            choices = ", ".join(f"TILING_KEY_IS({tiling_key})" for tiling_key in keys)
            chosen = f"SetTilingKey({key.value})"
            raise KernelError(
                [NO_INSTANCE.create_finding(key.site, chosen=chosen, choices=choices)]
            )

    def _bind_arguments(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[Arguments, Arrays]:
        definition = self.definition
        has_out_parameter = "out" in definition.parameters
        out = None if has_out_parameter else kwargs.pop("out", None)
        arguments = Arguments.from_call(definition, args, kwargs)
        if out is None:
            outputs = [
                _create_uninitialized(shape, dtype)
                for shape, dtype in self._run_inference(arguments)
            ]
        else:
            out_arrays = [
                to_array(array) for array in (out if isinstance(out, tuple | list) else [out])
            ]
            outputs = [array for array in out_arrays if isinstance(array, np.ndarray)]
            if not len(out_arrays) == len(outputs) == len(definition.outputs):
                names = ", ".join(port.name for port in definition.outputs)
                raise TypeError(_("out= needs an array for each of: {names}").format(names=names))
        # An output with the name of an input is that input, updated in place.
        inputs = dict(zip((port.name for port in definition.inputs), arguments.inputs))
        for port, output in zip(definition.outputs, outputs):
            if (original := inputs.get(port.name)) is not None:
                output[...], inputs[port.name] = original, output
        return Arguments(definition, list(inputs.values()), arguments.attributes), outputs

    def _run_inference(self, arguments: Arguments) -> list[tuple[tuple[int, ...], np.dtype]]:
        """Infer each output's shape and dtype. InferDataType selects among the OpDef's dtypes."""
        ports, rows = self.definition.outputs, arguments.find_combinations()
        if not ports:  # msopgen writes an InferShape for such an operator too, which cannot run.
            return []
        placeholders = [HostTensor((), port.dtypes[rows[0]]) for port in ports]
        with OperatorHost.start_process(
            self._build, request := arguments.create_request(rows[0], placeholders)
        ) as host:
            host.run_function("InferDataType")
            host.run_function("InferShape")
            dtypes = [host.get_output_dtype(index) for index in range(len(ports))]
            shapes = [host.get_output_shape(index) for index in range(len(ports))]
        row = next((i for i in rows if [port.dtypes[i] for port in ports] == dtypes), rows[0])
        input_shapes = {name: tensor.shape for name, tensor in request.inputs.items() if tensor}
        inferred = []
        for port, shape in zip(ports, shapes):
            if (
                "InferShape" not in self._declaration.values
                or port.shape_of
                or port.name in input_shapes
            ):
                shape = input_shapes.get(
                    port.shape_of or port.name, next(iter(input_shapes.values()), ())
                )
            dtype = np.dtype(port.dtypes[row])
            if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > MAX_TENSOR_BYTES:
                site = self._declaration.sites.get("InferShape", self._declaration.site)
                host.raise_finding(
                    BAD_SHAPE, site, name=port.name, shape=str(shape), inputs=str(request)
                )
            inferred.append((shape, dtype))
        return inferred


def _create_uninitialized(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an array with the uninitialized bit pattern: outputs are not cleared for a launch."""
    return (
        np.full(math.prod(shape) * dtype.itemsize, UNINITIALIZED_BYTE, np.uint8)
        .view(dtype)
        .reshape(shape)
    )


def _select_operator(
    declared: dict[str, Declarations], directory: Path, name: str | None
) -> tuple[str, Declarations]:
    names = [
        op
        for op, declarations in declared.items()
        if "own" in declarations and "OpDef" in declarations["own"][""].values
    ]
    if not names:
        raise ValueError(
            _("{folder} has no OpDef that OP_ADD registers").format(folder=directory / "op_host")
        )
    name = name or (names[0] if len(names) == 1 else directory.name)
    if name not in names:
        text = _("{folder} defines {names}. On the command line, select one with `--op NAME`.")
        raise ValueError(text.format(folder=directory, names=", ".join(names)))
    return name, declared[name]
