"""Number formatting and parsing by C's rules: printf, scanf and strtod."""

import errno
import math
import re
import struct
from collections.abc import Callable

import numpy as np

from npu_lab.ascendc.host.limits import MAX_PRINTED_BYTES, TOO_MUCH_TEXT, check_limit
from npu_lab.ascendc.toolchain.guest import Guest

_PRINT = re.compile(r"%([-+ #0]*)(\d+|\*)?(?:\.(\d*|\*))?(hh?|ll?|[zjtL])?([diuxXofFeEgGaAcsp%])")
_SCAN = re.compile(r"%(\*?)(\d*)(hh?|ll?|[zjtL])?([diuxXofeEgGcsp]|\[\^?[^]]+\])|%(%)|(\s+)|(.)")
_FLOAT = re.compile(r"\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan))", re.I)
_INTEGER_BYTES = {None: 4, "hh": 1, "h": 2}  # Other length modifiers mean 8 bytes.
_BASES = {"d": 10, "u": 10, "i": 0, "o": 8, "x": 16, "X": 16, "p": 16}


class _VaList:
    """A va_list. In WebAssembly it points at the values, each aligned to its size."""

    def __init__(self, guest: Guest, address: int) -> None:
        self.guest, self.address = guest, address

    def read_next(self, code: str) -> int:
        size = struct.calcsize(code)
        self.address += -self.address % size + size
        return struct.unpack(code, self.guest.read_bytes(self.address - size, size))[0]


def read_c_string(guest: Guest, address: int) -> str:
    """Read the C string at `address` as Latin-1, which preserves the bytes of any encoding."""
    text, chunk = bytearray(), b""
    while b"\0" not in chunk:
        start = address + len(text)
        chunk = guest.read_bytes(
            start, 256 - start % 256
        )  # This never crosses the end of the memory.
        text += chunk
    return text.partition(b"\0")[0].decode("latin-1")


def vsnprintf(guest: Guest, destination: int, size: int, pattern: int, values_address: int) -> int:
    values = _VaList(guest, values_address)
    text = _PRINT.sub(
        lambda match: _format_conversion(match, values), read_c_string(guest, pattern)
    )
    if size:
        guest.write_bytes(destination, text[: size % 2**64 - 1].encode("latin-1") + b"\0")
    return len(text)


def _format_conversion(conversion: re.Match[str], values: _VaList) -> str:
    flags, width, precision, length, specifier = conversion.groups()
    if specifier == "%":
        return "%"
    width = str(values.read_next("i")) if width == "*" else width or ""
    precision = str(values.read_next("i")) if precision == "*" else precision
    precision = "" if precision is None or precision.startswith("-") else f".{precision}"
    for digits in (width.lstrip("-"), "" if specifier == "s" else precision[1:]):
        check_limit(int(digits[:12] or 0), MAX_PRINTED_BYTES, TOO_MUCH_TEXT)
    value: float | str
    if specifier in "fFeEgGaA":
        value = float(values.read_next("d"))
        if specifier in "aA":
            value, specifier, precision = re.sub(r"\.?0*p", "p", value.hex()), "s", ""
    elif specifier == "s":
        address = values.read_next("q")
        value = read_c_string(values.guest, address) if address else "(null)"
    elif specifier == "p":
        value, specifier, flags = values.read_next("Q"), "x", f"{flags}#"
    else:
        bits = 8 * (1 if specifier == "c" else _INTEGER_BYTES.get(length, 8))
        value = values.read_next("q" if bits == 64 else "i") % 2**bits
        value -= 2**bits if specifier in "di" and value >> bits - 1 else 0
    return (f"%{flags}{width}{precision}{specifier}" % value).replace("0o", "0", specifier == "o")


def scan_string(
    guest: Guest, text_address: int, pattern: int, values_address: int, consumed_address: int
) -> int:
    """Implement sscanf, and store the number of bytes consumed at `consumed_address`."""
    text, values = read_c_string(guest, text_address), _VaList(guest, values_address)
    offset = count = 0
    for directive in _SCAN.finditer(read_c_string(guest, pattern)):
        skipped, width, length, specifier, percent, space, literal = directive.groups()
        if space or (specifier and specifier[0] not in "c["):
            offset = len(text) - len(text[offset:].lstrip())
        if specifier:
            field = text[offset : offset + int(width or (1 if specifier == "c" else len(text)))]
            data, consumed = _scan_field(field, specifier, length)
        else:
            data, consumed = b"", int(not space and text.startswith(percent or literal, offset))
        if not (consumed or space):
            count = count or -(offset == len(text))  # EOF, if the text ended before any value.
            break
        offset += consumed
        if specifier and not skipped:
            guest.write_bytes(values.read_next("q"), data)
            count += 1
    guest.write_bytes(consumed_address, struct.pack("q", offset))
    return count


def _scan_field(field: str, specifier: str, length: str | None) -> tuple[bytes, int]:
    if specifier in _BASES:
        number, consumed = _parse_integer(field, _BASES[specifier])
        size = 8 if specifier == "p" else _INTEGER_BYTES.get(length, 8)
        return (number % 256**size).to_bytes(size, "little"), consumed
    if specifier in "feEgG":
        value, consumed = _parse_float(field)
        with np.errstate(over="ignore"):
            return np.array(value, np.float64 if length else np.float32).tobytes(), consumed
    match = re.match({"s": r"\S+", "c": r"(?s).+"}.get(specifier, f"{specifier}+"), field)
    token = match[0] if match else ""
    return token.encode("latin-1") + b"\0" * (specifier != "c"), len(token)


def _parse_float(text: str) -> tuple[float, int]:
    """Return the number at the start of `text` and its length, which is 0 if there is none."""
    match = _FLOAT.match(text)
    return (float(match[1]), match.end()) if match else (0.0, 0)


def _parse_integer(text: str, base: int) -> tuple[int, int]:
    if base == 0:
        base = 16 if re.match(r"\s*[-+]?0[xX]", text) else 8 if re.match(r"\s*[-+]?0", text) else 10
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"[: max(base, 2)]
    match = re.match(rf"\s*([-+]?{'(?:0x)?' * (base == 16)}[{digits}]{{1,99}})", text, re.I)
    return (int(match[1], len(digits)), match.end()) if match else (0, 0)


def _create_number_parser(minimum: float, maximum: float) -> Callable[..., float]:
    """Return a function of the strtol family that clamps to [`minimum`, `maximum`]."""

    def parse_number(guest: Guest, address: int, end: int, base: int | None = None) -> float:
        text = read_c_string(guest, address)
        value, consumed = _parse_float(text) if base is None else _parse_integer(text, base)
        if end:
            guest.write_bytes(end, struct.pack("q", address + consumed))
        if value < minimum or value > maximum:
            guest.write_bytes(guest.call_export("npu_lab_errno"), struct.pack("i", errno.ERANGE))
            value = minimum if value < minimum else maximum
        return value

    return parse_number


# Each takes the guest, and then the arguments of the C function.
IMPORTS: dict[str, Callable[..., float]] = {
    "vsnprintf": vsnprintf,
    "scan": scan_string,
    **dict.fromkeys(("strtof", "strtod", "strtold"), _create_number_parser(-math.inf, math.inf)),
    **dict.fromkeys(("strtol", "strtoll"), _create_number_parser(-(2**63), 2**63 - 1)),
    **dict.fromkeys(("strtoul", "strtoull"), _create_number_parser(1 - 2**64, 2**64 - 1)),
}
