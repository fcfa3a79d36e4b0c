"""Checks that the host and the kernel agree on the tiling struct's layout, as no compiler does."""

from collections.abc import Iterator
from typing import NamedTuple

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.kernel import Kernel
from npu_lab.ascendc.toolchain.signatures import Type
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

_BYTES_ONLY = N_(
    "Only bytes pass from the host to the kernel. On a board the kernel reads them "
    "unchecked, and then hangs, faults or computes wrong results."
)
TOO_FEW_BYTES = FindingTemplate(
    "bad-parameter",
    N_("TilingFunc passes {given:,} bytes, but the kernel reads {needed:,}"),
    (N_("this is on the host"), N_("the kernel reads a {struct}")),
    _BYTES_ONLY,
    N_(
        "use one struct on both sides. After SaveToBuffer, call "
        "context->GetRawTilingData()->SetDataSize(tiling.GetDataSize())."
    ),
    lesson=PROJECT_LESSON,
)
NEVER_SAVED = FindingTemplate(
    "bad-parameter",
    N_("TilingFunc gives the size of its tiling data, but never stores the data"),
    (N_("this is on the host"), N_("the kernel reads a {struct}")),
    _BYTES_ONLY,
    N_("call tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity()) after the last set_ call."),
    lesson=PROJECT_LESSON,
)
FIELD_MISMATCH = FindingTemplate(
    "bad-parameter",
    N_("the host and the kernel disagree about the tiling struct"),
    (N_("the host's {own} has {written}"), N_("the kernel's {struct} has {read}")),
    _BYTES_ONLY,
    N_("define the struct once, in a header that both sides use."),
    lesson=PROJECT_LESSON,
)


class _ScalarField(NamedTuple):
    name: str
    type: Type
    offset: int  # in bytes

    @property
    def layout(self) -> tuple[int, str]:
        """The offset and dtype. Signedness is ignored, since a count has the same bits in both."""
        return self.offset, self.type.dtype.removeprefix("u")

    def __str__(self) -> str:
        return f"`{self.type.name} {self.name}` @ {self.offset}"


def check_tiling_abi(
    kernel: Kernel,
    data: bytes,
    host_struct: tuple[Type, SourceLocation] | None,
    size_site: SourceLocation,
) -> Finding | None:
    """Return a finding if `data` matches none of the tiling structs that `kernel` reads.

    A kernel may read a different struct for each tiling key.
    """
    marks = (mark for mark in kernel.build.binary.marks if mark.step == "ReadTiling")
    sites = [kernel.resolve_mark(mark) for mark in marks] or [size_site]
    findings = [
        _check_struct(struct, data, host_struct, size_site, sites[0])
        for struct in kernel.signature.tilings
    ]
    return findings[0] if findings and all(findings) else None


def _check_struct(
    struct: Type,
    data: bytes,
    host_struct: tuple[Type, SourceLocation] | None,
    size_site: SourceLocation,
    read_site: SourceLocation,
) -> Finding | None:
    kernel_fields = list(_flatten_fields(struct))
    if host_struct and (host_fields := list(_flatten_fields(host_struct[0]))):
        by_name, by_offset = {x.name: x for x in host_fields}, {x.offset: x for x in host_fields}
        for kernel_field in kernel_fields:
            # Match by name, or by offset if the two sides name the field differently.
            host_field = by_name.get(kernel_field.name) or by_offset.get(kernel_field.offset)
            if (
                kernel_field.offset < len(data)
                and host_field
                and host_field.layout != kernel_field.layout
            ):
                arguments = {
                    "own": host_struct[0].name,
                    "written": str(host_field),
                    "read": str(kernel_field),
                }
                return FIELD_MISMATCH.create_finding(
                    host_struct[1], read_site, struct=struct.name, **arguments
                )
    required_bytes = max(
        (kernel_field.offset + kernel_field.type.size_bytes for kernel_field in kernel_fields),
        default=0,
    )
    if len(data) < required_bytes:
        sizes = {"given": len(data), "needed": required_bytes}
        return TOO_FEW_BYTES.create_finding(size_site, read_site, struct=struct.name, **sizes)
    if kernel_fields and not host_struct and not any(data):
        return NEVER_SAVED.create_finding(size_site, read_site, struct=struct.name)
    return None


def _flatten_fields(type_: Type, name: str = "", offset: int = 0) -> Iterator[_ScalarField]:
    """Yield the scalar fields of `type_`. An array yields only its first and last element."""
    if type_.kind == "struct":
        for field in type_.fields:
            path = f"{name}.{field.name}".lstrip(".")
            yield from _flatten_fields(field.type, path, offset + field.offset_bits // 8)
    elif type_.kind == "array" and type_.element:
        size = type_.element.size_bytes
        for index in sorted({0, type_.size_bytes // size - 1}) if type_.size_bytes else ():
            yield from _flatten_fields(type_.element, f"{name}[{index}]", offset + index * size)
    else:
        yield _ScalarField(name, type_, offset)
