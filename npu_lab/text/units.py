"""Human-readable formatting of sizes and times."""


def format_bytes(size_bytes: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size_bytes:,.0f} B"


def format_time(time_us: float) -> str:
    value, unit = (time_us / 1000, "ms") if time_us >= 10_000 else (time_us, "µs")
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def format_size_pair(first_bytes: int, second_bytes: int) -> tuple[str, str]:
    """Format two sizes for comparison, in bytes if rounding would make unequal sizes look equal."""
    first, second = format_bytes(first_bytes), format_bytes(second_bytes)
    if first == second and first_bytes != second_bytes:
        return f"{first_bytes:,} B", f"{second_bytes:,} B"
    return first, second
